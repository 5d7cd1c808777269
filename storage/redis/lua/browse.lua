-- Returns the time, whether there is more, the cursor, and each unexpired delivery of a page with its content.

local lane = number()
local from, to = laneOf(lane, text())
local cursor, count, bytes = text(), number(), number()
local places = range(p.lanes, lane <= DELAYED and pastExpired(from .. cursor, to) or from .. cursor, to, count)
local page = {}
for _, d in ipairs((loadAt(p, places))) do
  if bytes <= 0 then return { now, 1, cursor, page } end
  cursor = cursorAt(d.place)
  if not hasExpired(d) then
    page[#page + 1] = { d.key .. encode(d), redis.call('HGET', p.contents, d.id) or '', cursor }
    bytes = bytes - d.size
  end
end
return { now, #places == count and 1 or 0, #places > 0 and cursorAt(places[#places]) or cursor, page }
