-- Writes batches that were judged on assumed facts, and is followed by view.lua.
-- If a fact was wrong it writes nothing, and returns 0, the true ones and where the stored IDs are.

local facts, wrong = { 0, tonumber(version), now }, false
local function check(assumed, fact)
  facts[#facts + 1], wrong = fact, wrong or fact ~= assumed
end

local assumedVersion = number()
wrong = assumedVersion ~= 0 and assumedVersion ~= facts[2]

local keys, tokens = {}, {}
for i = 1, number() do keys[i], tokens[i] = text(), text() end
-- named has the deliveries to settle, and then those to cancel or reschedule.
local named = load(p, keys)
for i = 1, #keys do check(tokens[i], named[i] and named[i].token or NO_TOKEN) end
for i = #keys + 1, #keys + number() do
  named[i] = locate(text(), text())[1] or false
  check(text(), named[i] and named[i].key .. encode(named[i]) or '')
end

local ids, digests = {}, {}
for i = 1, number() do ids[i], digests[i] = text(), text() end
local messages, remembered = callInParts('HMGET', p.contents, ids), callInParts('HMGET', p.remembered, ids)
for i = 1, #ids do
  check(digests[i], messages[i] and digestOf(messages[i]) or remembered[i] and rememberedDigest(ids[i]) or '')
end
for _ = 1, number() do
  local r, conditional = loadRecord(p, text()), number() == 1
  check(text(), r and r.live and (conditional and r.version or FIRST_VERSION) or NO_VERSION)
end
if wrong then
  for i = 1, #ids do
    local found = messages[i] and locate(ids[i], '') or {}
    for j, d in ipairs(found) do found[j] = d.key .. encode(d) end
    facts[#facts + 1] = found
  end
  return facts, true -- true tells after_write.lua that nothing was written
end

-- As the first write, this is what a server that is out of memory refuses.
local numbers = number()
local last = numbers > 0 and reserve(numbers)
if #named > 0 then ignoreMemoryLimit() end
local function nextNumber()
  last = last + 1
  return last
end

local function dueOf(delay, at) return at > now and at or now + delay end

local actions = {
  remove = function(d) d.gone = true end,
  release = function(d)
    move(d, READY)
    d.attempts = d.attempts - 1
  end,
  ['return'] = function(d, token) d.lane, d.due, d.token = READY, 0, token end,
  retry = function(d, waitAndReason)
    d.lane, d.due, d.token, d.reason = IN_FLIGHT, now + struct.unpack('>I8', waitAndReason), NO_TOKEN, string.sub(waitAndReason, 9)
  end,
  snooze = function(d, wait) d.lane, d.due, d.token, d.attempts = IN_FLIGHT, now + wait, NO_TOKEN, d.attempts - 1 end,
  reschedule = function(d, numbers)
    local delay, at, attempts = struct.unpack('>I8I8I8', numbers)
    local keepsTurn = d.lane == IN_FLIGHT or d.orderKey and holderOf(d) == d.key .. STARTED -- see Delivery.RescheduledLane
    d.lane, d.due, d.token, d.attempts = keepsTurn and IN_FLIGHT or DELAYED, dueOf(delay, at), NO_TOKEN, attempts
  end,
  deadLetter = deadLetter,
  extend = function(d, lease) d.lane, d.due = IN_FLIGHT, now + lease end,
  setNote = function(d, note) d.note = note end,
}
local changed, isChanged = {}, {}
for _ = 1, number() do
  local i, action = number(), actions[text()]
  action(named[i], text())
  if not isChanged[i] then changed[#changed + 1], isChanged[i] = named[i], true end
end
save(changed)

-- One table is reused for every new delivery, since making one costs as much as storing it.
local d = { attempts = 0, token = NO_TOKEN, note = '', reason = '' }
local contents, spans, grown, rows, places, timers, tallies, tries = {}, {}, {}, {}, {}, {}, {}, {}
local hasRuns = redis.call('EXISTS', p.runs) == 1
local n = 0 -- the length of rows and of places
for _ = 1, number() do
  local id, content = text(), text()
  local size, priority, delay, at, ttl, window, count, orderKey = struct.unpack('>I8I8I8I8I8I8I8c8', text())
  d.seq, d.id, d.size, d.shared, d.priority = nextNumber(), id, size, count > 1 and 1 or 0, priority
  d.lane, d.due, d.expires, d.orderKey = READY, 0, after(ttl), orderKey ~= NO_ORDER_KEY and orderKey
  if delay ~= 0 or at ~= 0 then d.lane, d.due = DELAYED, dueOf(delay, at) end
  appendPair(contents, id, content)
  if count > 1 then redis.call('HSET', p.references, id, count) end
  for _ = 1, count do
    d.queue, d.key = text(), binary(nextNumber())
    grown[d.queue] = (grown[d.queue] or 0) + size
    local place, timer = members(d)
    rows[n + 1], rows[n + 2], places[n + 1], places[n + 2], n = d.key, encode(d), '0', place, n + 2
    if d.lane == DELAYED and hasRuns then coverByRun(d, place) end -- a ready one comes after every run
    if timer then
      appendPair(timers, '0', timer)
      retally(nil, tallies, nil, talliesOf(d))
      if triesRun(d, last) then tries[#tries + 1] = place end
    end
  end
  appendPair(spans, id, count > 1 and binary(d.seq + 1) .. d.key or d.key)
  if window ~= 0 then remember(id, struct.pack(REMEMBERED, string.sub(content, 1, 16), now + window)) end
end
ensureQueues(namesOf(grown))
callInParts('HSET', p.deliveries, rows)
callInParts('ZADD', p.lanes, places)
callInParts('ZADD', p.timers, timers)
callInParts('ZADD', p.tallies, tallies)
callInParts('HSET', p.contents, contents)
callInParts('HSET', p.spans, spans)
resize(grown)
for _, place in ipairs(tries) do tryRun(place) end

for _ = 1, number() do writeRecord(nextNumber) end
