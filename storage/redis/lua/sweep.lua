-- Removes a part of what has expired. Returns whether there is more, and the
-- numbers of deliveries removed, deliveries dead-lettered and records removed.

local limit, reason = number(), text()

local function elapsed(kind) return range(p.timers, kind, kind .. binary(now + 1), limit) end
local function nameOf(timer) return string.sub(timer, 10) end

local deliveryTimers = elapsed(DELIVERY_TIMER)
local deliveries, queues, deadLettered = loadTimed(p, deliveryTimers), {}, 0
for _, d in ipairs(deliveries) do
  local q = queues[d.queue] or loadQueue(p, d.queue)
  queues[d.queue] = q
  if q.deadLetterExpired then
    deadLetter(d, reason)
    deadLettered = deadLettered + 1
  else
    d.gone, q.expired = true, q.expired + 1
  end
end
save(deliveries)
for name, q in pairs(queues) do saveQueue(name, q) end

local recordTimers, idTimers, records = elapsed(RECORD_TIMER), elapsed(REMEMBERED_TIMER), 0
for _, timer in ipairs(recordTimers) do
  local r = loadRecord(p, nameOf(timer))
  if r and (r.damaged or not r.live) then
    removeRecord(r)
    records = records + 1
  end
end
for _, timer in ipairs(idTimers) do
  if not rememberedDigest(nameOf(timer)) then forget(p, nameOf(timer)) end
end
-- The timers of damaged rows are still there.
for _, timers in ipairs({ deliveryTimers, recordTimers, idTimers }) do callInParts('ZREM', p.timers, timers) end
local hasLeftovers = removeLeftovers()

-- checkHolders goes on through all the holders after a repair, and returns how many it looked at.
local function checkHolders()
  local checked = redis.call('HGET', p.meta, 'checked')
  if not checked then return 0 end
  local names = range(p.holderIndex, checked, '\255', limit)
  redis.call('HDEL', p.meta, 'checked')
  if names[limit] then redis.call('HSET', p.meta, 'checked', names[limit]) end
  freeKeys(names)
  return #names
end

local more = math.max(#deliveryTimers, #recordTimers, #idTimers, checkHolders()) == limit or hasLeftovers
return { more and 1 or 0, #deliveries - deadLettered, deadLettered, records }
