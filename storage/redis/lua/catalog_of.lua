-- Returns the version, and the name, row and subscriptions of each queue that is named or has the prefix, unless that is empty.

local queues = {}
local function add(queue)
  local row = redis.call('HGET', p.queues, queue)
  if row then queues[#queues + 1] = { queue, row, range(p.subscriptions, queue .. '\0', queue .. '\1', -1) } end
end

local prefix = text()
for _, queue in ipairs(prefix ~= '' and redis.call('HKEYS', p.queues) or {}) do
  if string.find(queue, prefix, 1, true) == 1 then add(queue) end
end
for _ = 1, number() do add(text()) end
return { tonumber(version), queues }
