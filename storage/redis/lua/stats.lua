-- Counts the first of some queues, by ranges of the lanes and the tallies. Returns the time, whether the tallies could be used
-- (see recount.lua), and a list for each queue reached. That is empty if the queue has gone. Otherwise it has the counts (ready,
-- leased, delayed, dead, unswept, expired), the size, whether it is paused, the envelope of the oldest message,
-- and whether the search for that was cut short.

-- The search for a queue's oldest message reads so many deliveries in flight, and passes so many that have expired.
local MAX_LOOKS = 1000
-- The work of a step is counted in deliveries read.
local WORK_OF_A_QUEUE, BYTES_OF_A_DELIVERY = 4, 4096

local workLeft = number()
local tallied = format == FORMAT and redis.call('HEXISTS', p.meta, 'strays') == 0
local future = binary(now + 1)

local function count(index, from, to) return redis.call('ZLEXCOUNT', index, '(' .. from, '(' .. to) end

-- countLane returns how many deliveries a lane has, and how many of them are not yet due.
local function countLane(lane, queue)
  local from, to = laneOf(lane, queue)
  local all = count(p.lanes, from, to)
  return all, all > 0 and (lane == DELAYED or lane == IN_FLIGHT) and count(p.lanes, from .. future, to) or 0
end

-- tallyOf returns the bounds of a queue's tallies of one kind, with the present between them.
local function tallyOf(kind, queue)
  local from = queue .. '\0' .. kind
  return from, from .. future, from .. '\255'
end

-- oldestOf returns the unexpired delivery with the lowest sequence among those that it looks at, and whether there are others.
local function oldestOf(queue, ready, due, inFlight, hasTallies)
  local oldest, looksLeft = nil, MAX_LOOKS
  local function consider(d)
    if not d or hasExpired(d) or d.lane == DELAYED and d.due > now then return false end
    if not oldest or d.seq < oldest.seq then oldest = d end
    return true
  end

  -- considerFirst goes through a part of an index as far as its first unexpired delivery. It returns where it stopped, or nil at the end.
  local function considerFirst(index, from, to)
    local limit = 1
    repeat
      local found = range(index, from, to, limit)
      workLeft = workLeft - #found
      for _, d in ipairs(index == p.lanes and loadAt(p, found) or load(p, keysOf(found))) do
        if consider(d) then return d.place end
      end
      looksLeft = looksLeft - #found
      from, limit = found[limit], math.min(2 * limit, looksLeft)
    until not from or limit <= 0
    return from
  end

  if ready > 0 then
    -- Each priority is in the order of sequence.
    local from, to = laneOf(READY, queue)
    local rank = 0
    while rank <= 9 do
      local place = considerFirst(p.lanes, from .. string.char(rank), to)
      rank = (place and string.byte(place, #from + 1) or 9) + 1
    end
  end
  if due > 0 then
    local from = laneOf(DELAYED, queue)
    considerFirst(p.lanes, from, from .. future)
  end
  if inFlight > 0 then
    local from, to = laneOf(IN_FLIGHT, queue)
    for _, d in ipairs((loadAt(p, range(p.lanes, from, to, MAX_LOOKS)))) do consider(d) end
    workLeft = workLeft - math.min(inFlight, MAX_LOOKS)
  end
  if hasTallies and inFlight > MAX_LOOKS then
    local from, _, to = tallyOf(SEQUENCE_OF_RETRY, queue)
    considerFirst(p.tallies, from, to)
  end
  if hasTallies and looksLeft <= 0 then
    -- Of messages with one lifetime, the next to expire is the oldest.
    considerFirst(p.tallies, select(2, tallyOf(EXPIRY, queue)))
  end
  return oldest, looksLeft <= 0 or inFlight > MAX_LOOKS
end

-- A hash gives only whole values, so a message that heads many queues is read once.
local envelopes = {}
local function envelopeOf(id)
  if not envelopes[id] then
    local content = redis.call('HGET', p.contents, id) or ''
    local read, envelope = pcall(struct.unpack, '>I4c0', content, 17)
    envelopes[id], workLeft = read and envelope or '', workLeft - #content / BYTES_OF_A_DELIVERY
  end
  return envelopes[id]
end

local function countQueue(queue, q)
  local ready, delayedLane, delayed = countLane(READY, queue), countLane(DELAYED, queue)
  local inFlight, leased = countLane(IN_FLIGHT, queue)
  local all, due, unswept = ready + delayedLane + inFlight + countLane(BLOCKED, queue), delayedLane - delayed, 0
  local hasTallies = tallied and range(p.tallies, queue .. '\0', queue .. '\1', 1)[1]
  if hasTallies then
    local function past(kind)
      local from, present = tallyOf(kind, queue)
      return count(p.tallies, from, present)
    end
    local function coming(kind) return count(p.tallies, select(2, tallyOf(kind, queue))) end
    -- A doomed delivery keeps its state until it expires, and not until it is due.
    local retrying = coming(DUE_OF_RETRY)
    leased = leased - retrying - coming(DUE_OF_DOOMED_IN_FLIGHT) + coming(EXPIRY_OF_DOOMED_LEASE)
    delayed = delayed + retrying - coming(DUE_OF_DOOMED_DELAYED) + coming(EXPIRY_OF_DOOMED_WAIT)
    unswept = past(EXPIRY) + past(EXPIRY_OF_DOOMED_WAIT) + past(EXPIRY_OF_DOOMED_LEASE)
    all = all + countLane(EXPIRED, queue)
  end
  local oldest, cutShort
  if all > unswept then oldest, cutShort = oldestOf(queue, ready, due, inFlight, hasTallies) end
  return { all - leased - delayed - unswept, leased, delayed, (countLane(DEAD, queue)), unswept, q.expired,
    tonumber(redis.call('HGET', p.sizes, queue) or 0), q.paused and 1 or 0, oldest and envelopeOf(oldest.id) or '', cutShort and 1 or 0 }
end

local counted = {}
for i = 1, number() do
  local queue = text()
  local row = redis.call('HGET', p.queues, queue)
  counted[i], workLeft = row and countQueue(queue, decodeQueue(row)) or {}, workLeft - WORK_OF_A_QUEUE
  if workLeft <= 0 then break end
end
return { now, tallied and 1 or 0, counted }
