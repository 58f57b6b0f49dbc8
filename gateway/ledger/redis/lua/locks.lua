-- A lock lasts while its holder renews it (`alive`), or until its write must have landed (`held`).
-- Between the two it is in doubt, as it is once its holder has marked it so.
local LEASE = 3000

local function get(id)
  local stored = redis.call('HGET', key.locks, id)
  return stored and cjson.decode(stored)
end

local function put(id, lock) redis.call('HSET', key.locks, id, cjson.encode(lock)) end

local function drop(id)
  if redis.call('HDEL', key.locks, id) == 1 then redis.call('LREM', key.queue, 1, id) end
end

-- `under` has the lock of each intent. One from before format 3 has the id of its lock.
local function lock_of(intent) return redis.call('HGET', key.under, intent) or intent end

-- A lock from before format 3 has no count of its open intents.
local function open_under(lock) return lock.open or (lock.held > 0 and 1 or 0) end

local function in_doubt(lock) return lock.mark == 'doubt' or lock.alive < now end

local function add(ahead, lock)
  ahead[lock.mode] = true
  for _, name in ipairs(lock.keys) do ahead.taken[name] = true end
end

local function blocks(ahead, lock)
  if ahead.store then return true end
  if lock.mode == 'read' then return ahead.keys end
  if ahead.read or lock.mode == 'store' then return ahead.read or ahead.keys end
  for _, name in ipairs(lock.keys) do
    if ahead.taken[name] then return true end
  end
end

-- A lock is granted when none before it conflicts with it. Returns each turn that this decided.
local function advance()
  local ahead, doubted, slow, turns, words, reads = {taken = {}}, {taken = {}}, false, {}, {}, {}
  for _, id in ipairs(redis.call('LRANGE', key.queue, 0, -1)) do
    local lock = get(id)
    local ended = math.max(lock.alive, lock.held) < now
    if not (ended or lock.granted) then
      if not blocks(ahead, lock) then
        lock.granted, turns[id] = true, 'GRANTED'
        put(id, lock)
      elseif blocks(doubted, lock) then
        ended, turns[id] = true, 'DOUBT'
      elseif slow and lock.mode == 'read' then
        ended, turns[id] = true, 'LATE'
      end
      if turns[id] and id ~= call.id then words[#words + 1] = turns[id] .. ':' .. id end
    end
    if ended then
      drop(id)
    else
      add(ahead, lock)
      if in_doubt(lock) then add(doubted, lock) end
      if lock.granted and lock.mode == 'read' then reads[#reads + 1] = id end
      slow = slow or lock.mark or in_doubt(lock)
      if ahead.store and not slow then break end
    end
  end
  if step == 'acquire' and not turns[call.id] then
    for _, id in ipairs(reads) do words[#words + 1] = 'WANTED:' .. id end
  end
  if #words > 0 then redis.call('PUBLISH', channel, table.concat(words, ' ')) end
  return turns
end

local function turn(id, turns)
  local lock = get(id)
  return turns[id] or lock and (lock.granted and 'GRANTED' or 'WAITING') or 'LATE'
end

function steps.acquire()
  if paused > 0 then return {call.mode == 'read' and 'LATE' or 'PAUSED', paused} end
  if not get(call.id) then
    put(call.id, {mode = call.mode, keys = call.keys, alive = now + LEASE, held = 0})
    redis.call('RPUSH', key.queue, call.id)
  end
  if call.instead_of then drop(call.instead_of) end
  return {turn(call.id, advance()), 0}
end

function steps.renew()
  for _, each in ipairs(call.locks) do
    local lock = get(each[1])
    if lock and not lock.released then
      lock.alive = now + LEASE
      if each[2] ~= '' and lock.mark ~= 'doubt' then lock.mark = each[2] end
      put(each[1], lock)
    end
  end
  local turns, found = advance(), {}
  for index, each in ipairs(call.locks) do found[index] = turn(each[1], turns) end
  return found
end

function steps.release()
  local lock = get(call.id)
  if not lock then return 0 end
  if lock.held == 0 then
    drop(call.id)
  else
    lock.alive, lock.released = 0, true
    put(call.id, lock)
  end
  advance()
  return 0
end
