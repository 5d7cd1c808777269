-- Deliveries are loaded, changed in Lua and saved, so that one Redis command serves a whole commit.
-- In the scripts a delivery's place is its whole member in the lane index, and its timer that in the timer index.

-- sequence, lane, priority, due, expires, attempts, token, size, shared, queue, ID, note, reason
local DELIVERY = '>I8BBI8I8I8c8I4BI2c0I2c0I2c0I2c0'
-- A row with an order key or a time of death has them before its queue, after MARK. The first release
-- reads MARK as a length that is too great, so one that is still running cannot hand such a delivery out.
local MARKED_DELIVERY = '>I8BBI8I8I8c8I4Bc2c8I8I2c0I2c0I2c0I2c0'
local MARK, MARK_AT = '\255\255', 48
-- An order key is too wide for Lua's numbers, so it stays eight bytes. The last four bits are free for a priority.
local NO_ORDER_KEY = string.rep('\0', 8)
local READY, DELAYED, IN_FLIGHT, DEAD, EXPIRED, BLOCKED = 0, 1, 2, 3, 4, 5
local NO_TOKEN = string.rep('\0', 8)

-- laneOf returns the bounds of a queue's lane in the index.
local function laneOf(lane, queue)
  local name = string.char(lane) .. queue
  return name .. '\0', name .. '\1'
end

local function isEmpty(lane, queue)
  local from, to = laneOf(lane, queue)
  return not range(p.lanes, from, to, 1)[1]
end

-- stoppedByDead reports whether a strict queue waits for its dead letters.
local function stoppedByDead(name, q) return q.strict and q.holdOnDead and not isEmpty(DEAD, name) end

local function deadByID(queue, id) return DEAD_BY_ID .. queue .. '\0' .. id .. '\0' end
local function hasExpired(d) return d.expires ~= 0 and d.expires <= now end
local function isLeased(d, at) return d.lane == IN_FLIGHT and d.token ~= NO_TOKEN and d.due > at end

-- members returns a delivery's place, and its timer or false. If its lease
-- outlasts its expiry, the timer is at the lease's end, so that the sweep leaves it alone.
local function members(d)
  local place, timer = false, false
  if d.lane == READY then
    place = struct.pack('>BsBI7c8', d.lane, d.queue, 9 - d.priority, d.seq, d.key)
  elseif d.lane == BLOCKED and d.orderKey then
    place = struct.pack('>Bsc7Bc8', d.lane, d.queue, d.orderKey, string.byte(d.orderKey, 8) + 9 - d.priority, d.key)
  else
    place = struct.pack('>BsI8c8', d.lane, d.queue, d.lane >= DEAD and d.seq or d.due, d.key)
  end
  if d.lane == DEAD then
    timer = deadByID(d.queue, d.id) .. d.key
  elseif d.expires ~= 0 then
    timer = DELIVERY_TIMER .. binary(isLeased(d, d.expires) and d.due or d.expires) .. d.key
  end
  return place, timer
end

-- The tallies let stats.lua count by ranges what the lanes do not show: who is retrying, and who has expired.
-- A delivery is doomed if it expires no later than it is due. Each kind is in the order of a time, except the last.
local EXPIRY, EXPIRY_OF_DOOMED_WAIT, EXPIRY_OF_DOOMED_LEASE = 'E', 'W', 'L'
local DUE_OF_RETRY, DUE_OF_DOOMED_DELAYED, DUE_OF_DOOMED_IN_FLIGHT, SEQUENCE_OF_RETRY = 'r', 'd', 'f', 's'
local NO_TALLIES = {}

-- talliesOf returns a delivery's three members there, any of which may be false. Most deliveries have none.
local function talliesOf(d)
  local retrying = d.lane == IN_FLIGHT and d.token == NO_TOKEN
  if d.expires == 0 and not retrying or d.lane == DEAD then return nil end
  local byExpiry, byDue = d.expires ~= 0 and EXPIRY, retrying and DUE_OF_RETRY
  if byExpiry and d.expires <= d.due then
    byExpiry = d.lane == IN_FLIGHT and not retrying and EXPIRY_OF_DOOMED_LEASE or EXPIRY_OF_DOOMED_WAIT
    byDue = d.lane == IN_FLIGHT and DUE_OF_DOOMED_IN_FLIGHT or DUE_OF_DOOMED_DELAYED
  end
  return {
    byExpiry and struct.pack('>sc1I8c8', d.queue, byExpiry, d.expires, d.key),
    byDue and struct.pack('>sc1I8c8', d.queue, byDue, d.due, d.key),
    retrying and struct.pack('>sc1I8c8', d.queue, SEQUENCE_OF_RETRY, d.seq, d.key),
  }
end

-- parse reads a row by one of two layouts, as far as that goes. It returns the delivery and the
-- position after it, or false if the row is too short.
local function parse(key, row, plain, marked)
  local read, seq, lane, priority, due, expires, attempts, token, size, shared, mark, orderKey, died, queue, id, note, reason, rest
  if string.byte(row, MARK_AT) == 255 then
    read, seq, lane, priority, due, expires, attempts, token, size, shared, mark, orderKey, died, queue, id, note, reason, rest =
      pcall(struct.unpack, marked, row)
  else
    read, seq, lane, priority, due, expires, attempts, token, size, shared, queue, id, note, reason, rest = pcall(struct.unpack, plain, row)
  end
  if not read then return false end
  local d = {
    key = key, seq = seq, lane = lane, priority = priority, due = due, expires = expires, attempts = attempts, token = token,
    size = size, shared = shared, queue = queue, id = id, note = note, reason = reason, place = false, timer = false,
  }
  if mark and orderKey ~= NO_ORDER_KEY then d.orderKey = orderKey end
  if mark and died ~= 0 then d.died = died end
  return d, rest
end

-- decode returns false for a row that is damaged.
local function decode(key, row)
  local d, rest = parse(key, row, DELIVERY, MARKED_DELIVERY)
  if rest ~= #row + 1 then return false end
  d.place, d.timer = members(d)
  local tallies = talliesOf(d)
  if tallies then d.tallies = tallies end -- even a nil would make the table grow
  return d
end

local function encode(d)
  if d.orderKey or d.died then
    return struct.pack(MARKED_DELIVERY, d.seq, d.lane, d.priority, d.due, d.expires, d.attempts, d.token, d.size, d.shared,
      MARK, d.orderKey or NO_ORDER_KEY, d.died or 0, #d.queue, d.queue, #d.id, d.id, #d.note, d.note, #d.reason, d.reason)
  end
  return struct.pack(DELIVERY, d.seq, d.lane, d.priority, d.due, d.expires, d.attempts, d.token, d.size, d.shared,
    #d.queue, d.queue, #d.id, d.id, #d.note, d.note, #d.reason, d.reason)
end

-- orderKeyIn spares a caller the decoding of a row. It returns false if there is no order key.
local function orderKeyIn(row)
  local orderKey = string.byte(row, MARK_AT) == 255 and string.sub(row, MARK_AT + 2, MARK_AT + 9)
  return orderKey ~= NO_ORDER_KEY and orderKey
end

-- load returns false for a delivery that is gone or damaged.
local function load(owner, keys)
  local deliveries = callInParts('HMGET', owner.deliveries, keys)
  for i = 1, #keys do deliveries[i] = deliveries[i] and decode(keys[i], deliveries[i]) end
  return deliveries
end

local function keysOf(places)
  local keys = {}
  for i = 1, #places do keys[i] = string.sub(places[i], -8) end
  return keys
end

local function cursorAt(place) return string.sub(string.rep('\0', 16) .. place, -16) end

-- dropReference counts a delivery off its message, and reports whether none is left.
local function dropReference(d)
  if d.shared == 0 then return true end
  return redis.call('HINCRBY', p.references, d.id, -1) <= 0 and redis.call('HDEL', p.references, d.id)
end

local function reindex(removed, added, old, new)
  if old == new then return end
  if old then removed[#removed + 1] = old end
  if new then appendPair(added, '0', new) end
end

-- retally is reindex for what talliesOf returns.
local function retally(removed, added, old, new)
  if not old and not new then return end
  old, new = old or NO_TALLIES, new or NO_TALLIES
  for i = 1, 3 do reindex(removed, added, old[i], new[i]) end
end

-- resize adds to each named queue's size. The running total spares stats.lua a visit to every delivery.
local function resize(changes)
  local queues, sizes = namesOf(changes), {}
  for i, size in ipairs(callInParts('HMGET', p.sizes, queues)) do
    sizes[2 * i - 1], sizes[2 * i] = queues[i], string.format('%d', (tonumber(size) or 0) + changes[queues[i]])
  end
  callInParts('HSET', p.sizes, sizes)
end

-- writeRows writes deliveries, and removes those marked gone. Removals come first: a server that is
-- out of memory lets a script go on once it has written. It hands no key over: see save in holders.lua.
local function writeRows(deliveries)
  if #deliveries == 0 then return end
  local oldPlaces, places, oldTimers, timers, oldTallies, tallies, rows, gone = {}, {}, {}, {}, {}, {}, {}, {}
  local hasRuns = redis.call('EXISTS', p.runs) == 1
  for i = 1, #deliveries do
    local d, place, timer = deliveries[i], false, false
    if d.gone then
      gone[#gone + 1] = d.key
    else
      place, timer = members(d)
      appendPair(rows, d.key, encode(d))
      if hasRuns and d.lane <= DELAYED and place ~= d.place then coverByRun(d, place) end
    end
    reindex(oldPlaces, places, d.place, place)
    reindex(oldTimers, timers, d.timer, timer)
    retally(oldTallies, tallies, d.tallies, not d.gone and talliesOf(d))
  end
  callInParts('ZREM', p.lanes, oldPlaces)
  callInParts('ZREM', p.timers, oldTimers)
  callInParts('ZREM', p.tallies, oldTallies)
  callInParts('HDEL', p.deliveries, gone)
  callInParts('HSET', p.deliveries, rows)
  callInParts('ZADD', p.lanes, places)
  callInParts('ZADD', p.timers, timers)
  callInParts('ZADD', p.tallies, tallies)

  if #gone == 0 then return end
  local ids, shrunk = {}, {}
  for i = 1, #deliveries do
    local d = deliveries[i]
    if d.gone then
      shrunk[d.queue] = (shrunk[d.queue] or 0) - d.size
      if dropReference(d) then ids[#ids + 1] = d.id end
    end
  end
  callInParts('HDEL', p.contents, ids)
  callInParts('HDEL', p.spans, ids)
  resize(shrunk)
end

-- move is for the lanes that have no due times, and leaves the delivery with no token.
local function move(d, lane) d.lane, d.due, d.token = lane, 0, NO_TOKEN end

local function deadLetter(d, reason)
  move(d, DEAD)
  d.expires, d.reason, d.died = 0, reason, now
end
