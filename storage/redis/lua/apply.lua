-- Writes batches that were judged on assumed facts, and then reads each claim's view.
-- If a fact was wrong it writes nothing, and returns 0, the true ones and where the stored IDs are.
-- Otherwise it returns 1, the time, and the views.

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
local contents, spans, grown, rows, places, timers = {}, {}, {}, {}, {}, {}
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
    if not grown[d.queue] then ensureQueue(d.queue) end
    grown[d.queue] = (grown[d.queue] or 0) + size
    local place, timer = members(d)
    appendPair(rows, d.key, encode(d))
    appendPair(places, '0', place)
    if timer then appendPair(timers, '0', timer) end
  end
  appendPair(spans, id, count > 1 and binary(d.seq + 1) .. d.key or d.key)
  if window ~= 0 then remember(id, struct.pack(REMEMBERED, string.sub(content, 1, 16), now + window)) end
end
callInParts('HSET', p.deliveries, rows)
callInParts('ZADD', p.lanes, places)
callInParts('ZADD', p.timers, timers)
callInParts('HSET', p.contents, contents)
callInParts('HSET', p.spans, spans)
resize(grown)

for _ = 1, number() do writeRecord(nextNumber) end

-- addRows appends to a list the deliveries at some places, each as its place and its row.
local function addRows(list, places)
  local rows = callInParts('HMGET', p.deliveries, keysOf(places))
  for i = 1, #places do appendPair(list, places[i], rows[i] or '') end
  return list
end

-- holdersOf returns the order keys in two such lists that have holders, each joined to its holder.
local function holdersOf(queue, ready, due)
  local orderKeys, names, met, list = {}, {}, {}, {}
  for _, rows in ipairs({ ready, due }) do
    for i = 2, #rows, 2 do
      local orderKey = orderKeyIn(rows[i])
      if orderKey and not met[orderKey] then
        orderKeys[#orderKeys + 1], names[#names + 1], met[orderKey] = orderKey, nameOfKey(queue, orderKey), true
      end
    end
  end
  for i, holder in ipairs(loadHolders(p, names)) do
    if holder ~= NO_HOLDER then list[#list + 1] = orderKeys[i] .. holder end
  end
  return list
end

local reply, dueLimit = { 1, now }, number()
for _ = 1, number() do
  local queue, scan = text(), number()
  local row = redis.call('HGET', p.queues, queue)
  local q, ready, due, inFlight = decodeQueue(row), {}, {}, {}
  if row then
    local readyFrom, readyTo = laneOf(READY, queue)
    local delayedFrom = laneOf(DELAYED, queue)
    local inFlightFrom, inFlightTo = laneOf(IN_FLIGHT, queue)
    addRows(ready, range(p.lanes, readyFrom, readyTo, scan))
    addRows(due, range(p.lanes, delayedFrom, delayedFrom .. binary(now + 1), dueLimit))
    addRows(due, range(p.lanes, inFlightFrom, inFlightFrom .. binary(now + 1), dueLimit))
    if q.strict then
      addRows(inFlight, redis.call('ZREVRANGEBYLEX', p.lanes, '(' .. inFlightTo, '(' .. inFlightFrom, 'LIMIT', 0, dueLimit))
    end
  end
  reply[#reply + 1] = { row or '', ready, due, inFlight, stoppedByDead(queue, q) and 1 or 0, holdersOf(queue, ready, due) }
end
return reply
