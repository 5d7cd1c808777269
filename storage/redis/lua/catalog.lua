-- Returns the version, the names and rows of one queue or of all, and their subscriptions.

local queue = text()
if queue == '' then
  return { tonumber(version), redis.call('HGETALL', p.queues), redis.call('ZRANGE', p.subscriptions, 0, -1) }
end
local row = redis.call('HGET', p.queues, queue)
return { tonumber(version), row and { queue, row } or {}, range(p.subscriptions, queue .. '\0', queue .. '\1', -1) }
