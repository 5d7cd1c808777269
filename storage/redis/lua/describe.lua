-- Returns the time, the lock, whether the partition stores more than the store's own records, whether a given record is live,
-- and whether there is any queue and any subscription.

local own, pastOwn, presence = text(), text(), loadRecord(p, text())
local ownRecords = redis.call('ZLEXCOUNT', p.recordIndex, '[c' .. own, '(c' .. pastOwn)
return { now, lock, redis.call('HLEN', p.contents) > ownRecords and 1 or 0, presence and presence.live and not presence.damaged and 1 or 0,
  redis.call('EXISTS', p.queues), redis.call('EXISTS', p.subscriptions) }
