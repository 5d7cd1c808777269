-- Returns the lane, queue and time until due of each lane's head, in all queues or in those named, unless the queue is paused.

local heads = {}

-- addFirst adds the first head between two members of the index, and returns the end of its lane.
local function addFirst(from, to)
  local place = range(p.lanes, from, to, 1)[1]
  if not place then return nil end
  local lane, queue, due = struct.unpack('>BsI8', place .. string.rep('\0', 9)) -- padded, in case it is damaged
  if not loadQueue(p, queue).paused then heads[#heads + 1] = { lane, queue, lane == READY and 0 or due - now } end
  return select(2, laneOf(lane, queue))
end

local from = number() == 1 and ''
while from do from = addFirst(from, string.char(DEAD)) end
for _ = 1, number() do
  local queue = text()
  for lane = READY, IN_FLIGHT do addFirst(laneOf(lane, queue)) end
end
return heads
