-- The steps of a call. A full Redis refuses a script only at its first write, and only if that
-- adds something: so each step that must be refused then starts with such a write.

-- Each store has a copy of who is suspended, as Begin can test no key of another slot.
function steps.copy_suspended()
  if call.edition > (tonumber(redis.call('HGET', meta, 'edition')) or 0) then
    redis.call('DEL', key.suspended)
    for _, name in ipairs(call.suspended) do redis.call('SADD', key.suspended, name) end
    redis.call('HSET', meta, 'edition', whole(call.edition))
  end
  return 0
end

function steps.suspensions()
  return {tonumber(redis.call('HGET', meta, 'edition')) or 0, redis.call('SMEMBERS', key.suspended)}
end

function steps.suspend()
  record(call.writes[1], true)
  redis.call(call.suspended and 'SADD' or 'SREM', key.suspended, call.principal)
  local edition = tonumber(redis.call('HGET', meta, 'edition')) or 0
  redis.call('HSET', meta, 'edition', whole(math.max(edition + 1, now)))
  return steps.suspensions()
end

function steps.status()
  redis.call('HSETNX', meta, 'secret', call.secret)
  if call.hold > hold then redis.call('HSET', meta, 'hold', whole(call.hold)) end
  if call.beat then redis.call('HSET', meta, 'beat', whole(now)) end  -- for replicas to confirm
  steps.copy_suspended()
  advance()
  local doubts, orphans, locks = 0, 0, {}
  for _, id in ipairs(redis.call('HKEYS', key.intents)) do
    local lock_id = lock_of(id)
    local lock = locks[lock_id] or get(lock_id)
    locks[lock_id] = lock
    if not lock and paused == 0 then
      orphans = orphans + 1
    elseif not lock or in_doubt(lock) then
      doubts = doubts + 1
    end
  end
  return {redis.call('HGET', meta, 'secret'), doubts, orphans, paused}
end

-- Those that have lost their lock; and, if asked for, those whose writes may still land.
local function open_intents()
  local orphans, in_flight = {}, {}
  for _, id in ipairs(redis.call('HKEYS', key.intents)) do
    if paused == 0 and redis.call('HEXISTS', key.locks, lock_of(id)) == 0 then
      orphans[#orphans + 1] = redis.call('HGET', key.intents, id)
    elseif call.in_flight then
      in_flight[#in_flight + 1] = redis.call('HGET', key.intents, id)
    end
  end
  return {orphans, in_flight}
end

-- For a store that perhaps no replica serves, and whose locks nobody else ends.
function steps.intents()
  advance()
  return open_intents()
end

function steps.view()
  local found, notes = {}, {}
  for index, slot in ipairs(call.slots) do
    found[index] = redis.call('HGET', key.records, slot)
    notes[index] = call.reader ~= nil and redis.call('HGET', key.notes, slot .. ' ' .. call.reader)
  end
  local tick = redis.call('HGET', meta, 'tick') or '0'
  local bound = key.bound and redis.call('GET', key.bound) or false
  return {generation, tick, found, notes, open_intents(), bound}
end

local function fence(write)
  if redis.call('HEXISTS', key.intents, write.id) == 1 then return 'BEGUN' end  -- sent twice
  if write.principal and redis.call('SISMEMBER', key.suspended, write.principal) == 1 then
    return 'SUSPENDED'
  end
  if write.bound and redis.call('EXISTS', prefix .. write.bound) == 1 then return 'BOUND' end
end

function steps.begin()
  local lock, fences, added = get(call.id), {}, 0
  local lost = (not (lock and lock.granted) or lock.released) and 'LOST'
  for index, write in ipairs(call.writes) do
    fences[index] = lost or fence(write)
    if not fences[index] then
      redis.call('HSET', key.intents, write.id, ARGV[write.at])
      redis.call('HSET', key.under, write.id, call.id)
      if #write.versions > 0 then
        redis.call('HSET', key.needs, write.id, cjson.encode(write.versions))
      end
      keep_versions(write)
      bind(write)
      fences[index], added = 'BEGUN', added + 1
    end
  end
  if added > 0 then
    lock.open, lock.held = (lock.open or 0) + added, math.max(lock.held, now + call.write_ms)
    put(call.id, lock)
  end
  return {fences, epoch, now}
end

local function remove_intent(id)
  redis.call('HDEL', key.under, id)
  redis.call('HDEL', key.needs, id)
  return redis.call('HDEL', key.intents, id)
end

-- Undoes a Begin whose writes will not be sent.
function steps.retract()
  local removed = 0
  for _, write in ipairs(call.writes) do
    if remove_intent(write.id) == 1 then
      removed = removed + 1
      if write.bound then redis.call('DEL', prefix .. write.bound) end
    end
  end
  local lock = get(call.id)
  if lock then
    lock.open = open_under(lock) - removed
    if lock.open == 0 then lock.held = 0 end
    put(call.id, lock)
  end
  return 0
end

-- Returns whether the lock has ended.
local function end_if_done(id, lock, closed)
  local open = lock and open_under(lock) - closed or 0
  if open > 0 then
    lock.open = open
    put(id, lock)
  else
    drop(id)
  end
  advance()
  return open > 0 and 0 or 1
end

-- This and `finish` return whether they recorded, and whether the lock has ended.
function steps.conclude()
  local write = call.writes[1]
  local open = redis.call('HEXISTS', key.intents, write.id) == 1
  local lost = not open and write.epoch and write.epoch ~= epoch and not in_journal(write)
  -- What a forgotten write read back may be older than what later writes have recorded.
  if open or lost then record(write, open) end
  local lock_id = open and lock_of(write.id) or write.lock or write.id
  return {(open or lost) and 1 or 0, end_if_done(lock_id, get(lock_id), remove_intent(write.id))}
end

function steps.finish()
  local lock = get(call.id)
  if not lock then return {0, 0} end
  for _, write in ipairs(call.writes) do
    if redis.call('HEXISTS', key.intents, write.id) == 0 then return {0, 0} end
  end
  for _, write in ipairs(call.writes) do
    record(write, true)
    remove_intent(write.id)
  end
  return {1, end_if_done(call.id, lock, #call.writes)}
end

function steps.append()
  if call.under and not get(call.under) then return 0 end
  record(call.writes[1], true)
  return 1
end

-- The generic cell rate algorithm: the key holds the time at which the bucket is full again.
function steps.take()
  local exact = time[1] * 1000 + time[2] / 1000
  local ahead = math.max((tonumber(redis.call('GET', key.rate)) or 0) - exact, 0) + call.cost_ms
  if ahead > call.period_ms + 0.001 then return math.ceil(ahead - call.period_ms) end
  redis.call('SET', key.rate, string.format('%.3f', exact + ahead), 'PX', math.ceil(ahead) + 1)
  return 0
end

function steps.set_last_scan() return redis.call('HSET', meta, 'scan', ARGV[3]) end

function steps.remember() return note(call.notes) end

-- `claims` has, for each "replica store", the time until which it writes to one memory. Returns
-- whether the claim was made, and the rival; or those whose claims have ended.
function steps.claim()
  local claims, former = redis.call('HGETALL', key.claims), {}
  for at = 1, #claims, 2 do
    local ended = tonumber(claims[at + 1]) < now
    if string.match(claims[at], ' (.*)') ~= call.store then
      if not ended and call.ms > 0 then return {0, {claims[at]}} end
      if ended then former[#former + 1] = claims[at] end
    elseif ended then
      redis.call('HDEL', key.claims, claims[at])
    end
  end
  local ends = call.ms > 0 and now + call.ms or 0
  redis.call('HSET', key.claims, call.replica .. ' ' .. call.store, whole(ends))
  for _, name in ipairs(call.settled) do
    if (tonumber(redis.call('HGET', key.claims, name)) or now) < now then
      redis.call('HDEL', key.claims, name)
    end
  end
  return {1, former}
end
