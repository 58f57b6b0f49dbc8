-- Holds, reads and notices. Their times are on the gateway's clock, which is `call.now`.

-- `notices` has each body by "to name", and `due` and `expiring` its times. `heard` has
-- "to due name" for each who has had a notice to everyone, by when that expires.
local function drop_notice(name)
  redis.call('HDEL', key.notices, name)
  redis.call('ZREM', key.due, name)
  redis.call('ZREM', key.expiring, name)
end

function steps.post()
  for _, each in ipairs(call.notices) do
    local name, body, due, expires = unpack(each)
    redis.call('HSET', key.notices, name, body)
    redis.call('ZADD', key.due, whole(due), name)
    redis.call('ZADD', key.expiring, whole(expires), name)
  end
  return 0
end

-- Calls `visit` with each notice that has not expired, the first due first.
local function each_notice(until_due, visit)
  local rows = redis.call('ZRANGEBYSCORE', key.due, '-inf', until_due, 'WITHSCORES')
  for at = 1, #rows, 2 do
    local expires = tonumber(redis.call('ZSCORE', key.expiring, rows[at]))
    local to, name = string.match(rows[at], '^(%S+) (.*)$')
    if expires > call.now then visit(to, name, tonumber(rows[at + 1]), expires) end
  end
end

function steps.addressees()
  local first = {}
  each_notice('+inf', function(to, _, due) first[to] = first[to] or whole(due) end)
  return cjson.encode(first)
end

function steps.take_notices()
  local taken = {}
  each_notice(whole(call.now), function(to, name, due, expires)
    local heard = call.to .. ' ' .. whole(due) .. ' ' .. name
    if to == call.to or to == '*' and redis.call('ZADD', key.heard, whole(expires), heard) == 1 then
      taken[#taken + 1] = {to, name, redis.call('HGET', key.notices, to .. ' ' .. name), due, expires}
      if to == call.to then drop_notice(to .. ' ' .. name) end
    end
  end)
  return taken
end

-- By a hold's id, `holds` has its head, `held` its body, and `holders` "name principal expires".
local function each_hold(visit)
  local rows = redis.call('HGETALL', key.holders)
  for at = 1, #rows, 2 do visit(rows[at], string.match(rows[at + 1], '^(%S+) (%S+) (%S+)$')) end
end

local function drop_hold(id)
  redis.call('HDEL', key.holds, id)
  redis.call('HDEL', key.held, id)
  return redis.call('HDEL', key.holders, id)
end

function steps.hold()
  local same, theirs = false, 0
  each_hold(function(id, name, principal)
    if name == call.name then same = id end
    if principal == call.principal then theirs = theirs + 1 end
  end)
  if same or theirs >= call.most_holds then return same end
  redis.call('HSET', key.held, call.id, ARGV[#ARGV])
  redis.call('HSET', key.holds, call.id, ARGV[#ARGV - 1])
  redis.call('HSET', key.holders, call.id,
    table.concat({call.name, call.principal, whole(call.expires)}, ' '))
  for _, write in ipairs(call.writes) do record(write, true) end
  return call.id
end

function steps.end_hold()
  if drop_hold(call.id) == 0 then return 0 end
  for _, write in ipairs(call.writes) do record(write, true) end
  steps.post()
  return 1
end

-- `reads` is in the order of its members' bytes: "slot revision reader first last".
function steps.add_reads()
  for _, each in ipairs(call.reads) do
    local name, first, last = unpack(each)
    local old = redis.call('ZRANGEBYLEX', key.reads, '[' .. name .. ' ', '(' .. name .. '!')[1]
    if old then
      local was_first, was_last = string.match(old, '(%d+) (%d+)$', #name + 1)
      first, last = math.min(first, was_first), math.max(last, was_last)
    end
    local new = name .. ' ' .. whole(first) .. ' ' .. whole(last)
    if redis.call('ZADD', key.reads, 0, new) == 1 and old then redis.call('ZREM', key.reads, old) end
  end
  return 0
end

function steps.reads()
  local found = {}
  for index, slot in ipairs(call.slots) do
    found[index] = redis.call('ZRANGEBYLEX', key.reads, '[' .. slot .. ' ', '(' .. slot .. '!')
  end
  return found
end

-- Reads have no index by age, and are swept in turn. Returns whether there may be more to drop,
-- and the last read that was looked at.
local function prune_oversight()
  redis.call('ZREMRANGEBYSCORE', key.heard, '-inf', whole(call.now))
  local expired = redis.call('ZRANGEBYSCORE', key.expiring, '-inf', whole(call.now), 'LIMIT', 0, call.count)
  for _, name in ipairs(expired) do drop_notice(name) end
  each_hold(function(id, _, _, expires)
    if call.size == 0 or tonumber(expires) < call.now - call.grace_ms then drop_hold(id) end
  end)
  local more = #expired > 0
  local rows = redis.call('ZRANGEBYLEX', key.reads, '(' .. call.swept, '+', 'LIMIT', 0, call.reads)
  for _, row in ipairs(rows) do
    if tonumber(string.match(row, '%d+$', -16)) <= call.now - call.reads_ms then
      more = redis.call('ZREM', key.reads, row) == 1
    end
  end
  return more, rows[call.reads] or ''
end

