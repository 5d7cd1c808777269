-- Reads the views of the first claims. Returns 1, the time, and the views.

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

-- The views end with the one that uses up the rows, which also bounds the script that writes their plans.
local ROWS_OF_A_VIEW = 4
local reply, dueLimit, rowsLeft = { 1, now }, number(), number()
for _ = 1, number() do
  local queue, scan = text(), number()
  local row = redis.call('HGET', p.queues, queue)
  local q, ready, due, inFlight = decodeQueue(row), {}, {}, {}
  if row then
    local readyFrom, readyTo = laneOf(READY, queue)
    local delayedFrom = laneOf(DELAYED, queue)
    local delayedTo = delayedFrom .. binary(now + 1)
    local inFlightFrom, inFlightTo = laneOf(IN_FLIGHT, queue)
    -- An expired delivery that would stop the queue, as a dead letter, must be met.
    if not (q.strict and q.holdOnDead and q.deadLetterExpired) then
      readyFrom, delayedFrom = pastExpired(readyFrom, readyTo), pastExpired(delayedFrom, delayedTo)
    end
    addRows(ready, range(p.lanes, readyFrom, readyTo, scan))
    addRows(due, range(p.lanes, delayedFrom, delayedTo, dueLimit))
    addRows(due, range(p.lanes, inFlightFrom, inFlightFrom .. binary(now + 1), dueLimit))
    if q.strict then
      addRows(inFlight, redis.call('ZREVRANGEBYLEX', p.lanes, '(' .. inFlightTo, '(' .. inFlightFrom, 'LIMIT', 0, dueLimit))
    end
  end
  reply[#reply + 1] = { row or '', ready, due, inFlight, stoppedByDead(queue, q) and 1 or 0, holdersOf(queue, ready, due) }
  rowsLeft = rowsLeft - ROWS_OF_A_VIEW - (#ready + #due + #inFlight) / 2
  if rowsLeft <= 0 then break end
end
return reply
