-- Stores a chunk with its times as they are. Returns how many messages and records were there already.

local present, numbers, contents, references, deliveries, grown = 0, 0, {}, {}, {}, {}
for _ = 1, number() do
  local id, content, size, count = text(), text(), number(), number()
  local stored = redis.call('HGET', p.contents, id)
  if stored and string.sub(stored, 1, 16) ~= string.sub(content, 1, 16) then return refuse('ID_TAKEN', id) end
  -- Until the counter has been raised, sequences and keys count from zero.
  local seq = numbers + 1
  for i = 1, count do
    local d = { queue = text(), note = text(), reason = text(), place = false, timer = false }
    d.lane, d.priority, d.due, d.expires, d.attempts, d.died, d.orderKey = struct.unpack('>I8I8I8I8I8I8c8', text())
    d.died, d.orderKey, d.holds = d.died ~= 0 and d.died, d.orderKey ~= NO_ORDER_KEY and d.orderKey, number() == 1
    if d.lane == BLOCKED then d.lane = READY end
    d.id, d.seq, d.key, d.size, d.token, d.shared = id, seq, seq + i, size, NO_TOKEN, count > 1 and 1 or 0
    if not stored then deliveries[#deliveries + 1], grown[d.queue] = d, (grown[d.queue] or 0) + size end
  end
  if stored then
    present = present + 1
  else
    numbers = seq + count
    appendPair(contents, id, content)
    if count > 1 then appendPair(references, id, count) end
  end
end

-- As the first write, this is what a server that is out of memory refuses.
local origin = reserve(numbers)
for _, d in ipairs(deliveries) do d.seq, d.key = origin + d.seq, binary(origin + d.key) end
ensureQueues(namesOf(grown))
writeRows(deliveries)
addToSpans(deliveries)
for _, d in ipairs(deliveries) do
  if d.holds and d.orderKey and d.lane ~= DELAYED and d.lane ~= EXPIRED and not hasStarted(holderOf(d)) then
    saveHolders({ nameOfKey(d.queue, d.orderKey), d.key .. STARTED })
  end
end
tryRuns(deliveries)
callInParts('HSET', p.contents, contents)
callInParts('HSET', p.references, references)
resize(grown)

for _ = 1, number() do remember(text(), text()) end

local function nextNumber() return reserve(1) + 1 end
for _ = 1, number() do
  local r, content = { name = text(), topic = text(), expires = number(), version = text() }, text()
  local old = loadRecord(p, r.name)
  if keptSequence(old) then
    present = present + 1
  else
    if old then removeRecord(old) end
    r.seq = nextNumber()
    saveRecord(r, content)
  end
end
for _ = 1, number() do writeRecord(nextNumber) end -- the import's progress
return { present }
