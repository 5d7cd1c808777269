-- Takes one step of moving all of another partition, whose keys follow this one's, into it. From the first step to the last both
-- bear the field adoption, which keeps other scripts out. The field progress has the rest, so any process can take the next step.
-- Returns whether there is more, and if not the outcome: the adoption's token, and the number of messages or a refusal.

local PROGRESS = '>BI8I8s' -- phase, messages moved, the number before the first new one, token; then the phase's cursor
-- The work of a step is counted in deliveries moved.
local PAGE, BYTES_OF_A_DELIVERY = 100, 8192

local other = partition(#KEYS / 2)
local pair, token, begins, workLeft, ourVersion, theirVersion = text(), text(), number() == 1, number(), text(), text()
local _, theirFormat, theirLock, theirAdoption = loadMeta(other)
local phase, moved, origin, cursor = 1, 0, 0, ''

if begins then
  if adoption or theirAdoption then return refuse('ADOPTING', adoption or theirAdoption) end
  if not theirLock then return refuse('NO_OTHER', 'no such partition') end
  if select(2, lockOf(theirLock)) > 0 then return refuse('IN_USE', 'a broker holds its lock') end
  if theirFormat ~= FORMAT then return refuse('OTHER_FORMAT', theirFormat or '') end
  -- As the first write, this is what a server that is out of memory refuses.
  redis.call('HSET', p.meta, 'adoption', pair, 'progress', struct.pack(PROGRESS, phase, moved, origin, token))
  redis.call('HSET', other.meta, 'adoption', pair)
else
  local outcome, progress = unpack(redis.call('HMGET', p.meta, 'outcome', 'progress'))
  if adoption ~= pair or outcome and string.match(outcome, '^%S*') == token then return { 0, outcome or '' } end
  local rest
  phase, moved, origin, token, rest = struct.unpack(PROGRESS, progress)
  cursor = string.sub(progress, rest)
  ignoreMemoryLimit()
end

-- Another broker's numbers are replaced by new ones of ours, in the same order.
local renumbers = other.broker ~= p.broker
local function ourNumber(n)
  if not renumbers then return n end
  local rank = redis.call('ZRANK', other.ranks, binary(n))
  return rank and origin + rank + 1 or reserve(1) + 1 -- only damage leaves one out
end
local function ourKey(key) return renumbers and binary(ourNumber((struct.unpack('>I8', key)))) or key end

-- Each phase is a function that handles a page, and reports whether the phase is over.

-- walk makes a phase that goes through a part of an index.
local function walk(index, from, to, handle)
  return function()
    local found = range(index, cursor == '' and from or cursor, to, PAGE)
    handle(found)
    cursor, workLeft = found[PAGE], workLeft - #found
    return not cursor
  end
end

-- drain makes a phase that empties a hash. It scans until the hash is gone, since a restart changes the order.
local function drain(hash, count, handle)
  return function()
    local rows
    cursor, rows = unpack(redis.call('HSCAN', hash, cursor == '' and 0 or cursor, 'COUNT', count))
    for i = 1, #rows, 2 do
      redis.call('HDEL', hash, rows[i])
      handle(rows[i], rows[i + 1])
      workLeft = workLeft - 1 - #rows[i + 1] / BYTES_OF_A_DELIVERY
    end
    workLeft = workLeft - 1
    return redis.call('EXISTS', hash) == 0
  end
end

local refusal

-- Only these two phases can refuse, and they change neither partition's data.
local function checkLeases(places)
  for _, d in ipairs((loadAt(other, places))) do
    if isLeased(d, now) then refusal = 'IN_USE a consumer holds a lease there' end
  end
end

local function checkAndRank(places)
  local numbers = {}
  for _, d in ipairs((loadAt(other, places))) do
    if redis.call('HEXISTS', p.contents, d.id) == 1 then refusal = 'CONFLICT ' .. d.id end
    if renumbers then
      appendPair(numbers, '0', binary(d.seq))
      appendPair(numbers, '0', d.key)
    end
  end
  callInParts('ZADD', other.ranks, numbers)
end

local function reserveNumbers()
  if renumbers then origin = reserve(redis.call('ZCARD', other.ranks)) end
  return true
end

local function moveQueue(name, row)
  local q, theirs = loadQueue(p, name), decodeQueue(row)
  q.claims, q.expired, q.paused = q.claims + 1, q.expired + theirs.expired, q.paused or theirs.paused
  if q.policy == NO_POLICY then q.policy = theirs.policy end
  saveQueue(name, q)
  resize({ [name] = redis.call('HGET', other.sizes, name) or 0 })
end

local function moveSubscriptions(subscriptions)
  for _, member in ipairs(subscriptions) do
    local name = string.match(member, '^%Z*%z?%Z*') -- without its selector
    if redis.call('ZLEXCOUNT', p.subscriptions, '[' .. name, '(' .. name .. '\1') == 0 then redis.call('ZADD', p.subscriptions, '0', member) end
  end
end

local function addDeliveries(deliveries)
  for _, d in ipairs(deliveries) do
    d.key, d.seq, d.place, d.timer = ourKey(d.key), ourNumber(d.seq), false, false
    if d.tallies then d.tallies = nil end
  end
  noteRepairs(deliveries, {})
  writeRows(deliveries)
  addToSpans(deliveries)
  tryRuns(deliveries)
end

-- moveDeliveries goes by the lane index, which leads to damaged deliveries too.
local function moveDeliveries(places)
  local deliveries, keys = loadAt(other, places), {}
  for i, d in ipairs(deliveries) do keys[i] = d.key end
  addDeliveries(deliveries)
  callInParts('HDEL', other.deliveries, keys)
  callInParts('ZREM', other.lanes, places)
end

local function moveUnindexedDelivery(key, row) addDeliveries({ #key == 8 and decode(key, row) or nil }) end

local function moveRecord(name, row)
  local ours, theirs = loadRecord(p, name), decodeRecord(name, row)
  if keptSequence(ours) then return end
  if ours then removeRecord(ours) end
  local content = contentOf(other, theirs)
  redis.call('HDEL', other.contents, binary(theirs.seq))
  if renumbers or theirs.damaged then theirs.seq = reserve(1) + 1 end
  saveRecord(theirs, content)
  workLeft = workLeft - 1 - #content / BYTES_OF_A_DELIVERY
end

-- moveRecords goes by the record index, so that new sequences keep a collection's order.
local function moveRecords()
  local member = range(other.recordIndex, cursor == '' and 'c' or cursor, 'd', 1)[1]
  if not member then return true end
  local collection, rest = struct.unpack('s', member .. '\0', 2)
  local name = collection .. '\0' .. string.sub(member, rest + 8)
  local row = redis.call('HGET', other.records, name)
  redis.call('HDEL', other.records, name)
  if row then moveRecord(name, row) end
  cursor, workLeft = member, workLeft - 1
  return false
end

local function moveContent(name, content)
  if not isRecordContent(name) then moved = moved + redis.call('HSETNX', p.contents, name, content) end
end

local function moveReference(id, count) redis.call('HSETNX', p.references, id, count) end

-- prevails reports whether their holder takes the place of ours. Of two that have
-- not started the earlier must stay, since it marks the first of the blocked deliveries.
local function prevails(name, theirs, ours)
  if hasStarted(ours) or hasStarted(theirs) then return not hasStarted(ours) end
  local a, b = deliveryOf(name, theirs), deliveryOf(name, ours)
  return not b or a and (a.priority > b.priority or a.priority == b.priority and a.seq < b.seq)
end

local function moveHolders(names)
  local ourHolders = loadHolders(p, names)
  for i, holder in ipairs(loadHolders(other, names)) do
    holder = ourKey(keyOfHolder(holder)) .. string.sub(holder, 9)
    if prevails(names[i], holder, ourHolders[i]) then saveHolders({ names[i], holder }) end
    local d = deliveryOf(names[i], holder)
    if d and d.lane == READY then coverByRun(d, (members(d))) end
  end
  freeKeys(names) -- our policy may not let their dead letters hold
  workLeft = workLeft - #names
end

local function moveRememberedID(id, row)
  if #row == REMEMBERED_SIZE and not rememberedDigest(id) then remember(id, row) end
end

-- No lane and no UTF-8 name begins with this byte.
local PAST_ALL = '\255'
local phases = {
  walk(other.lanes, string.char(IN_FLIGHT), string.char(IN_FLIGHT + 1), checkLeases),
  walk(other.lanes, '', PAST_ALL, checkAndRank),
  reserveNumbers,
  drain(other.queues, PAGE, moveQueue),
  walk(other.subscriptions, '', PAST_ALL, moveSubscriptions),
  walk(other.lanes, '', PAST_ALL, moveDeliveries),
  drain(other.deliveries, PAGE, moveUnindexedDelivery),
  drain(other.references, PAGE, moveReference),
  moveRecords,
  drain(other.records, 1, moveRecord),
  drain(other.contents, 4, moveContent), -- few at a time, since they may be large
  walk(other.holderIndex, '', PAST_ALL, moveHolders),
  drain(other.remembered, PAGE, moveRememberedID),
}

local function saveProgress() redis.call('HSET', p.meta, 'progress', struct.pack(PROGRESS, phase, moved, origin, token) .. cursor) end

while phases[phase] and not refusal do
  if workLeft <= 0 then
    saveProgress()
    return { 1, '' }
  end
  if phases[phase]() then
    phase, cursor = phase + 1, ''
    saveProgress() -- a script that fails later keeps its writes
  end
end

if refusal then
  redis.call('UNLINK', other.ranks)
else
  redis.call('HSET', p.meta, 'version', ourVersion)
  redis.call('HSET', other.meta, 'version', theirVersion)
  redis.call('UNLINK', unpack(KEYS, #KEYS / 2 + 4)) -- from its subscriptions on
end
local outcome = token .. ' ' .. (refusal or string.format('%d', moved))
redis.call('HSET', p.meta, 'outcome', outcome)
redis.call('HDEL', p.meta, 'adoption', 'progress')
redis.call('HDEL', other.meta, 'adoption')
return { 0, outcome }
