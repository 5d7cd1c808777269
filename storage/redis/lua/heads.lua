-- Finds the heads of some named queues' lanes, or else hops from each lane that has deliveries to the next, a given number of
-- times. Returns where to hop on, or '' at the end, and each head's lane, queue and time until due, unless the queue is paused.

local from, hops, heads = text(), number(), {}

-- addFirst adds the first head between two members of the index, and returns the end of its lane.
local function addFirst(first, last)
  local place = range(p.lanes, first, last, 1)[1]
  if not place then return nil end
  local lane, queue, due = struct.unpack('>BsI8', place .. string.rep('\0', 9)) -- padded, in case it is damaged
  if not loadQueue(p, queue).paused then heads[#heads + 1] = { lane, queue, lane == READY and 0 or due - now } end
  return select(2, laneOf(lane, queue))
end

for _ = 1, hops do
  from = addFirst(from, string.char(DEAD))
  if not from then break end
end
for _ = 1, number() do
  local queue = text()
  for lane = READY, IN_FLIGHT do addFirst(laneOf(lane, queue)) end
end
return { from or '', heads }
