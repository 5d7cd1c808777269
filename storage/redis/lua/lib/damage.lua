-- No script stops at a delivery whose row is damaged or missing. It is rebuilt from its place in
-- the lane index and what is left of the row. If that no longer names its message it has no
-- content, and the store makes it a dead letter.

local DELIVERY_TO_ID, MARKED_TO_ID = string.sub(DELIVERY, 1, -9), string.sub(MARKED_DELIVERY, 1, -9)
local NAMELESS = 'damaged-'

-- salvage reads a row as far as its ID, provided that this is a stored message's.
local function salvage(owner, key, row)
  local d = parse(key, row, DELIVERY_TO_ID, MARKED_TO_ID)
  if not d or redis.call('HEXISTS', owner.contents, d.id) == 0 then return false end
  d.note, d.reason = '', ''
  return d
end

-- rebuild returns nil for a place that no delivery could have.
local function rebuild(owner, place)
  local named, lane, queue, at = pcall(struct.unpack, '>Bs', place)
  if not named or #place ~= at + 15 or lane > BLOCKED then return nil end
  local rank = lane == READY and string.byte(place, at) or lane == BLOCKED and string.byte(place, at + 7) % 16 or 0
  if rank > 9 then return nil end
  local key = string.sub(place, -8)
  local keyNumber = struct.unpack('>I8', key)
  local d = salvage(owner, key, redis.call('HGET', owner.deliveries, key) or '') or {
    key = key, seq = keyNumber, priority = 0, expires = 0, attempts = 0, token = NO_TOKEN, size = 0, shared = 0,
    id = NAMELESS .. string.format('%d', keyNumber), note = '', reason = '', nameless = true,
  }
  d.lane, d.queue, d.due, d.place, d.timer, d.rebuilt = lane, queue, 0, place, false, true
  if lane == READY then
    d.priority, d.seq = 9 - rank, struct.unpack('>I7', place, at + 1)
  elseif lane == BLOCKED then
    d.priority, d.orderKey = 9 - rank, string.sub(place, at, at + 6) .. string.char(string.byte(place, at + 7) - rank)
  elseif lane == DEAD then
    d.seq = struct.unpack('>I8', place, at)
  elseif lane == EXPIRED then
    d.seq, d.expires = struct.unpack('>I8', place, at), math.max(d.expires, 1)
  else
    d.due = struct.unpack('>I8', place, at)
  end
  return d
end

local function isIndexed(owner, d) return redis.call('ZSCORE', owner.lanes, d.place) end

-- loadAt returns the deliveries at some places, rebuilt if need be, and the places that have none. It writes nothing.
local function loadAt(owner, places)
  local deliveries, vacant = {}, {}
  for i, d in ipairs(load(owner, keysOf(places))) do
    if not d or d.place ~= places[i] then d = not (d and isIndexed(owner, d)) and rebuild(owner, places[i]) end
    if d then deliveries[#deliveries + 1] = d else vacant[#vacant + 1] = places[i] end
  end
  return deliveries, vacant
end

-- loadTimed returns the deliveries of some timers, and passes over a timer that is stale.
local function loadTimed(owner, timers)
  local deliveries = {}
  for i, d in ipairs(load(owner, keysOf(timers))) do
    if d and d.timer == timers[i] then deliveries[#deliveries + 1] = d end
  end
  return deliveries
end

-- noteRepairs goes before the saving of what loadAt returned. The field strays says that a rebuilt delivery may have
-- left rows behind. The field checked has the sweep go through the holders, since one may have lost its order key.
local function noteRepairs(deliveries, vacant)
  callInParts('ZREM', p.lanes, vacant)
  for _, d in ipairs(deliveries) do
    if d.rebuilt then redis.call('HSET', p.meta, 'strays', 0, 'checked', '') end
  end
end

-- removeLeftovers removes some of those rows, and reports whether there are more. Nothing points to them, so it
-- waits until the partition has no delivery. The value of strays is the cursor of its scan.
local function removeLeftovers()
  local cursor = redis.call('HGET', p.meta, 'strays')
  if not cursor or redis.call('EXISTS', p.deliveries) == 1 then return false end
  redis.call('UNLINK', p.references, p.sizes, p.spans, p.tallies, p.runs)
  redis.call('ZREMRANGEBYLEX', p.timers, '[' .. DEAD_BY_ID, '(' .. REMEMBERED_TIMER)
  local next, contents = unpack(redis.call('HSCAN', p.contents, cursor, 'COUNT', 100))
  for i = 1, #contents, 2 do
    if not isRecordContent(contents[i]) then redis.call('HDEL', p.contents, contents[i]) end
  end
  if next == '0' then redis.call('HDEL', p.meta, 'strays') else redis.call('HSET', p.meta, 'strays', next) end
  return next ~= '0'
end
