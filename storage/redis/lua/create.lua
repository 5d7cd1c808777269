-- Creates the partition if it is new. Returns its format.

local replicated = number() == 1
if not version then
  format = FORMAT
  redis.call('HSET', p.meta, 'format', format, 'version', 1)
  shutOutFirstRelease(p, struct.pack(LOCK, 0, 0))
  redis.call('HINCRBY', p.broker, 'partitions', 1)
end
-- If the server takes no writes now, the first that it takes leaves this mark.
if replicated then redis.pcall('HSETNX', p.broker, 'replicated', 1) end
return { format }
