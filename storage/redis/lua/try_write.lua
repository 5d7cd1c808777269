-- Changes nothing. A server that is out of memory refuses this, and after_write.lua then sets a field and removes it.

redis.call('ZADD', p.lanes, 'XX', 0, '')
redis.call('ZREM', p.lanes, '')
mark = '1' -- so that none is left
return {}
