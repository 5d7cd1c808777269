-- Returns the lane, queue and time until due of each lane's head in the queues named, unless the queue is paused.

local heads = {}
for _ = 1, number() do
  local queue = text()
  for lane = READY, IN_FLIGHT do
    local from, to = laneOf(lane, queue)
    local place = range(p.lanes, from, to, 1)[1]
    if place and not loadQueue(p, queue).paused then
      local _, _, due = struct.unpack('>BsI8', place .. string.rep('\0', 9)) -- padded, in case it is damaged
      heads[#heads + 1] = { lane, queue, lane == READY and 0 or due - now }
    end
  end
end
return heads
