-- Returns the time, the lock, whether the partition stores more than the store's own records, and whether a given record is live.

local own, pastOwn, presence = text(), text(), loadRecord(p, text())
local ownRecords = redis.call('ZLEXCOUNT', p.recordIndex, '[c' .. own, '(c' .. pastOwn)
return { now, lock, redis.call('HLEN', p.contents) > ownRecords and 1 or 0, presence and presence.live and not presence.damaged and 1 or 0 }
