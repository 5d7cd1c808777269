-- Removes those of some queues that are unused and have the policy given. Returns how many.

local function isUnused(name)
  for lane = READY, BLOCKED do
    if not isEmpty(lane, name) then return false end
  end
  return not range(p.subscriptions, name .. '\0', name .. '\1', 1)[1]
end

local removed = 0
for _ = 1, number() do
  local name, policy = text(), text()
  local q = loadQueue(p, name)
  if q.policy == policy and not q.paused and isUnused(name) then
    removed = removed + redis.call('HDEL', p.queues, name)
    redis.call('HDEL', p.sizes, name)
    for lane = READY, DELAYED do
      local from, to = laneOf(lane, name)
      redis.call('ZREMRANGEBYLEX', p.runs, '(' .. from, '(' .. to)
    end
    freeKeys(namesIn(name, '', 1000)) -- only damage leaves a holder behind
  end
end
return { removed }
