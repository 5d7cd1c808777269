-- Returns the version, the names and rows of the queues that have a prefix or are named, and their subscriptions.

local byPrefix, prefix = number() == 1, text()
if byPrefix and prefix == '' then
  return { tonumber(version), redis.call('HGETALL', p.queues), redis.call('ZRANGE', p.subscriptions, 0, -1) }
end

local queues, subscriptions = {}, {}
local function add(queue)
  local row = redis.call('HGET', p.queues, queue)
  if not row then return end
  appendPair(queues, queue, row)
  for _, member in ipairs(range(p.subscriptions, queue .. '\0', queue .. '\1', -1)) do subscriptions[#subscriptions + 1] = member end
end
for _, queue in ipairs(byPrefix and redis.call('HKEYS', p.queues) or {}) do
  if string.find(queue, prefix, 1, true) == 1 then add(queue) end
end
for _ = 1, number() do add(text()) end
return { tonumber(version), queues, subscriptions }
