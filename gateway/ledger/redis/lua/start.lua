-- The Redis ledger is one script: start, locks, versions, journal, steps, oversight and upkeep.
-- One call runs one step, atomically and on Redis's clock.
-- All of a store's keys share a hash tag, so this runs on a Cluster too.
local meta, step, call = KEYS[1], ARGV[1], cjson.decode(ARGV[2])
local key, steps = {}, {}  -- Each key goes by the first word after the hash tag.
for _, name in ipairs(KEYS) do key[string.match(name, '%a+', #meta - 3)] = name end
local channel = meta .. ':wake:' .. call.db  -- Channels are shared by all databases of a server.
local FORMAT = 3

local prefix = string.sub(meta, 1, -5)

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function whole(number) return string.format('%.0f', number) end

local function info(section)
  local found = redis.pcall('INFO', section)
  return type(found) == 'string' and found or ''
end
local function this_process() return string.match(info('server'), 'run_id:(%x+)') or 'unknown' end

local format, known_server, process, origin, epoch, generation, paused_until, hold = unpack(
  redis.call('HMGET', meta, 'format', 'server', 'process', 'origin', 'epoch', 'generation',
    'paused_until', 'hold'))
if format and tonumber(format) > FORMAT then return redis.error_reply('NEWER_FORMAT ' .. format) end
hold, paused_until = tonumber(hold) or 0, tonumber(paused_until) or 0

-- The replication id changes with every restart and failover. It also changes when a master gets
-- its first replica, and an hour after its last has left: but then the process is the same, and
-- it has no former id, as one that was promoted has.
-- Some servers refuse INFO in a script. The address of a table in the server's Lua then stands in:
-- it stays the same within one process, and the system chooses it at random for each.
local replication = info('replication')
local server = string.match(replication, 'master_replid:(%x+)') or tostring(redis)
if known_server ~= server and string.find(replication, 'master_replid2:0+%s')
    and process == this_process() then
  redis.call('HSET', meta, 'server', server)
  known_server = server
end

-- State may be lost if the server changed, or if ours is not the state that the caller last saw.
local forgotten = call.origin ~= '' and call.origin ~= origin
if known_server ~= server or forgotten then
  -- An empty Redis is new only if no replica is listening: a flush leaves them subscribed.
  local listeners = redis.pcall('PUBSUB', 'NUMSUB', channel)
  local used = forgotten or (listeners[2] or 0) > 0
  if not format then redis.call('HSET', meta, 'complete', used and whole(now) or 0) end
  if format or used then
    paused_until = math.max(paused_until, now + math.max(hold, call.hold))
  end
  epoch, generation = call.seed, call.seed .. (string.match(generation or '', '/.*') or '')
  origin = origin or call.seed
  redis.call('DEL', key.queue, key.locks)
  redis.call('HSET', meta, 'format', FORMAT, 'server', server, 'process', this_process(),
    'origin', origin, 'epoch', epoch, 'generation', generation, 'paused_until', whole(paused_until))
elseif tonumber(format) < FORMAT then
  -- From here on older gateways refuse the store. Format 1's entries follow in the step `move`.
  redis.call('HSET', meta, 'format', FORMAT, 'process', this_process())
end
local paused = math.max(paused_until - now, 0)
