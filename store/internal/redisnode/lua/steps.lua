-- Runs the steps in order, and answers each.
--
-- Each step has the keys of its lock and its queue. Steps that are alike form a run,
-- whose arguments are OP, COUNT, the terms, and the ID of each step. "leave" has no
-- terms. Those of other ops are TTL in ms, BODY and TOKEN. BODY is empty unless the
-- op can create a claim. TOKEN is the one that a Redlock client proposes or chose.
-- "keep" is the renewal of a holder that can take its claim back. It also has the
-- key of the mark, its own TOKEN, the EPOCH of its last answer, and its mark's TICK.
--
-- In place of steps, a call can have "job", a function of jobs.lua and its arguments.
-- A call with neither only checks the epoch.
--
-- With a guard, four values follow the answers: the epoch, how many replicas the
-- server has had, whether the small scripts may be used, and the next call's hint.

local definedQueueStep

local function queueStep(...)
  definedQueueStep = definedQueueStep or defineQueue()
  return definedQueueStep(...)
end

local doubtful -- whether any step may have written nothing

-- Answers a renewal or a grant that needs only the lock key, and returns nil for any
-- other step.
local function uncontendedStep(lock, queue, op, id, ttl, body, token)
  if op == 'renew' then
    local value = copies == NOTHING and try('GET', lock)
    local holder, held = match(type(value) == 'string' and value or '', '^baton1[ +](%S+) ([1-9]%d*) %d+ x ')
    if holder == id and call('PTTL', lock) <= tonumber(ttl) then
      call('PEXPIRE', lock, ttl)
      return tonumber(held)
    end
  elseif string.sub(body, 1, 1) == 'x' and call('EXISTS', lock, queue) == 0 then
    readClock()
    local value = 'baton1 ' .. id .. ' ' .. nextToken(token) .. ' ' .. nowText .. ' ' .. body
    if copies == NOTHING or call('HSETNX', record, 'claim ' .. lock, digits(now + ttl) .. ' ' .. value) == 1 then
      call('SET', lock, value, 'NX', 'PX', ttl)
      return lastToken
    end
  end
end

local function step(lock, queue, mark, op, id, ttl, body, token, claimEpoch, tick)
  if op == 'keep' and guardLeft == 0 then
    op, body = 'renew', ''
  elseif op == 'keep' then
    local answer = queueStep(lock, queue, op, id, ttl, body, token, claimEpoch)
    if answer ~= GONE and tick ~= '0' then
      defineJobs(queueStep).restoreMark(mark, id, tick)
    end
    doubtful = true
    return answer
  elseif op ~= 'leave' then
    local left = GUARD_TTL and body ~= '' and math.max(guardLeft, epochStart + ttl - now) or guardLeft
    if left > 0 then
      doubtful = true
      return {GUARDED, left, call('HGET', record, 'cause')}
    end
  end
  local plain = not (REDLOCK or REDISSON) and copies == NOTHING and guardLeft == 0
  local answer = op == 'leave' and plain and handOver(lock, queue, id)
    or op ~= 'leave' and not REDISSON and uncontendedStep(lock, queue, op, id, ttl, body, token)
    or op == 'join' and plain and waitInLine(lock, queue, id, ttl, body)
  if answer then
    return answer
  end
  doubtful = true
  return queueStep(lock, queue, op, id, ttl, body, token)
end

local function answerOf(ok, answer)
  if ok then
    return answer
  end
  doubtful = true
  return type(answer) == 'table' and answer.err or tostring(answer)
end

local unpack = unpack or table.unpack
local answers, keys, args = {}, KEYS, ARGV
local k, a = 4, 5 -- where the next step's keys start, and the next argument

-- Takes the next steps, up to the argument last, for as long as they are releases of
-- exclusive holders that nobody waits for.
local function leaveTogether(last)
  local locks, listed, n = {}, {}, 0
  for i = a, last do
    local lock = keys[k + 2 * n]
    local value = try('GET', lock)
    if type(value) ~= 'string' or match(value, '^baton1 (%S+) ') ~= args[i] or listed[lock] then
      break
    end
    n = n + 1
    locks[n], listed[lock] = lock, true
  end
  if n > 0 then
    call('DEL', unpack(locks))
  end
  for i = 1, n do
    if copies ~= NOTHING then
      call('HDEL', record, 'claim ' .. locks[i])
    end
    answers[#answers + 1], k, a = LEFT, k + 2, a + 1
  end
end

-- Takes the exclusive claims up to the argument last, if all their names are free. The
-- names differ, so they share one token.
local function grantTogether(last, ttl, body)
  if call('EXISTS', unpack(keys, k, k + 2 * (last - a) + 1)) == 0 then
    readClock()
    local rest = ' ' .. nextToken() .. ' ' .. nowText .. ' ' .. body
    while a <= last and call('SET', keys[k], 'baton1 ' .. args[a] .. rest, 'NX', 'PX', ttl) do
      answers[#answers + 1], k, a = lastToken, k + 2, a + 1
    end
  end
end

-- Takes a run. A step that fails together with others is taken again alone, which
-- reports the error.
local function takeRun()
  local op, count = args[a], tonumber(args[a + 1])
  local terms = op == 'leave' and 0 or op == 'keep' and 5 or 3
  local ttl, body, token, claimEpoch, tick = unpack(args, a + 2, a + 1 + terms)
  a = a + 2 + terms
  local last = a + count - 1
  if count > 1 and (op == 'join' or op == 'try') and string.sub(body, 1, 1) == 'x'
    and not (REDLOCK or REDISSON or GUARD_TTL) and copies == NOTHING and guardLeft == 0 then
    pcall(grantTogether, last, ttl, body)
  end
  while a <= last do
    if op == 'leave' and not REDISSON then
      pcall(leaveTogether, last)
    end
    if a <= last then
      answers[#answers + 1] = answerOf(pcall(step, keys[k], keys[k + 1], keys[k + 2], op, args[a], ttl, body, token, claimEpoch, tick))
      k, a = k + (op == 'keep' and 3 or 2), a + 1
    end
  end
end

local refusal = GUARD > 0 and checkEpoch(ARGV[1], ARGV[5])
if refusal then
  return refusal
end

if args[a] == 'job' then
  -- A run that has ended is recorded even on a full server.
  refusal = beginWriting()
  answers[1] = refusal or answerOf(pcall(defineJobs(queueStep)[args[a + 1]], unpack(args, a + 2)))
else
  while args[a] do
    takeRun()
  end
  -- A step that wrote nothing may have read a replica's stale data. Failing the
  -- whole call also makes the client drop this connection.
  refusal = doubtful and beginWriting()
end
if refusal then
  return refusal
end
if lastTokenText then
  call('SET', tokenKey, lastTokenText)
end
if GUARD > 0 then
  local n = #answers
  answers[n + 1], answers[n + 2], answers[n + 3], answers[n + 4] = epoch, replicas, calm, hintForNextCall
end
return answers
