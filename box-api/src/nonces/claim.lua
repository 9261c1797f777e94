-- Checks that Redis has lost no nonce, then claims one if asked to. Runs atomically.
--
-- KEYS[1] holds the books, as JSON. Each generation is a hash beside it, with a field for each
-- nonce and a counter for each signer. Returns {verdict, epoch, claims, latest, floor}.
local call = cjson.decode(ARGV[1])
local now, seen = call.now, call.seen
local server = string.match(redis.call('INFO', 'server'), 'run_id:(%x+)')

local stored = redis.call('GET', KEYS[1])
local books = stored and cjson.decode(stored)
  or {epoch = call.new_epoch, server = server, claims = 0, latest = 0, floor = 0, generations = {}}
local changed = not stored

local function key_of(generation)
  return string.format('%s:%d', KEYS[1], generation.start)
end

-- The caller knew other books: Redis was emptied, or a peer has found a loss.
local lost = seen.epoch ~= '' and seen.epoch ~= books.epoch
-- These books have gone back in time, or moved to a server that may lack their last writes.
local damaged = (seen.epoch == books.epoch and seen.claims > books.claims)
  or (server ~= books.server and server ~= call.durable_server)

local kept = {}
for _, generation in ipairs(books.generations) do
  if generation.start + call.lifetime <= now then
    redis.call('UNLINK', key_of(generation))
    books.floor, changed = math.max(books.floor, generation.latest), true
  elseif redis.call('HLEN', key_of(generation)) < generation.size then
    damaged = true -- Evicted or deleted.
  else
    table.insert(kept, generation)
  end
end
changed = changed or lost or damaged or server ~= books.server
books.generations, books.server = kept, server
if damaged then
  books.epoch = call.new_epoch
end
if lost or damaged then
  -- A replica whose clock is ahead may have served a later timestamp than this one would.
  books.floor = math.max(books.floor, now + call.window, books.latest, seen.latest)
end

local function claim(nonce, signer, timestamp)
  local total, held = 0, 0
  for _, generation in ipairs(kept) do
    local found = redis.call('HMGET', key_of(generation), nonce, signer)
    if found[1] then return 'replayed' end
    total, held = total + generation.size, held + (found[2] or 0)
  end
  if timestamp <= books.floor then return 'below_floor' end
  if total + held >= call.capacity then return 'full' end

  local newest = kept[#kept]
  local is_new = not newest or newest.start + call.span <= now
  if is_new then
    newest = {start = now, latest = 0}
    table.insert(kept, newest)
  end
  local key = key_of(newest)
  redis.call('HSET', key, nonce, '')
  redis.call('HINCRBY', key, signer, 1)
  if is_new then
    -- Only for when no replica is left to drop it.
    redis.call('EXPIRE', key, call.lifetime + call.span)
  end
  newest.size, newest.latest = redis.call('HLEN', key), math.max(newest.latest, timestamp)
  books.claims, books.latest, changed = books.claims + 1, math.max(books.latest, timestamp), true
  return 'claimed'
end

local verdict = ARGV[2] and claim(ARGV[2], ARGV[3], tonumber(ARGV[4])) or 'checked'
if changed then
  redis.call('SET', KEYS[1], cjson.encode(books))
end
return {verdict, books.epoch, books.claims, books.latest, books.floor}
