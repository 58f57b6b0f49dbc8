-- wrk's side of the benchmark. Arguments: token, tool, arguments, text that a success has, seed,
-- the number of the first thread; and how many reads precede each call, their tool and arguments.
-- In arguments, @ becomes a name that no other call has, ~ one that no other thread has, # a number
-- below 1000, % the thread's number, and ^ the revision in the thread's last reply.
-- With the tool `update`, each thread has one connection, and reads a note and writes it back
-- until it is not in conflict.
local threads = {}

function setup(thread)
  threads[#threads + 1] = thread
  thread:set('number', #threads)
end

local token, tool, arguments, success, unique, fixed, revision, reads, read_tool, read_arguments
local sent = 0
good, bad, between = 0, 0, 0

local function call(name, given)
  return wrk.format('POST', nil, {
    ['Content-Type'] = 'application/json',
    ['Accept'] = 'application/json, text/event-stream',
    ['Authorization'] = 'Bearer ' .. token,
    ['MCP-Protocol-Version'] = '2026-07-28',
    ['Mcp-Method'] = 'tools/call',
    ['Mcp-Name'] = name,
  }, '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"' .. name ..
    '","arguments":' .. given .. ',"_meta":{"io.modelcontextprotocol/protocolVersion":' ..
    '"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}')
end

function init(args)
  token, tool, arguments, success, unique = args[1], args[2], args[3], args[4], args[5] .. '.' .. number
  reads, read_tool, read_arguments = tonumber(args[7]), args[8], args[9]
  local own = args[6] + number - 1
  arguments = arguments:gsub('%%', own):gsub('~', unique)
  read_arguments = read_arguments:gsub('%%', own)
  if reads == 0 and not arguments:find('[@^#]') then fixed = call(tool, arguments) end
end

function request()
  if fixed then return fixed end
  sent = sent + 1
  if (sent + number) % (reads + 1) > 0 then return call(read_tool, read_arguments) end
  local given = arguments:gsub('@', unique .. '.' .. sent):gsub('#', sent % 1000)
  if tool ~= 'update' then return call(tool, (given:gsub('%^', revision or ''))) end
  if not revision then return call('read_note', '{"name":"hot"}') end
  return call('write_note', given:sub(1, -2) .. ',"if_match":"' .. revision .. '"}')
end

function response(status, headers, body)
  local read = body:find('"outcome":"read"', 1, true)
  revision = (read or tool ~= 'update') and body:match('"revision":"(%x+)"') or nil
  if read and tool == 'update' then return end
  if read and reads > 0 and revision then
    between = between + 1
  elseif status == 200 and body:find(success, 1, true) and not body:find('"isError":true', 1, true) then
    good = good + 1
  elseif not (tool == 'update' and body:find('"outcome":"conflict"', 1, true)) then
    bad = bad + 1
  end
end

function done(summary, latency)
  local total, others, failed, fewest, errors = 0, 0, 0, math.huge, summary.errors
  for _, thread in ipairs(threads) do
    total, failed = total + thread:get('good'), failed + thread:get('bad')
    others = others + thread:get('between')
    fewest = math.min(fewest, thread:get('good'))
  end
  failed = failed + errors.connect + errors.read + errors.write + errors.timeout
  io.write(string.format(
    '{"calls": %d, "writes": %d, "failed": %d, "fewest": %d, "seconds": %f, "p50": %f, "p99": %f, "slowest": %f}\n',
    total + others, total, failed, fewest, summary.duration / 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, latency.max / 1e3))
end
