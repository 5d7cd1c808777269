-- A record's name is its collection, NUL and its ID.

local RECORD = '>I8I8' -- sequence, expires; then the topic; then NUL and the version, which format 1 lacks
local NO_VERSION, FIRST_VERSION = binary(0), binary(1)

-- A record whose row is damaged reads as one with no content, which can be set anew or removed.
local function decodeRecord(name, row)
  if #row < 16 then return { name = name, seq = 0, expires = 0, topic = '', version = FIRST_VERSION, live = true, damaged = true } end
  local seq, expires, topic, rest = struct.unpack(RECORD .. 's', row .. '\0')
  return {
    name = name, seq = seq, expires = expires, topic = topic, live = expires == 0 or expires > now,
    version = #row == rest + 7 and string.sub(row, rest) or FIRST_VERSION,
  }
end

local function loadRecord(owner, name)
  local row = redis.call('HGET', owner.records, name)
  return row and decodeRecord(name, row) or nil
end

local function contentOf(owner, r) return not r.damaged and redis.call('HGET', owner.contents, binary(r.seq)) or '' end

-- keptSequence returns the sequence that a record keeps when it is set anew, if any.
local function keptSequence(old) return old and old.live and not old.damaged and old.seq end

-- recordAt returns the record for a member of the record index, whose sequence begins at byte at.
-- For a member that is left from a damaged row, it returns one that is not stored.
local function recordAt(collection, member, at)
  local seq = struct.unpack('>I8', member .. binary(0), at)
  local r = loadRecord(p, collection .. '\0' .. string.sub(member, at + 8))
  if not r or not r.damaged and r.seq ~= seq then return { seq = seq, member = member } end
  r.seq, r.member, r.stored = seq, member, true
  return r
end

-- indexPrefix begins the members for a collection, or for one topic of it.
local function indexPrefix(collection, topic)
  return topic and 't' .. collection .. '\0' .. topic .. '\0' or 'c' .. collection .. '\0'
end

local function recordMembers(r)
  local collection, rest = struct.unpack('s', r.name)
  local tail = binary(r.seq) .. string.sub(r.name, rest)
  return indexPrefix(collection) .. tail, indexPrefix(collection, r.topic) .. tail, RECORD_TIMER .. binary(r.expires) .. r.name
end

local function saveRecord(r, content)
  local byCollection, byTopic, timer = recordMembers(r)
  redis.call('HSET', p.records, r.name, struct.pack(RECORD, r.seq, r.expires) .. r.topic .. '\0' .. r.version)
  redis.call('HSET', p.contents, binary(r.seq), content)
  redis.call('ZADD', p.recordIndex, '0', byCollection, '0', byTopic)
  if r.expires ~= 0 then redis.call('ZADD', p.timers, '0', timer) end
end

local function removeRecord(r)
  local byCollection, byTopic, timer = recordMembers(r)
  redis.call('HDEL', p.records, r.name)
  redis.call('HDEL', p.contents, binary(r.seq))
  redis.call('ZREM', p.recordIndex, byCollection, byTopic)
  redis.call('ZREM', p.timers, timer)
end

-- writeRecord sets or removes the record in the next six arguments. A new one takes its sequence from nextNumber.
local function writeRecord(nextNumber)
  local name, removal, topic, ttl, version, content = text(), number() == 1, text(), number(), text(), text()
  local old = loadRecord(p, name)
  if old then removeRecord(old) end
  if not removal then
    saveRecord({ name = name, seq = keptSequence(old) or nextNumber(), expires = after(ttl), topic = topic, version = version }, content)
  end
end

-- readSelection reads six arguments. Of those, seen is the last sequence that an earlier call has seen.
local function readSelection()
  local s = { collection = text(), id = text(), byTopic = number() == 1, topic = text(), seen = number(), limit = number() }
  s.prefix = indexPrefix(s.collection, s.byTopic and s.topic)
  s.from, s.to = s.prefix .. binary(s.seen + 1), s.prefix .. '\255'
  return s
end

local function isSelected(s, r) return r and (r.damaged or r.seq > s.seen) and (not s.byTopic or r.topic == s.topic) end

-- selectRecords returns expired records too, and the limit.
local function selectRecords(s)
  if s.id ~= '' then
    local r = loadRecord(p, s.collection .. '\0' .. s.id)
    return { isSelected(s, r) and r or nil }, s.limit
  end
  local records = range(p.recordIndex, s.from, s.to, s.limit)
  for i = 1, #records do records[i] = recordAt(s.collection, records[i], #s.prefix + 1) end
  return records, s.limit
end
