-- Makes the runs of runs.lua. A queue gets them only while it is long, and expiring deliveries are stored in it.

local RUN_LENGTH = 1000
-- One such delivery in so many tries to make a run. That is twice as often as needed, and prime, since keys come in strides.
local RUN_TRIES = 499

local function triesRun(d, key) return d.expires ~= 0 and d.lane <= DELAYED and key % RUN_TRIES == 0 end

local function latestExpiry(queue, places)
  local keys, latest, names, keyed = keysOf(places), 0, {}, {}
  for i, row in ipairs(callInParts('HMGET', p.deliveries, keys)) do
    latest = math.max(latest, expiryOf(row))
    local orderKey = row and orderKeyIn(row)
    if orderKey then names[#names + 1], keyed[keys[i]] = nameOfKey(queue, orderKey), true end
  end
  for _, holder in ipairs(loadHolders(p, names)) do
    if keyed[keyOfHolder(holder)] then return NEVER end
  end
  return latest
end

-- tryRun makes the next run of a place's band, if that has enough deliveries, and removes the runs before its head.
local function tryRun(place)
  local first, to = bandOf(place)
  local from = redis.call('ZREVRANGEBYLEX', p.runs, '(' .. to, '(' .. first, 'LIMIT', 0, 1)[1] or first
  if redis.call('ZLEXCOUNT', p.lanes, '(' .. from, '(' .. to) < RUN_LENGTH then return end
  local places = range(p.lanes, from, to, RUN_LENGTH)
  redis.call('ZREMRANGEBYLEX', p.runs, '(' .. first, '(' .. range(p.lanes, first, to, 1)[1])
  redis.call('ZADD', p.runs, '0', places[RUN_LENGTH] .. binary(latestExpiry(string.sub(first, 2, -3), places)))
end

local function tryRuns(deliveries)
  for _, d in ipairs(deliveries) do
    if triesRun(d, (struct.unpack('>I8', d.key))) then tryRun((members(d))) end
  end
end
