-- A version's name is "slot revision". Each is in the set `newest` or `replaced`, by the time that
-- it came there. `heads` has each slot's newest, and the field `bytes` of `meta` the size of all.
local instant = time[1] * 1000000 + time[2]

local function slot_of(name) return string.match(name, '%x+') end

local function replace_others(name)
  local head = redis.call('HGET', key.heads, slot_of(name))
  if head and head ~= name then
    redis.call('ZADD', key.replaced, whole(instant), head)
    redis.call('ZREM', key.newest, head)
    redis.call('HDEL', key.heads, slot_of(name))
  end
  return head == name
end

-- A write's own body is ARGV[write.at], and those of its versions follow it.
local function keep_versions(write)
  for index, name in ipairs(write.versions) do
    if not replace_others(name) then
      local body = ARGV[write.at + index]
      if redis.call('HSETNX', key.versions, name, body) == 1 then
        redis.call('HINCRBY', meta, 'bytes', #body)
      end
      redis.call('ZREM', key.replaced, name)
      redis.call('ZADD', key.newest, whole(instant), name)
      redis.call('HSET', key.heads, slot_of(name), name)
    end
  end
  for _, name in ipairs(write.left or {}) do replace_others(name) end
end

-- Returns the bytes freed.
local function drop_version(name)
  local size = redis.call('HSTRLEN', key.versions, name)
  if size == 0 then return 0 end
  redis.call('HDEL', key.versions, name)
  redis.call('ZREM', key.replaced, name)
  if redis.call('ZREM', key.newest, name) == 1 then redis.call('HDEL', key.heads, slot_of(name)) end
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

-- Whether there may be more.
local function prune_versions()
  local excess = (tonumber(redis.call('HGET', meta, 'bytes')) or 0) - call.size
  local before, needed, pinned = instant - call.keep_us, needed_versions()
  local found, count, freed = {}, call.count + pinned, 0
  for _, set in ipairs(excess > 0 and {key.replaced, key.newest} or {key.replaced}) do
    local rows = redis.call('ZRANGEBYSCORE', set, '-inf', excess > 0 and '+inf' or whole(before),
      'WITHSCORES', 'LIMIT', 0, count)
    for at = 1, #rows, 2 do found[#found + 1] = {tonumber(rows[at + 1]), rows[at], set} end
  end
  table.sort(found, function(a, b)
    return a[1] < b[1] or (a[1] == b[1] and a[3] == key.replaced and b[3] ~= key.replaced)
  end)
  for index = 1, math.min(#found, count) do
    local at, name, set = unpack(found[index])
    if not needed[name] and (freed < excess or (at < before and set == key.replaced)) then
      freed = freed + drop_version(name)
    end
  end
  return freed > 0
end
