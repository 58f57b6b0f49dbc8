-- Reads a batch of versions, and writes nothing. Returns the cursor, their names, and their bodies.
local versions, heads, attempts = unpack(KEYS)
local ask = cjson.decode(ARGV[1])

local cursor, room, names, bodies = ask.cursor, ask.bytes, {}, {}
local at_once = (ask.bodies or not ask.newest) and 16 or ask.count
repeat
  local found = redis.call('HSCAN', ask.newest and heads or versions, cursor, 'COUNT', at_once)
  cursor = found[1]
  for at = 1, #found[2], 2 do
    local name, body = found[2][at], found[2][at + 1]
    if ask.newest then name, body = body, ask.bodies and redis.call('HGET', versions, body) or '' end
    room = room - #body
    if ask.newest or not redis.call('ZSCORE', attempts, name) then
      names[#names + 1] = name
      if ask.bodies then bodies[#names] = body end
    end
  end
until cursor == '0' or room <= 0 or #names >= ask.count
return {cursor, table.concat(names, ','), bodies}
