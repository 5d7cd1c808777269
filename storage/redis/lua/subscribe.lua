-- Adds a subscription or replaces its selector, or removes one subscription or all.

local subscribe, queue, pattern, selector, nextVersion = number() == 1, text(), text(), text(), text()
local name = queue .. '\0' .. pattern
local changes
if subscribe then
  local member = selector == '' and name or name .. '\0' .. selector
  ensureQueues({ queue })
  changes = redis.call('ZADD', p.subscriptions, '0', member)
  changes = changes + redis.call('ZREMRANGEBYLEX', p.subscriptions, '[' .. name, '(' .. member)
  changes = changes + redis.call('ZREMRANGEBYLEX', p.subscriptions, '(' .. member, '(' .. name .. '\1')
elseif pattern ~= '' then
  changes = redis.call('ZREMRANGEBYLEX', p.subscriptions, '[' .. name, '(' .. name .. '\1')
else
  changes = redis.call('ZREMRANGEBYLEX', p.subscriptions, '(' .. queue .. '\0', '(' .. queue .. '\1')
end
if changes > 0 then redis.call('HSET', p.meta, 'version', nextVersion) end
return {}
