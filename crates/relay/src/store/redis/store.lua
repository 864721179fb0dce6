-- Every operation of the Redis store. KEYS[1] is a shard's `running` hash. The other keys share its
-- hash tag, and so its cluster slot. ARGV[1] names the operation, ARGV[2] is a time in ms, and the
-- rest are its items. The answer is a list of strings, in which '' stands for nothing.
--
--   running     hash: job id -> length of its log
--   leases      sorted set: job id, by the end of its lease
--   job:<id>    hash: provider, model, owner, claim; once it has ended, state and len
--   log:<id>    stream: lines of JSON; an entry's id is the length of the log after it
--   claim:<key> hash: job, body

local call, running, operation, time = redis.call, KEYS[1], ARGV[1], ARGV[2]
local prefix = string.sub(running, 1, -#'running' - 1)
local leases = prefix .. 'leases'
local PAGE_BYTES = 65536
local answer = {}

local function now()
  local clock = call('TIME')
  return clock[1] * 1000 + math.floor(clock[2] / 1000)
end

-- The log's length for each item of `width` arguments, or false if its job is not running.
local function running_lengths(width)
  local ids = {}
  for at = 3, #ARGV, width do ids[#ids + 1] = ARGV[at] end
  return call('HMGET', running, unpack(ids))
end

local function holder(key)
  local found = call('HMGET', prefix .. 'claim:' .. key, 'job', 'body')
  return found[1] and found
end

if operation == 'append' then
  local lengths = {}
  for item, len in ipairs(running_lengths(5)) do
    local id, at, after, lines, state = unpack(ARGV, item * 5 - 2, item * 5 + 2)
    if len and at == '' then at, after = len, tostring(len + after) end
    if len == at then
      call('XADD', prefix .. 'log:' .. id, after, 'lines', lines)
      if state == '' then
        lengths[#lengths + 1] = id
        lengths[#lengths + 1] = after
      else
        local job = prefix .. 'job:' .. id
        call('HSET', job, 'state', state, 'len', after)
        call('HDEL', running, id)
        call('ZREM', leases, id)
        call('PEXPIRE', prefix .. 'claim:' .. (call('HGET', job, 'claim') or ''), time)
        call('PEXPIRE', job, time)
        call('PEXPIRE', prefix .. 'log:' .. id, time)
      end
    end
    answer[item] = (len == at or len == after) and '1' or ''
  end
  if #lengths > 0 then call('HSET', running, unpack(lengths)) end

elseif operation == 'read' then
  for item, len in ipairs(running_lengths(2)) do
    local id, from = ARGV[item * 2 + 1], tonumber(ARGV[item * 2 + 2])
    local ended = not len
    len = tonumber(len or call('HGET', prefix .. 'job:' .. id, 'len') or -1)
    local reached, texts, bytes = from, {}, 0
    while reached < len and bytes < PAGE_BYTES do
      local entries = call('XRANGE', prefix .. 'log:' .. id, reached + 1, '+', 'COUNT', 8)
      if #entries == 0 then len = -1 end
      for _, entry in ipairs(entries) do
        reached = tonumber(string.sub(entry[1], 1, -3))
        texts[#texts + 1] = entry[2][2]
        bytes = bytes + #entry[2][2]
      end
    end
    answer[item * 3 - 2] = reached <= len and tostring(reached) or ''
    answer[item * 3 - 1] = ended and reached == len and '1' or ''
    answer[item * 3] = table.concat(texts)
  end

elseif operation == 'renew' then
  local lease, held = tostring(now() + time), {}
  for item, len in ipairs(running_lengths(1)) do
    held[item * 2 - 1], held[item * 2] = lease, ARGV[item + 2]
    answer[item] = len and '1' or ''
  end
  call('ZADD', leases, 'XX', unpack(held))

elseif operation == 'create' then
  local id, provider, model, owner, key, body = unpack(ARGV, 3)
  if key ~= '' then
    local found = holder(key)
    if found then return found end
    call('HSET', prefix .. 'claim:' .. key, 'job', id, 'body', body)
  end
  call('HSET', prefix .. 'job:' .. id, 'provider', provider, 'model', model, 'owner', owner, 'claim', key)
  call('HSET', running, id, 0)
  call('ZADD', leases, now() + time, id)

elseif operation == 'claimed' then
  return holder(ARGV[3]) or {}

elseif operation == 'status' then
  local owner, final_len = unpack(call('HMGET', prefix .. 'job:' .. ARGV[3], 'owner', 'len'))
  local len = final_len or call('HGET', running, ARGV[3])
  if owner and len then return { owner, len, final_len and '1' or '' } end

elseif operation == 'overdue' then
  local latest = now() + time
  answer = call('ZRANGEBYSCORE', leases, '-inf', latest - ARGV[3] - 1, 'WITHSCORES', 'LIMIT', 0, 1000)
  local ahead = call('ZREVRANGEBYSCORE', leases, '+inf', latest + 1, 'WITHSCORES', 'LIMIT', 0, 1000)
  for _, field in ipairs(ahead) do answer[#answer + 1] = field end
end
return answer
