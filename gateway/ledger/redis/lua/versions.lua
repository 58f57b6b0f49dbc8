-- A version's name is "slot revision". Each is in one sorted set, by the time that it came there:
-- `newest`, `older`, `last`, `vanished` or `attempt`, which are the Standings of versions.py.
-- `heads` has each slot's newest, and `lasts` its last. For those in `older`, `weights` has each
-- slot's bytes, and `ranked` "slot time revision". The field `bytes` of `meta` is the size of all.
local instant = time[1] * 1000000 + time[2]
local POINTERS = {newest = 'heads', last = 'lasts'}

local function slot_of(name) return string.match(name, '%x+') end

local function rank(name, at) return (string.gsub(name, ' ', string.format(' %016.0f ', at), 1)) end

local function weigh(name, sign)
  local bytes = sign * redis.call('HSTRLEN', key.versions, name)
  if tonumber(redis.call('ZINCRBY', key.weights, whole(bytes), slot_of(name))) <= 0 then
    redis.call('ZREM', key.weights, slot_of(name))
  end
end

local function enter(name, set, at)
  redis.call('ZADD', key[set], whole(at), name)
  if POINTERS[set] then redis.call('HSET', key[POINTERS[set]], slot_of(name), name) end
  if set == 'older' then
    redis.call('ZADD', key.ranked, 0, rank(name, at))
    weigh(name, 1)
  end
end

-- Takes a version out of its set, and returns when it came there. `replaced` is format 2's.
local function leave(name)
  for _, set in ipairs({'newest', 'older', 'last', 'vanished', 'attempt', 'replaced'}) do
    local at = tonumber(redis.call('ZSCORE', key[set], name))
    if at then
      redis.call('ZREM', key[set], name)
      if POINTERS[set] then redis.call('HDEL', key[POINTERS[set]], slot_of(name)) end
      if set == 'older' then
        redis.call('ZREM', key.ranked, rank(name, at))
        weigh(name, -1)
      end
      return at
    end
  end
end

-- Moves the item's newest version to `set`, unless that version is `name`.
local function replace_head(name, set)
  local head = redis.call('HGET', key.heads, slot_of(name))
  if head and head ~= name then
    leave(head)
    enter(head, set, instant)
  end
  return head
end

-- As `combined` in versions.py.
local function combined(old, new)
  local kind = string.sub(old, 1, 1)
  if kind == '#' then return string.sub(old, 1, 17) == string.sub(new, 1, 17) and old or '!' .. old end
  return (kind == '!' or old == string.sub(new, 18)) and old or new .. '\n' .. old
end

-- A write's own body is ARGV[write.at], and those of its versions follow it.
local function keep_versions(write)
  for index, name in ipairs(write.versions) do
    local head = not call.attempts and replace_head(name, 'older')
    local old, body = redis.call('HGET', key.versions, name), ARGV[write.at + index]
    if old and head ~= name then leave(name) end
    if old then body = combined(old, body) end
    if body ~= old then
      redis.call('HSET', key.versions, name, body)
      redis.call('HINCRBY', meta, 'bytes', #body - #(old or ''))
    end
    local last = not (head or call.attempts) and redis.call('HGET', key.lasts, slot_of(name))
    if last then enter(last, 'older', leave(last)) end
    if head ~= name then enter(name, call.attempts and 'attempt' or 'newest', instant) end
  end
  for _, each in ipairs(write.left or {}) do replace_head(each[1], each[2]) end
end

-- Returns the bytes freed.
local function drop_version(name)
  local size = redis.call('HSTRLEN', key.versions, name)
  leave(name)
  if size == 0 then return 0 end
  redis.call('HDEL', key.versions, name)
  redis.call('HINCRBY', meta, 'bytes', -size)
  return size
end

local function needed_versions()
  local needed, count = {}, 0
  for _, names in ipairs(redis.call('HVALS', key.needs)) do
    for _, name in ipairs(cjson.decode(names)) do needed[name], count = true, count + 1 end
  end
  return needed, count
end

-- Format 2 had one set for all but the newest. Returns whether there was any left to sort.
local function sort_replaced()
  local rows = redis.call('ZPOPMAX', key.replaced, call.count)
  for at = 1, #rows, 2 do
    local slot = slot_of(rows[at])
    local others = redis.call('HEXISTS', key.heads, slot) + redis.call('HEXISTS', key.lasts, slot)
    enter(rows[at], others == 0 and 'last' or 'older', tonumber(rows[at + 1]))
  end
  return #rows > 0
end

-- As `drop_some` in sqlite/versions.py. Returns whether there may be more.
local function prune_versions()
  if sort_replaced() then return true end
  local needed, pinned = needed_versions()
  local room, dropped = call.bytes, 0

  local function drop_one(name)
    if not needed[name] and room > 0 and dropped < call.count then
      room, dropped = room - drop_version(name), dropped + 1
      return true
    end
  end

  local function drop_oldest(sets, before)
    local found = {}
    for _, set in ipairs(sets) do
      local rows = redis.call('ZRANGEBYSCORE', key[set], '-inf', before, 'WITHSCORES',
        'LIMIT', 0, call.count + pinned)
      for at = 1, #rows, 2 do found[#found + 1] = {tonumber(rows[at + 1]), rows[at]} end
    end
    table.sort(found, function(a, b) return a[1] < b[1] end)
    for _, each in ipairs(found) do drop_one(each[2]) end
    return dropped > 0
  end

  local function drop_of_the_heaviest()
    for _, slot in ipairs(redis.call('ZREVRANGE', key.weights, 0, pinned)) do
      local from, to = '[' .. slot, '(' .. slot .. '~'
      for _, each in ipairs(redis.call('ZRANGEBYLEX', key.ranked, from, to, 'LIMIT', 0, pinned + 1)) do
        if drop_one((string.gsub(each, ' %d+ ', ' ', 1))) then return true end
      end
    end
  end

  local expired = whole(instant - call.keep_us)
  if drop_oldest({'older', 'last', 'vanished', 'attempt'}, expired) then return true end
  room = math.min((tonumber(redis.call('HGET', meta, 'bytes')) or 0) - call.size, room)
  if room <= 0 then return false end
  if drop_oldest({'attempt'}, '+inf') then return true end
  while room > 0 and dropped < call.count and drop_of_the_heaviest() do end
  return dropped > 0 or drop_oldest({'last', 'newest'}, '+inf')
end
