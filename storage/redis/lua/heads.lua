-- Hops from each lane that has deliveries to the next, and returns its lane, queue and time until due, unless the queue is paused.

local heads, from = {}, ''
while true do
  local place = range(p.lanes, from, string.char(DEAD), 1)[1]
  if not place then return heads end
  local lane, queue, due = struct.unpack('>BsI8', place .. string.rep('\0', 9)) -- padded, in case it is damaged
  if not loadQueue(p, queue).paused then heads[#heads + 1] = { lane, queue, lane == READY and 0 or due - now } end
  from = select(2, laneOf(lane, queue))
end
