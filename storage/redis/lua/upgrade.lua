-- Takes one step from format 1, and returns the format. It goes through the lane index, and gives each message its span, tallies and run.
-- Then it goes through the elapsed timers, and gives the expired lane its places. No row changes.
-- Between the first step and the last, the first release cannot open the partition and this one does not write to it.

local first, upgrading, limit = text(), text(), number()
if format ~= first and format ~= upgrading then return { format } end
ignoreMemoryLimit()
if format == first then
  p.queues = partition(0).queues
  redis.call('UNLINK', p.queues, p.tallies, p.runs) -- a restore of format 1 may have left them
  callInParts('HSET', p.queues, redis.call('HGETALL', p.firstQueues))
  -- The format changes with the queues' key, since a script that fails later keeps these writes.
  redis.call('HSET', p.meta, 'format', upgrading)
  shutOutFirstRelease(p, lock)
end

local after, deliveries = redis.call('HGET', p.meta, 'upgraded') or '', {}
if string.sub(after, 1, 1) ~= DELIVERY_TIMER then
  local places = range(p.lanes, after, string.char(EXPIRED), limit)
  deliveries, after = loadAt(p, places), places[limit] or DELIVERY_TIMER
else
  local timers = range(p.timers, after, DELIVERY_TIMER .. binary(now + 1), limit)
  for _, d in ipairs(loadTimed(p, timers)) do
    if d.lane == EXPIRED then
      deliveries[#deliveries + 1] = d
      redis.call('ZADD', p.lanes, '0', d.place)
    end
  end
  after = timers[limit]
end
addToSpans(deliveries)
tryRuns(deliveries)
local tallies = {}
for _, d in ipairs(deliveries) do retally(nil, tallies, nil, d.tallies) end
callInParts('ZADD', p.tallies, tallies)

if after then
  redis.call('HSET', p.meta, 'upgraded', after)
  return { upgrading }
end
redis.call('HDEL', p.meta, 'upgraded')
redis.call('HSET', p.meta, 'format', FORMAT)
return { FORMAT }
