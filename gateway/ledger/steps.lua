-- Every step of the Redis ledger. One call runs one step, atomically and on Redis's clock.
-- All of a store's keys share a hash tag, so this runs on a Cluster too.
local meta, queue, locks, intents, records = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local step, call, body = ARGV[1], cjson.decode(ARGV[2]), ARGV[3]
local channel = meta .. ':wake:' .. call.db  -- Channels are shared by all databases of a server.
local FORMAT, LEASE = 1, 3000

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function whole(number) return string.format('%.0f', number) end

-- The replication id changes with every restart and failover.
local info = redis.pcall('INFO', 'replication')
local server = type(info) == 'string' and string.match(info, 'master_replid:(%x+)') or 'unknown'

local format, known_server, epoch, generation, paused_until, hold = unpack(redis.call(
  'HMGET', meta, 'format', 'server', 'epoch', 'generation', 'paused_until', 'hold'))
if format and tonumber(format) > FORMAT then return redis.error_reply('NEWER_FORMAT ' .. format) end
hold, paused_until = tonumber(hold) or 0, tonumber(paused_until) or 0

-- State may be lost if the server changed, or if ours is not the state that the caller last saw.
local forgotten = call.origin ~= '' and call.origin ~= redis.call('HGET', meta, 'origin')
if known_server ~= server or forgotten then
  -- An empty Redis is new only if no replica is listening: a flush leaves them subscribed.
  local listeners = redis.pcall('PUBSUB', 'NUMSUB', channel)
  if format or forgotten or (listeners[2] or 0) > 0 then
    paused_until = math.max(paused_until, now + math.max(hold, call.hold))
  end
  epoch, generation = call.seed, call.seed .. (string.match(generation or '', '/.*') or '')
  redis.call('DEL', queue, locks)
  redis.call('HSET', meta, 'format', FORMAT, 'server', server, 'epoch', epoch,
    'generation', generation, 'paused_until', whole(paused_until))
  redis.call('HSETNX', meta, 'origin', call.seed)
end
local paused = math.max(paused_until - now, 0)

local function get(id)
  local stored = redis.call('HGET', locks, id)
  return stored and cjson.decode(stored)
end

local function put(id, lock) redis.call('HSET', locks, id, cjson.encode(lock)) end

local function drop(id)
  if redis.call('HDEL', locks, id) == 1 then redis.call('LREM', queue, 1, id) end
end

-- A lock is granted when none before it conflicts with it. It lasts while its holder renews it
-- (`alive`), or until its write must have landed (`held`); between the two it is in doubt.
local function advance()
  local reading, writing, everything, doubt, taken, woken = false, false, false, false, {}, {}
  for _, id in ipairs(redis.call('LRANGE', queue, 0, -1)) do
    local lock = get(id)
    if math.max(lock.alive, lock.held) < now then
      drop(id)
    elseif lock.mode == 'read' and doubt and not lock.granted then
      drop(id)
      woken[#woken + 1] = '-' .. id
    else
      local free
      if lock.mode == 'read' then
        free, reading = not writing, true
      elseif lock.mode == 'store' then
        free, writing, everything = not (reading or writing), true, true
      else
        free, writing = not (reading or everything), true
        for _, key in ipairs(lock.keys) do
          free, taken[key] = free and not taken[key], true
        end
      end
      if free and not lock.granted then
        lock.granted = true
        put(id, lock)
        if id ~= call.id then woken[#woken + 1] = '+' .. id end
      end
      doubt = doubt or lock.alive < now
      if everything and not doubt then break end
    end
  end
  if #woken > 0 then redis.call('PUBLISH', channel, table.concat(woken, ' ')) end
end

local function state(id)
  local lock = get(id)
  return lock and (lock.granted and 'granted' or 'waiting') or 'lost'
end

local function bind(key)
  if call.binding == '' then
    redis.call('DEL', key)
  elseif call.binding then
    redis.call('SET', key, call.binding, 'PX', whole(call.binding_ms))
  end
end

-- KEYS[6] is the lane's stream. A record is "entry tick facts", with "-" for one that is kept.
local function record(with_state)
  local tick = redis.call('HINCRBY', meta, 'tick', 1)
  local at = math.max(now, tonumber(redis.call('HGET', meta, 'at')) or 0)
  redis.call('HSET', meta, 'at', whole(at))
  redis.call('XADD', KEYS[6], whole(at) .. '-' .. whole(tick), 'entry', body)
  if call.most then redis.call('XTRIM', KEYS[6], 'MAXLEN', whole(call.most)) end
  if not with_state then return end
  for key, each in pairs(call.records) do
    redis.call('HSET', records, key, (each[1] and '-' or call.id) .. ' ' .. whole(tick) .. ' ' .. each[2])
  end
  if call.generation then redis.call('HSET', meta, 'generation', call.generation) end
  bind(KEYS[7])
end

local steps = {}

function steps.status()
  if call.hold > hold then redis.call('HSET', meta, 'hold', whole(call.hold)) end
  redis.call('HSETNX', meta, 'secret', call.secret)
  advance()
  local in_doubt, orphans = 0, 0
  for _, id in ipairs(redis.call('HKEYS', intents)) do
    local lock = get(id)
    if not lock and paused == 0 then
      orphans = orphans + 1
    elseif not lock or lock.alive < now then
      in_doubt = in_doubt + 1
    end
  end
  return {redis.call('HGET', meta, 'secret'), in_doubt, orphans, paused}
end

function steps.acquire()
  if paused > 0 then return {call.mode == 'read' and 'lost' or 'paused', paused} end
  if not get(call.id) then
    put(call.id, {mode = call.mode, keys = call.keys, alive = now + LEASE, held = 0})
    redis.call('RPUSH', queue, call.id)
  end
  advance()
  return {state(call.id), 0}
end

function steps.renew()
  local states = {}
  for _, id in ipairs(call.ids) do
    local lock = get(id)
    if lock and not lock.released then
      lock.alive = now + LEASE
      put(id, lock)
    end
  end
  advance()
  for index, id in ipairs(call.ids) do states[index] = state(id) end
  return states
end

function steps.release()
  local lock = get(call.id)
  if lock then
    lock.alive, lock.released = 0, true
    put(call.id, lock)
    if lock.held == 0 then drop(call.id) end
    advance()
  end
  return 0
end

function steps.view()
  local found, orphans, in_flight = {}, {}, {}
  for index, key in ipairs(call.keys) do found[index] = redis.call('HGET', records, key) end
  for _, id in ipairs(redis.call('HKEYS', intents)) do
    if paused == 0 and redis.call('HEXISTS', locks, id) == 0 then
      orphans[#orphans + 1] = redis.call('HGET', intents, id)
    elseif call.in_flight then
      in_flight[#in_flight + 1] = redis.call('HGET', intents, id)
    end
  end
  local tick = redis.call('HGET', meta, 'tick') or '0'
  return {generation, tick, found, orphans, in_flight, KEYS[6] and redis.call('GET', KEYS[6]) or false}
end

function steps.begin()
  local lock = get(call.id)
  if not (lock and lock.granted) or lock.released then return {'lost', epoch, now} end
  if lock.held == 0 then
    if KEYS[6] and redis.call('EXISTS', KEYS[6]) == 1 then return {'bound', epoch, now} end
    redis.call('HSET', intents, call.id, body)
    bind(KEYS[6])
    lock.held = now + call.write_ms
    put(call.id, lock)
  end
  return {'begun', epoch, now}
end

-- Whether an intent from before a loss of state got its outcome after all.
local function in_journal()
  for _, row in ipairs(redis.call('XRANGE', KEYS[6], whole(call.since), '+', 'COUNT', 100000)) do
    if string.find(row[2][2], '{"id":"' .. call.id .. '"', 1, true) == 1 then return true end
  end
  return false
end

function steps.settle()
  local open = redis.call('HEXISTS', intents, call.id) == 1
  local lost = not open and call.epoch and call.epoch ~= epoch and not in_journal()
  -- What a forgotten write read back may be older than what later writes have recorded.
  if open or lost then record(open) end
  redis.call('HDEL', intents, call.id)
  drop(call.id)
  advance()
  return (open or lost) and 1 or 0
end

function steps.finish()
  return get(call.id) and steps.settle() or 0
end

function steps.append()
  if call.under and not get(call.under) then return 0 end
  record(true)
  return 1
end

function steps.prune()
  for _, each in ipairs(call.records) do
    local stored = redis.call('HGET', records, each[1])
    if stored and string.sub(stored, 1, #each[2]) == each[2] then
      redis.call('HDEL', records, each[1])
    end
  end
  if call.before then redis.call('XTRIM', KEYS[6], 'MINID', call.before) end
  local oldest = redis.call('XRANGE', KEYS[6], '-', '+', 'COUNT', whole(call.count))
  return {now, redis.call('XLEN', KEYS[6]), oldest}
end

-- The generic cell rate algorithm: the key holds the time at which the bucket is full again.
function steps.take()
  local exact = time[1] * 1000 + time[2] / 1000
  local ahead = math.max((tonumber(redis.call('GET', KEYS[6])) or 0) - exact, 0) + call.each_ms
  if ahead > call.period_ms + 0.001 then return math.ceil(ahead - call.period_ms) end
  redis.call('SET', KEYS[6], string.format('%.3f', exact + ahead), 'PX', math.ceil(ahead))
  return 0
end

function steps.remember()
  for index, value in ipairs(call.values) do
    redis.call('SET', KEYS[5 + index], value, 'PX', whole(call.ms))
  end
  return 0
end

function steps.recall()
  local values = {}
  for index = 6, #KEYS do values[index - 5] = redis.call('GET', KEYS[index]) end
  return values
end

return {redis.call('HGET', meta, 'origin'), steps[step]()}
