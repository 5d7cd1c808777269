-- Reads messages by their deliveries' keys, up to a number of bytes. Returns the time, how many keys it got through, how many
-- rows were unreadable, and each delivery that is still there, with the content if it is its message's first.

local bytes, last, keys = number(), text(), {} -- last is the ID of a message whose content the caller has
for i = 1, number() do keys[i] = text() end
local rows, page, damaged = callInParts('HMGET', p.deliveries, keys), {}, 0
for i = 1, #keys do
  local d, content = rows[i] and (decode(keys[i], rows[i]) or salvage(p, keys[i], rows[i])), nil
  if d then
    if d.lane > BLOCKED or (d.due ~= 0) ~= (d.lane == DELAYED or d.lane == IN_FLIGHT) then move(d, READY) end -- it is damaged
    if d.id ~= last then
      if bytes <= 0 then return { now, i - 1, damaged, page } end
      last, bytes, content = d.id, bytes - d.size, redis.call('HGET', p.contents, d.id) or ''
    end
    page[#page + 1] = { exported(d), content }
  elseif rows[i] then
    damaged = damaged + 1
  end
end
return { now, #keys, damaged, page }
