-- Every script begins with this. KEYS has a partition's keys in the order below, and the first
-- argument is the fence. Stored numbers are binary, high byte first, and times are microseconds
-- with 0 for never. A content is the envelope's length, the envelope and the body. An index
-- is a sorted set whose scores are all zero, so its members sort by their bytes.
-- On the server, deliveries, remembered, recordIndex and queues are named entries, memos, shelves and catalog.

local function partition(at)
  return {
    broker = KEYS[at + 1],        -- hash: the counter for keys and sequences, the number of partitions, whether a replica was seen
    meta = KEYS[at + 2],          -- hash: format, version of the subscriptions, lock, and how far an upgrade, adoption or repair has got
    firstQueues = KEYS[at + 3],   -- format 1's queues; later a set, which stops the first release
    subscriptions = KEYS[at + 4], -- index: queue, NUL, pattern; then NUL and its selector, if it has one
    contents = KEYS[at + 5],      -- hash: a message's ID -> digest, content; a record's sequence -> content
    references = KEYS[at + 6],    -- hash: ID -> the deliveries left, of a message that had several
    deliveries = KEYS[at + 7],    -- hash: key -> DELIVERY
    lanes = KEYS[at + 8],         -- index: lane, queue, NUL, place, key
    timers = KEYS[at + 9],        -- index: kind, when the sweep may take it, its name; or DEAD_BY_ID, queue, ID, key
    remembered = KEYS[at + 10],   -- hash: remembered ID -> REMEMBERED
    records = KEYS[at + 11],      -- hash: collection, NUL, ID -> RECORD
    recordIndex = KEYS[at + 12],  -- index: the records of each collection, and of each topic, in order
    sizes = KEYS[at + 13],        -- hash: queue -> the sum of its deliveries' sizes
    spans = KEYS[at + 14],        -- hash: a message's ID -> the keys of its first and last deliveries (see spans.lua)
    holders = KEYS[at + 15],      -- hash: queue, NUL, order key -> the holder's key, and whether it has started
    holderIndex = KEYS[at + 16],  -- index: the names in holders
    queues = KEYS[at + 17],       -- hash: name -> QUEUE
    tallies = KEYS[at + 18],      -- index: queue, NUL, kind, a time or a sequence, key (see talliesOf)
    ranks = KEYS[at + 19],        -- index: its keys and sequences, while another broker adopts it
    runs = KEYS[at + 20],         -- index: a place of a ready or delayed lane, a time (see runs.lua)
  }
end

local FORMAT = '2'
local LOCK = '>I8I8'        -- token, end; then the owner
local QUEUE = '>I8I8c27B'   -- number of claims while strict, deliveries expired, policy, paused
local REMEMBERED = '>c16I8' -- digest, end
local REMEMBERED_SIZE = 24
local DEAD_BY_ID, DELIVERY_TIMER, REMEMBERED_TIMER, RECORD_TIMER = 'd', 'e', 'm', 'r'
local NO_POLICY = string.rep('\0', 27)
local NEW_QUEUE = string.rep('\0', 16) .. NO_POLICY .. '\0'

local p = partition(0)
local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]

local argumentsRead = 0
-- text and number read the next argument.
local function text()
  argumentsRead = argumentsRead + 1
  return ARGV[argumentsRead]
end
local function number() return tonumber(text()) end
local function binary(n) return struct.pack('>I8', n) end
local function after(duration) return duration == 0 and 0 or now + duration end

-- refuse ends a script that has written nothing.
local function refuse(code, detail) return redis.error_reply('RESTANTE ' .. code .. ' ' .. detail) end

-- lockOf returns a lock's token and the rest of its lease.
local function lockOf(stored)
  local token, ends = struct.unpack(LOCK, stored)
  return token, ends - now
end

-- loadMeta returns the version of a partition's subscriptions, its format, its lock and the adoption that it is part of.
-- It has owner.queues follow the format.
local function loadMeta(owner)
  local version, format, lock, firstLock, adoption =
    unpack(redis.call('HMGET', owner.meta, 'version', 'format', 'brokerLock', 'lock', 'adoption'))
  if format == '1' then owner.queues = owner.firstQueues end
  return version, format, lock or firstLock, adoption
end

-- shutOutFirstRelease stops the running processes of that release, which read the format only as they open. The field
-- that format 1 kept the lock in looks held for ever, which stops its brokers and its adoptions. The key of its queues
-- gets another type, which fails its sends, claims and sweeps before they store a message or change one.
local function shutOutFirstRelease(owner, lock)
  redis.call('HSET', owner.meta, 'brokerLock', lock, 'lock', struct.pack(LOCK, 0, 2 ^ 53) .. 'a later release')
  redis.call('UNLINK', owner.firstQueues)
  redis.call('SADD', owner.firstQueues, 'a later release')
end

-- callInParts gives a command many arguments, in parts that fit Lua's stack, and joins the lists that it returns.
local function callInParts(command, key, list)
  if #list == 0 then return {} end
  local PART, all = 2000, {}
  if #list <= PART then return redis.call(command, key, unpack(list)) end
  for first = 1, #list, PART do
    local reply = redis.call(command, key, unpack(list, first, math.min(first + PART - 1, #list)))
    if type(reply) == 'table' then
      for i = 1, #reply do all[first + i - 1] = reply[i] end
    end
  end
  return all
end

local function appendPair(list, a, b)
  local n = #list
  list[n + 1], list[n + 2] = a, b
end

-- range reads an index between two members, without either.
local function range(index, from, to, limit)
  return redis.call('ZRANGEBYLEX', index, '(' .. from, '(' .. to, 'LIMIT', 0, limit)
end

-- A record's content is under its sequence, which begins with NUL as no ID does.
local function isRecordContent(name) return string.byte(name) == 0 end

-- digestOf returns 16 bytes even if the content is cut short.
local function digestOf(content)
  return #content >= 16 and string.sub(content, 1, 16) or string.rep('\0', 16)
end

-- keyBound returns the bound given, or for 0 a number above every key and sequence so far.
local function keyBound(given) return given ~= 0 and given or tonumber(redis.call('HGET', p.broker, 'counter') or 0) + 1 end

-- reserve takes some numbers for keys and sequences, and returns the one before them. They keep up with
-- the clock, so a server that has gone back in time does not give out again those that it has forgotten.
local function reserve(count)
  local last = math.max(tonumber(redis.call('HGET', p.broker, 'counter') or 0), now)
  redis.call('HSET', p.broker, 'counter', string.format('%.0f', last + count))
  return last
end

-- ignoreMemoryLimit makes a write that changes nothing. A server that is out of memory lets a script go on once it has written.
local function ignoreMemoryLimit() redis.call('HDEL', p.meta, '') end

local function namesOf(map)
  local names, count = {}, 0
  for name in pairs(map) do count, names[count + 1] = count + 1, name end
  return names
end

local function ensureQueues(names)
  local rows = {}
  for i, row in ipairs(callInParts('HMGET', p.queues, names)) do
    if not row then appendPair(rows, names[i], NEW_QUEUE) end
  end
  callInParts('HSET', p.queues, rows)
end

-- decodeQueue takes no row as a new queue's. A row of format 1 lacks the last two bytes.
local function decodeQueue(row)
  local claims, expired, policy, paused = struct.unpack(QUEUE, (row or NEW_QUEUE) .. '\0\0')
  return {
    claims = claims, expired = expired, policy = policy, paused = paused == 1,
    deadLetterExpired = string.byte(policy, 1) == 1, strict = string.byte(policy, 2) == 1, holdOnDead = string.byte(policy, 27) == 1,
  }
end

local function loadQueue(owner, name) return decodeQueue(redis.call('HGET', owner.queues, name)) end

local function saveQueue(name, q)
  redis.call('HSET', p.queues, name, struct.pack(QUEUE, q.claims, q.expired, q.policy, q.paused and 1 or 0))
end

local function forget(owner, id)
  local row = redis.call('HGET', owner.remembered, id)
  if row then
    redis.call('HDEL', owner.remembered, id)
    redis.call('ZREM', owner.timers, REMEMBERED_TIMER .. string.sub(row, 17) .. id)
  end
end

local function remember(id, row)
  forget(p, id)
  redis.call('HSET', p.remembered, id, row)
  redis.call('ZADD', p.timers, '0', REMEMBERED_TIMER .. string.sub(row, 17) .. id)
end

-- rememberedDigest returns the digest of an ID whose window has not ended.
local function rememberedDigest(id)
  local row = redis.call('HGET', p.remembered, id)
  if not row or #row ~= REMEMBERED_SIZE then return nil end
  local digest, ends = struct.unpack(REMEMBERED, row)
  return ends > now and digest or nil
end

local fence = number()
local version, format, lock, adoption = loadMeta(p)
