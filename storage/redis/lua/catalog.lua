-- Reads a part of the catalog. Returns the server's replication ID and the version; the next cursor of a scan of the queues,
-- or '' at its end; the names and rows of the queues met or named; some subscriptions from the ranges given; how many of
-- those it has finished; and where the next goes on, unless that is its beginning.

local cursor, pattern, limit, rows = text(), text(), number(), {}
if cursor ~= '' then
  cursor, rows = unpack(redis.call('HSCAN', p.queues, cursor, 'MATCH', pattern, 'COUNT', limit))
  if cursor == '0' then cursor = '' end
end
for _ = 1, number() do
  local name = text()
  local row = redis.call('HGET', p.queues, name)
  if row then appendPair(rows, name, row) end
end

local subscriptions, finished, rest = {}, 0, ''
for _ = 1, number() do
  local from, to = text(), text()
  for _, member in ipairs(redis.call('ZRANGEBYLEX', p.subscriptions, '[' .. from, '(' .. to, 'LIMIT', 0, limit - #subscriptions)) do
    subscriptions[#subscriptions + 1] = member
  end
  if #subscriptions == limit then
    rest = string.match(subscriptions[limit], '^%Z*%z?%Z*') .. '\1' -- past any selector of it
    break
  end
  finished = finished + 1
end
return { replicationID, tonumber(version), cursor, rows, subscriptions, finished, rest }
