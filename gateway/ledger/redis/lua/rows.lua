-- Reads one lane, and writes nothing. Returns its members, and the rows that format 1 left.
local journal, index, stream = unpack(KEYS)
local ask = cjson.decode(ARGV[1])

local function range(set, low, high, count)
  if ask.newest_first then return redis.call('ZREVRANGEBYLEX', set, high, low, 'LIMIT', 0, count) end
  return redis.call('ZRANGEBYLEX', set, low, high, 'LIMIT', 0, count)
end

local older = ask.newest_first
  and redis.call('XREVRANGE', stream, ask.last_id, ask.first_id, 'COUNT', ask.count)
  or redis.call('XRANGE', stream, ask.first_id, ask.last_id, 'COUNT', ask.count)

local low, high = '[' .. ask.term .. ask.low, '(' .. ask.term .. ask.high .. '~'
local members, room = {}, #older > 0 and math.huge or ask.bytes
while #members < ask.count and room > 0 do
  local found = range(ask.term == '' and journal or index, low, high, 16)
  for _, each in ipairs(found) do
    local place = string.sub(each, #ask.term + 1, #ask.term + 24)
    local member = ask.term == '' and each or range(journal, '[' .. place, '(' .. place .. '~', 1)[1]
    members[#members + 1], room = member, room - #member
    if ask.newest_first then high = '(' .. ask.term .. place else low = '(' .. ask.term .. place .. '~' end
  end
  if #found < 16 then break end
end
return {members, older}
