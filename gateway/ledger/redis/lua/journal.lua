-- A lane is a set in the order of its members' bytes, as a stream's entries cannot be erased.
-- A member is 24 digits of position, 12 for each term, and the entry. The index has each term,
-- followed by the position.
local function position(ms, order) return string.format('%012x%012x', ms, order) end

local function each_term(member, command, ...)
  for at = 25, string.find(member, '{', 25, true) - 1, 12 do
    local mention = {...}
    mention[#mention + 1] = string.sub(member, at, at + 11) .. string.sub(member, 1, 24)
    redis.call(command, key.index, unpack(mention))
  end
end

local function file(member)
  redis.call('ZADD', key.journal, 0, member)
  each_term(member, 'ZADD', 0)
end

local function unfile(member)
  redis.call('ZREM', key.journal, member)
  each_term(member, 'ZREM')
end

local function member_at(place)
  return redis.call('ZRANGEBYLEX', key.journal, '[' .. place, '(' .. place .. '~', 'LIMIT', 0, 1)[1]
end

local function bind(write)
  if write.binding == '' then
    redis.call('DEL', prefix .. write.bound)
  elseif write.binding then
    redis.call('SET', prefix .. write.bound, write.binding, 'PX', whole(call.binding_ms))
  end
end

-- A note's name is "slot reader". One that is as it was costs no write, and so no fsync.
local function note(notes)
  for name, value in pairs(notes or {}) do
    if value == cjson.null then
      redis.call('HDEL', key.notes, name)
      redis.call('ZREM', key.noted, name)
    elseif redis.call('HGET', key.notes, name) ~= value
        or tonumber(redis.call('ZSCORE', key.noted, name)) < now - call.refresh_ms then
      redis.call('HSET', key.notes, name, value)
      redis.call('ZADD', key.noted, whole(now), name)
    end
  end
  return 0
end

-- A record is "entry tick facts", with "-" for one that is kept.
local function record(write, with_state)
  local tick = redis.call('HINCRBY', meta, 'tick', 1)
  local at = math.max(now, tonumber(redis.call('HGET', meta, 'at')) or 0)
  redis.call('HSET', meta, 'at', whole(at))
  file(position(at, tick) .. ARGV[write.at])
  if call.most and redis.call('ZCARD', key.journal) > call.most then
    unfile(redis.call('ZRANGE', key.journal, 0, 0)[1])  -- At once, as a flood could outrun `prune`.
  end
  keep_versions(write)
  if not with_state then return end
  for slot, each in pairs(write.records) do
    local entry = each[1] and '-' or write.id
    redis.call('HSET', key.records, slot, entry .. ' ' .. whole(tick) .. ' ' .. each[2])
  end
  if write.generation then redis.call('HSET', meta, 'generation', write.generation) end
  bind(write)
  note(write.notes)
end

-- Whether an intent from before a loss of state got its outcome after all.
local function in_journal(write)
  local from, start = '[' .. position(write.since, 0), '{"id":"' .. write.id .. '"'
  for _, member in ipairs(redis.call('ZRANGEBYLEX', key.journal, from, '+', 'LIMIT', 0, 100000)) do
    local at = string.find(member, '{', 25, true)
    if string.sub(member, at, at + #start - 1) == start then return true end
  end
  return false
end
