-- Runs the steps in order, and answers each. An exclusive claim that meets no
-- other lives in the lock key alone, and takes two commands a step.

local queueStep
local doubtful -- whether any step may have written nothing

-- Answers a step that needs only the lock key, and returns nil for any other.
local function uncontendedStep(lock, queue, op, id, ttl, body, token)
  if op == 'leave' then
    local value, own = redis.pcall('GET', lock), 'baton1 ' .. id .. ' '
    if type(value) == 'string' and string.sub(value, 1, #own) == own then
      call('DEL', lock)
      return LEFT
    end
  elseif op == 'renew' then
    local value = redis.pcall('GET', lock)
    local holder, held = match(type(value) == 'string' and value or '', '^baton1[ +](%S+) ([1-9]%d*) %d+ x ')
    if holder == id then
      call('PEXPIRE', lock, ttl)
      return tonumber(held)
    end
  elseif string.sub(body, 1, 1) == 'x' and call('EXISTS', lock, queue) == 0 then
    readClock()
    call('SET', lock, 'baton1 ' .. id .. ' ' .. nextToken(token) .. ' ' .. nowText .. ' ' .. body, 'NX', 'PX', ttl)
    return lastToken
  end
end

local function step(lock, queue, op, id, ttl, body, token)
  local guarded = guard ~= 0 and op ~= 'leave' and guardLeft(ttl) or 0
  local answer = guarded == 0 and not REDISSON and uncontendedStep(lock, queue, op, id, ttl, body, token)
  if answer then
    return answer
  end
  doubtful = true
  queueStep = queueStep or defineQueue()
  return queueStep(lock, queue, op, id, ttl, body, token, guarded)
end

local answers, keys, args, a = {}, KEYS, ARGV, 4
for i = 1, #keys / 2 - 1 do
  local k, last = 2 * i + 1, a + (args[a] == 'leave' and 1 or 4)
  local ok, answer = pcall(step, keys[k], keys[k + 1], unpack(args, a, last))
  a = last + 1
  if not ok then
    doubtful, answer = true, type(answer) == 'table' and answer.err or tostring(answer)
  end
  answers[i] = answer
end

if doubtful then
  -- A step that wrote nothing may have read a replica's stale data. Failing
  -- the whole call also makes the client drop this connection.
  local probe = redis.pcall('DEL', KEYS[2])
  if type(probe) == 'table' then
    return probe
  end
end
if lastTokenText then
  call('SET', KEYS[1], lastTokenText)
end
return answers
