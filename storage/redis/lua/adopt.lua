-- Moves all of another partition, whose keys follow this one's, into it. Returns the number of messages.

local other = partition(#KEYS / 2)
local _, theirFormat, theirLock = loadMeta(other)
if not theirLock then return refuse('NO_OTHER', 'no such partition') end
local first, upgrading = text(), text()
if theirFormat ~= FORMAT and theirFormat ~= first and theirFormat ~= upgrading then return refuse('FORMAT', theirFormat or '') end
if select(2, lockOf(theirLock)) > 0 then return refuse('IN_USE', 'a broker holds its lock') end
for _, d in ipairs((loadAt(other, range(other.lanes, string.char(IN_FLIGHT), string.char(IN_FLIGHT + 1), -1)))) do
  if isLeased(d, now) then return refuse('IN_USE', 'a consumer holds a lease there') end
end
local ids = {}
for _, name in ipairs(redis.call('HKEYS', other.contents)) do
  if not isRecordContent(name) then
    if redis.call('HEXISTS', p.contents, name) == 1 then return refuse('CONFLICT', name) end
    ids[#ids + 1] = name
  end
end

redis.call('HSET', p.meta, 'version', text())
redis.call('HSET', other.meta, 'version', text())

-- visitDeliveries calls see with all of the other's deliveries, some at a time.
local function visitDeliveries(see)
  -- The lane index leads to damaged deliveries too, but in format 1 has none of the expired lane.
  local seen, from = {}, ''
  while from do
    local places = range(other.lanes, from, string.char(BLOCKED + 1), 1000)
    local deliveries = loadAt(other, places)
    for _, d in ipairs(deliveries) do seen[d.key] = true end
    see(deliveries)
    from = places[1000]
  end
  for _, key in ipairs(redis.call('HKEYS', other.deliveries)) do
    local d = not seen[key] and load(other, { key })[1]
    if d then see({ d }) end
  end
end

-- Another broker's numbers are replaced by new ones of ours, in the same order.
local renumbered = {}
if other.broker ~= p.broker then
  local theirs = {}
  visitDeliveries(function(deliveries)
    for _, d in ipairs(deliveries) do appendPair(theirs, d.seq, (struct.unpack('>I8', d.key))) end
  end)
  for _, name in ipairs(redis.call('HKEYS', other.records)) do theirs[#theirs + 1] = loadRecord(other, name).seq end
  table.sort(theirs)
  local last = reserve(#theirs)
  for i, n in ipairs(theirs) do renumbered[n] = last + i end
end
local function ourNumber(n) return renumbered[n] or n end
local function ourKey(key) return binary(ourNumber((struct.unpack('>I8', key)))) end

local function takeContent(name)
  local content = redis.call('HGET', other.contents, name)
  redis.call('HDEL', other.contents, name)
  return content or ''
end

for _, name in ipairs(redis.call('HKEYS', other.queues)) do
  local q, theirs = loadQueue(p, name), loadQueue(other, name)
  q.claims, q.expired, q.paused = q.claims + 1, q.expired + theirs.expired, q.paused or theirs.paused
  if q.policy == NO_POLICY then q.policy = theirs.policy end
  saveQueue(name, q)
  resize({ [name] = redis.call('HGET', other.sizes, name) or 0 })
end
for _, member in ipairs(redis.call('ZRANGE', other.subscriptions, 0, -1)) do
  local name = string.match(member, '^%Z*%z?%Z*') -- without its selector
  if redis.call('ZLEXCOUNT', p.subscriptions, '[' .. name, '(' .. name .. '\1') == 0 then redis.call('ZADD', p.subscriptions, '0', member) end
end

callInParts('HSET', p.references, redis.call('HGETALL', other.references))

visitDeliveries(function(deliveries)
  for _, d in ipairs(deliveries) do
    d.key, d.seq, d.place, d.timer = ourKey(d.key), ourNumber(d.seq), false, false
  end
  noteRepairs(deliveries, {})
  writeRows(deliveries)
  addToSpans(deliveries)
end)
for _, id in ipairs(ids) do redis.call('HSET', p.contents, id, takeContent(id)) end

-- prevails reports whether their holder takes the place of ours. Of two that have
-- not started the earlier must stay, since it marks the first of the blocked deliveries.
local function prevails(name, theirs, ours)
  if hasStarted(ours) or hasStarted(theirs) then return not hasStarted(ours) end
  local a, b = deliveryOf(name, theirs), deliveryOf(name, ours)
  return not b or a and (a.priority > b.priority or a.priority == b.priority and a.seq < b.seq)
end

local names = redis.call('ZRANGE', other.holderIndex, 0, -1)
local ourHolders = loadHolders(p, names)
for i, holder in ipairs(loadHolders(other, names)) do
  holder = ourKey(holder) .. string.sub(holder, 9)
  if prevails(names[i], holder, ourHolders[i]) then saveHolders({ names[i], holder }) end
end
freeKeys(names) -- our policy may not let their dead letters hold

for _, name in ipairs(redis.call('HKEYS', other.records)) do
  local ours, theirs = loadRecord(p, name), loadRecord(other, name)
  if not keptSequence(ours) then
    if ours then removeRecord(ours) end
    local content = takeContent(binary(theirs.seq))
    theirs.seq = theirs.damaged and reserve(1) + 1 or ourNumber(theirs.seq)
    saveRecord(theirs, content)
  end
end
for _, id in ipairs(redis.call('HKEYS', other.remembered)) do
  local row = redis.call('HGET', other.remembered, id)
  if #row == REMEMBERED_SIZE and not rememberedDigest(id) then remember(id, row) end
end

redis.call('UNLINK', unpack(KEYS, #KEYS / 2 + 3))
if theirFormat ~= first then shutOutFirstRelease(other, theirLock) end
return { #ids }
