-- Corrects the counts of stats.lua where the tallies are missing, as in format 1, or may be stale, as after a repair.
-- It visits a part of the in-flight lane, or then of the elapsed timers. It returns where to go on, or '' at the end,
-- and for each delivery that the lanes alone count wrongly its queue, the state that they give, and the true one.

local UNCOUNTED, IS_READY, IS_LEASED, IS_DELAYED, IS_UNSWEPT = 0, 1, 2, 3, 4
local after, limit = text(), number()
now = number() -- when the lanes were counted

local inFlight, deliveries = string.sub(after, 1, 1) ~= DELIVERY_TIMER, nil
if inFlight then
  local places = range(p.lanes, after == '' and string.char(IN_FLIGHT) or after, string.char(IN_FLIGHT + 1), limit)
  deliveries, after = loadAt(p, places), places[limit] or DELIVERY_TIMER
else
  local timers = range(p.timers, after, DELIVERY_TIMER .. binary(now + 1), limit)
  deliveries, after = loadTimed(p, timers), timers[limit] or ''
end

local wrong = {}
for _, d in ipairs(deliveries) do
  local given = d.lane == EXPIRED and UNCOUNTED or d.due <= now and IS_READY or d.lane == IN_FLIGHT and IS_LEASED or IS_DELAYED
  local state = hasExpired(d) and IS_UNSWEPT or given == IS_LEASED and not isLeased(d, now) and IS_DELAYED or given
  if state ~= given and inFlight == (d.lane == IN_FLIGHT) then wrong[#wrong + 1] = { d.queue, given, state } end
end
return { after, wrong }
