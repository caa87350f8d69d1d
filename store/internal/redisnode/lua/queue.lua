-- The rule of the queue: every step but those of an uncontended exclusive claim.

local function admits(claim)
  if kind ~= 'shared' or not claim.shared then
    return kind == 'free'
  end
  local limit = math.min(numberOf(first('l')) or math.huge, claim.limit > 0 and claim.limit or math.huge)
  return weight + claim.weight <= limit
end

local function grant(claim, token)
  claim.token, claim.presence, claim.since = token, '', nowText
  if claim.shared then
    add(claim)
    kind, count, weight = 'shared', count + 1, weight + claim.weight
    writeShared()
  else
    kind, sole, flag = 'sole', claim, first('w') and '+' or ' '
    writeLock(soleValue(), tonumber(claim.expiry))
  end
end

-- Takes the holder's release off the short path, which wakes nobody.
local function askForWakeUp()
  if flag == ' ' and (kind == 'sole' or kind == 'shared') and not REDISSON then
    flag = '+'
    call('SETRANGE', lock, '6', flag)
  end
end

local function ownPresence()
  return subscribers(ownClient) > 0 and SUBSCRIBED or ''
end

local function setPresence(waiter, presence)
  if waiter.presence ~= presence then
    remove(waiter)
    waiter.presence = presence
    add(waiter)
    askForWakeUp()
  end
end

local function seemsDead(waiter)
  return waiter.presence == SUBSCRIBED and waiter.client ~= ownClient and subscribers(waiter.client) == 0
end

-- Grants to the head of the queue, and reports whether it changed any claim.
-- The claim with the id `asking` gets no message, as the step answers it.
local function promote(asking)
  local any = false
  while guardLeft == 0 and (kind == 'free' or kind == 'shared') do
    local member = first('w')
    local claim = member and claimOf(member)
    if claim and seemsDead(claim) then
      setPresence(claim, SKIPPED)
    elseif claim and admits(claim) then
      local token = nextToken()
      remove(claim)
      grant(claim, token)
      if claim.id ~= asking then
        -- A user without channels must still be able to release.
        try('PUBLISH', channelStem .. claim.client, 'baton1 ' .. claim.id .. ' ' .. token)
      end
    else
      break
    end
    any = true
  end
  return any
end

-- A claim gets its whole TTL only once it holds, so a dead waiter expires soon.
-- No step brings an expiry forward. Each writes, so that WAIT has a write to cover.
local function renew(claim, ttl)
  if claim == sole then
    ttl = math.max(ttl, call('PTTL', lock))
    call('PEXPIRE', lock, digits(ttl))
    if REDISSON then
      call('HSETNX', lock, 'mode', 'write')
    end
    return copyLock(soleValue(), now + ttl)
  end
  local waits = claim.token == '0'
  remove(claim)
  claim.expiry = pad(math.max(tonumber(claim.expiry), now + 1 + (waits and math.min(ttl, MAX_WAIT_TTL) or ttl)))
  add(claim)
  if not waits then
    writeShared()
  end
end

local function raiseLastToken(token)
  readLastToken()
  if tonumber(token) > lastToken then
    lastToken, lastTokenText = tonumber(token), token
  end
end

-- Gives a Redlock claim the token that its client chose from all the votes.
local function setToken(claim, token)
  raiseLastToken(token)
  if claim == sole then
    claim.token = token
    return writeLock(soleValue(), now + call('PTTL', lock))
  end
  remove(claim)
  claim.token = token
  add(claim)
end

local function notYet(state, ahead)
  local holder = kind == 'shared' and numberOf(first('h'))
  local expiry = holder and holder - now or call('PTTL', lock)
  if expiry >= 0 and ahead > 0 then
    expiry = math.min(expiry, (numberOf(first('e')) or math.huge) - now)
  end
  return {state, ahead, expiry + 1, kind == 'foreign' and 1 or 0}
end

local function answerFor(claim)
  if claim.token == '0' then
    return notYet(WAITING, call('ZLEXCOUNT', queue, '[w', '(w' .. claim.place))
  end
  return tonumber(claim.token)
end

local function newClaim(id, ttl, body)
  return withMode({
    id = id, place = '0', expiry = pad(now + ttl + 1), client = ownClient, token = '0', presence = '', since = nowText, body = body,
  })
end

-- Grants, queues or refuses a claim that is not stored yet.
local function enter(op, claim, ttl, proposal)
  local tail = last('w')
  if not tail and admits(claim) then
    grant(claim, nextToken(proposal))
  elseif op ~= 'join' then
    if op == 'bid' then
      askForWakeUp()
    end
    return notYet(BUSY, 0)
  elseif call('ZLEXCOUNT', queue, '[w', '(x') >= MAX_WAITERS then
    return FULL
  else
    -- Places follow the clock, so that a new one is behind those of skipped waiters.
    claim.place, claim.presence = pad(math.max((numberOf(tail) or 0) + 1, now)), ownPresence()
    claim.expiry = pad(now + math.min(ttl, MAX_WAIT_TTL) + 1)
    add(claim)
    askForWakeUp()
  end
  return answerFor(claim)
end

local function lookUp(id)
  return sole and sole.id == id and sole or find(id)
end

-- Returns the highest token among the holders that a claim conflicts with, or 0.
local function newestRival(claim)
  local token = sole and tonumber(sole.token) or 0
  if kind == 'shared' and not claim.shared then
    for _, member in ipairs(call('ZRANGEBYLEX', queue, '[c', '(d')) do
      token = math.max(token, tonumber(parseClaim(member).token))
    end
  end
  return token
end

-- Restores a holder that the server has forgotten. A rival with a lower token had
-- ended before this claim was granted, and only a snapshot has brought it back.
local function takeBack(claim, token, asWaiter)
  if kind == 'foreign' or newestRival(claim) >= tonumber(token) then
    return GONE
  end
  beginWriting()
  if asWaiter then
    remove(asWaiter)
  end
  if sole then
    free()
  elseif not claim.shared then
    dropAll('h')
  end
  raiseLastToken(token)
  grant(claim, token)
  return tonumber(token)
end

local function leave(id)
  local claim = lookUp(id)
  if claim then
    drop(claim)
  elseif copies ~= NOTHING and match(call('HGET', record, 'claim ' .. lock) or '', '^%d+ baton1.(%S+)') == id then
    call('HDEL', record, 'claim ' .. lock) -- the key was evicted, and a foreign client took it
  end
  promote(id)
  -- During a guard, a claim that is missing was forgotten while its lease was good.
  return (claim or guardLeft > 0) and LEFT or GONE
end

local function apply(op, id, ttl, body, token, claimEpoch)
  if op == 'leave' then
    return leave(id)
  end
  local claim = lookUp(id)
  if op == 'keep' and not (claim and claim.token ~= '0') then
    return tonumber(claimEpoch) == epoch and GONE or takeBack(newClaim(id, ttl, body), token, claim)
  end
  if claim and claim.token == '0' and op == 'join' and claim.client ~= ownClient then
    -- The claim has moved to this client, which is now the one to wake.
    remove(claim)
    claim.client = ownClient
    add(claim)
  end
  if claim and claim.token == '0' and claim.client == ownClient then
    setPresence(claim, ownPresence())
  end
  if promote(id) and claim then
    claim = lookUp(id)
  end
  if not claim then
    return body == '' and GONE or enter(op, newClaim(id, ttl, body), ttl, token)
  elseif op == 'adopt' then
    setToken(claim, token)
  elseif op ~= 'poll' then
    renew(claim, ttl)
  end
  return answerFor(claim)
end

return function(lockKey, queueKey, op, id, ttl, ...)
  open(lockKey, queueKey)
  local answer = apply(op, id, tonumber(ttl or 0), ...)
  close()
  return answer
end
