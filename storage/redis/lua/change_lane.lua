-- Purges, replays or recalls a part of a lane. Returns whether there is more, the cursor, how many had not expired, and the key bound.

local actions = {
  purge = function(d) d.gone = true end,
  replay = function(d)
    move(d, READY)
    d.attempts, d.reason, d.died = 0, '', nil
  end,
  recall = function(d)
    d.lane, d.due = READY, 0
    if d.token ~= NO_TOKEN then d.token = string.byte(d.token) < 128 and binary(1) or string.rep('\255', 8) end -- 1 or -1
  end,
}

local action = actions[text()]
local lane, pending, queue, id, cursor, below, limit = number(), number() == 1, text(), text(), text(), keyBound(number()), number()
local diedBy = number()

-- A step that can go on from its cursor reads at most so many pages.
local PAGE, MAX_PAGES = 1000, 10

local function keyAt(place)
  if #place < 8 then place = cursorAt(place) end -- it is damaged
  return (struct.unpack('>I8', place, #place - 7))
end

-- pastNewer returns where to go on after a place that is too new. Within one priority, all that follow are newer still.
local function pastNewer(lane, place)
  if lane == READY then return string.sub(place, 1, #queue + 3) .. '\255' end
  return lane == BLOCKED and string.sub(place, 1, #queue + 10) .. '\255' or place
end

local found, stoppedAt = {}, nil
-- find adds to found the places of a lane, after a cursor, whose keys it wants.
local function find(lane, after, wants)
  local from, to = laneOf(lane, queue)
  from = from .. after
  for page = 1, math.huge do
    local places = range(p.lanes, from, to, PAGE)
    for _, place in ipairs(places) do
      if #found < limit and wants(keyAt(place)) then found[#found + 1] = place end
    end
    if #found == limit or #places < PAGE then return end
    from = places[PAGE]
    if page == MAX_PAGES and id == '' and not pending then
      stoppedAt = from
      return
    end
    if keyAt(from) >= below and #from == #queue + 18 then from = pastNewer(lane, from) end
  end
end

local function isOlder(key) return key < below end

-- findDead goes by the index of IDs. Only a delivery whose row is damaged has to be sought in its lane.
local function findDead()
  local key = table.remove(keysOf(range(p.timers, deadByID(queue, id), deadByID(queue, id) .. '\255', limit)))
  local d = key and load(p, { key })[1]
  if d and d.lane == DEAD and d.queue == queue and isIndexed(p, d) then
    found = { d.place }
    return
  end
  local sought = key and struct.unpack('>I8', key) or string.sub(id, 1, #NAMELESS) == NAMELESS and tonumber(string.sub(id, #NAMELESS + 1))
  if sought then find(DEAD, '', function(other) return other == sought end) end
end

if id ~= '' then
  findDead()
elseif pending then
  for _, lane in ipairs({ READY, DELAYED, IN_FLIGHT, BLOCKED }) do find(lane, '', isOlder) end
else
  find(lane, cursor, isOlder)
end

local deliveries, vacant = loadAt(p, found)
local live, chosen = 0, {}
for _, d in ipairs(deliveries) do
  if (id == '' or d.id == id or d.nameless) and (diedBy == 0 or (d.died or 0) <= diedBy) then
    chosen[#chosen + 1], live = d, live + (hasExpired(d) and 0 or 1)
    action(d)
  end
end
saveRepaired(chosen, vacant)
removeLeftovers()
local last = stoppedAt or found[#found]
return { id == '' and (stoppedAt or #found == limit) and 1 or 0, last and cursorAt(last) or cursor, live, below }
