-- Runs let a reader pass over the expired deliveries of a long lane without visiting them. A band is a delayed lane, or one
-- priority of a ready lane. A run is the part of a band from the run before it through a last place, and has a time by which all
-- of its deliveries expire. The holder of an order key counts as never expiring, since a claim must meet it to hand its key over.

local NEVER = 2 ^ 53
local ROW_EXPIRY_AT = 19

-- bandOf returns the bounds of a place's band. The first byte of a due time is always zero.
local function bandOf(place)
  local from = string.sub(place, 1, -16)
  return from, from .. '\255'
end

local function lastPlaceOf(run) return string.sub(run, 1, -9) end
local function endOf(run) return (struct.unpack('>I8', run, #run - 7)) end

local function expiryOf(row)
  local expires = row and #row >= ROW_EXPIRY_AT + 7 and struct.unpack('>I8', row, ROW_EXPIRY_AT) or 0
  return expires == 0 and NEVER or math.min(expires, NEVER)
end

local function runsFrom(place, limit) return range(p.runs, place, select(2, bandOf(place)), limit) end

-- coverByRun is for a delivery that has come to a place in a band.
local function coverByRun(d, place)
  local run, expires = runsFrom(place, 1)[1], (d.orderKey or d.expires == 0) and NEVER or d.expires
  if run and endOf(run) < expires then
    redis.call('ZREM', p.runs, run)
    redis.call('ZADD', p.runs, '0', lastPlaceOf(run) .. binary(expires))
  end
end

-- A script passes over so many pages of runs, which are twenty million deliveries.
local RUNS_OF_A_PAGE, pagesOfRunsLeft = 100, 200

-- pastExpired moves the beginning of a range of one of those lanes past the runs there that have ended.
local function pastExpired(from, to)
  if format ~= FORMAT or redis.call('EXISTS', p.runs) == 0 then return from end
  while pagesOfRunsLeft > 0 do
    -- The sweep cannot find a damaged delivery, so one that it has left at the head must be met.
    local head, passed = range(p.lanes, from, to, 1)[1], nil
    if not head or expiryOf(redis.call('HGET', p.deliveries, string.sub(head, -8))) > now then break end
    for _, run in ipairs(runsFrom(head, RUNS_OF_A_PAGE)) do
      if endOf(run) > now then break end
      passed = run
    end
    if not passed then break end
    from, pagesOfRunsLeft = lastPlaceOf(passed), pagesOfRunsLeft - 1
  end
  return from
end
