-- The steps of retention, migration and erasure. Each starts by removing something, so that it
-- works on a full Redis.

-- Drops the entries up to `through`, and returns the oldest that are left.
function steps.prune()
  for _, each in ipairs(call.records) do
    local stored = redis.call('HGET', key.records, each[1])
    if stored and string.sub(stored, 1, #each[2]) == each[2] then
      redis.call('HDEL', key.records, each[1])
    end
  end
  if call.through then
    local going = redis.call('ZRANGEBYLEX', key.journal, '-', '(' .. call.through .. '~')
    for _, member in ipairs(going) do unfile(member) end
  end
  if call.complete and call.complete > (tonumber(redis.call('HGET', meta, 'complete')) or 0) then
    redis.call('HSET', meta, 'complete', whole(call.complete))
  end
  local oldest, room = {}, call.bytes
  while #oldest < call.count and room > 0 do
    local member = redis.call('ZRANGE', key.journal, #oldest, #oldest)[1]
    if not member then break end
    oldest[#oldest + 1], room = member, room - #member
  end
  return {now, redis.call('ZCARD', key.journal), oldest}
end

-- Whether there may be more.
local function prune_notes()
  local expired = redis.call('ZCOUNT', key.noted, '-inf', whole(now - call.life_ms))
  local going = math.min(math.max(expired, redis.call('ZCARD', key.noted) - call.most), call.count)
  if going == 0 then return false end
  local names = redis.call('ZRANGE', key.noted, 0, going - 1)
  redis.call('HDEL', key.notes, unpack(names))
  redis.call('ZREM', key.noted, unpack(names))
  return true
end

-- All that an idle store needs. Returns whether there may be more, the time, how many streams of
-- format 1 are left, each lane's size and oldest position, and how far the reads are swept.
function steps.tidy()
  local more, swept = prune_oversight()
  local streams, entries, lanes = 0, 0, {}
  more = prune_versions() or prune_notes() or more
  for index, lane in ipairs(call.lanes) do
    local journal = prefix .. 'journal:' .. lane
    local oldest = redis.call('ZRANGE', journal, 0, 0)[1] or ''
    lanes[index] = {redis.call('ZCARD', journal), string.sub(oldest, 1, 12)}
    entries = entries + lanes[index][1]
    streams = streams + redis.call('EXISTS', prefix .. lane)
  end
  -- Formats 1 and 2 did not note what they dropped, but `tick` has counted every entry.
  if entries == (tonumber(redis.call('HGET', meta, 'tick')) or 0) then
    if redis.call('HEXISTS', meta, 'complete') == 0 then redis.call('HSET', meta, 'complete', 0) end
  end
  return {more and 1 or 0, now, streams, lanes, swept}
end

-- Format 1 had a stream for each lane. An entry is in the one or the other, never in both.
function steps.move()
  local stream = key[call.lane]
  for index, id in ipairs(call.ids) do
    if redis.call('XDEL', stream, id) == 1 then file(ARGV[2 + index]) end
  end
  if redis.call('XLEN', stream) == 0 then redis.call('DEL', stream) end
  return 0
end

-- A row's value, and what stands before it.
local function read(name)
  if call.table == 'bindings' then return redis.call('GET', name), '' end
  if call.table == 'reads' then return '', '' end
  local stored = redis.call('HGET', key[call.table], name)
  if not stored or call.table ~= 'records' then return stored, '' end
  local head, facts = string.match(stored, '^(%S+ %S+ )(.*)$')
  return facts, head
end

function steps.scan()
  local found, rows = nil, {}
  if call.table == 'bindings' then
    found = redis.call('SCAN', call.cursor, 'MATCH', call.pattern, 'COUNT', call.count)
  else
    local command = call.table == 'reads' and 'ZSCAN' or 'HSCAN'
    found = redis.call(command, key[call.table], call.cursor, 'COUNT', call.count)
  end
  for at = 1, #found[2], call.table == 'bindings' and 1 or 2 do
    rows[#rows + 1] = found[2][at]
    rows[#rows + 1] = read(found[2][at])
  end
  return {found[1], rows}
end

function steps.rewrite()
  local needed = needed_versions()
  for index, each in ipairs(call.changes) do
    local name, new = each[1], ARGV[2 + index]
    local old, head = read(name)
    if not old or redis.sha1hex(old) ~= each[2] then  -- A later write has replaced it.
    elseif call.table == 'versions' then
      if not needed[name] then drop_version(name) end
    elseif call.table == 'reads' then
      redis.call('ZREM', key.reads, name)
    elseif call.table == 'notices' then
      drop_notice(name)
    elseif call.table == 'bindings' then
      local left = redis.call('PTTL', name)
      redis.call('DEL', name)
      redis.call('SET', name, new)
      if left >= 0 then redis.call('PEXPIRE', name, whole(left + 1)) end
    else
      redis.call('HDEL', key[call.table], name)
      if call.table == 'notes' then redis.call('ZREM', key.noted, name) end
      if new ~= '' then redis.call('HSET', key[call.table], name, head .. new) end
    end
  end
  return 0
end

function steps.refile()
  local done = 1
  for index, each in ipairs(call.changes) do
    local old = member_at(each[1])
    if old and redis.sha1hex(string.sub(old, (string.find(old, '{', 25, true)))) == each[2] then
      unfile(old)
      file(ARGV[2 + index])
    else
      done = 0
    end
  end
  return done
end

return {origin, steps[step]()}
