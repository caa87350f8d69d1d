-- Every step but those of an uncontended exclusive claim. The functions are
-- defined only when a step needs them.
--
-- The lock key says who holds:
--   baton1 ID TOKEN SINCE BODY      one exclusive claim
--   baton1 * COUNT WEIGHT ID        the shared claims in the queue key
-- where BODY is "x|s WEIGHT LIMIT TICK OWNER". A "+" in place of the first
-- space says that someone waits. Anything else is a foreign holder. In Redisson's
-- layout the lock key is a hash, which has this text in the field "baton1".
--
-- The queue key is one sorted set, so it expires, moves or is lost as a whole.
-- All scores are 0, and the first letter of a member picks an index:
--   cID PLACE EXPIRY CLIENT TOKEN SINCE BODY    each waiter and shared holder
--   wPLACE ID     waiters in order of arrival
--   eEXPIRY ID    waiters by expiry
--   hEXPIRY ID    holders by expiry
--   lLIMIT ID     holders that have a limit, by limit
-- Numbers that sort have 15 digits, and times are Unix ms.
--
-- A waiter's SINCE can have leading zeros, which older clients read as the same
-- number. One zero says that the server has seen the waiter's client subscribed.
-- If that subscription is gone when the waiter's turn comes, the client has
-- probably died, and the waiter is skipped: it gets a second zero and loses its
-- "w" member. It keeps its place, and its next step puts it back.
local function defineQueue()
  local SUBSCRIBED, SKIPPED = '0', '00'

  -- The state of the name that the current step is about.
  local lock, queue
  local kind -- 'free', 'sole', 'shared' or 'foreign'
  local flag -- '+' if someone waits, else ' '
  local sole -- the exclusive holder
  local count, weight -- of the shared holders
  local changed -- whether the step has written to the queue key

  local function pad(number)
    local low = number % 1e9
    return format('%06d%09d', (number - low) / 1e9, low)
  end

  local function malformed()
    error({err = 'BATON the queue of this name is malformed'})
  end

  local function first(index, before)
    return call('ZRANGEBYLEX', queue, '[' .. index, '(' .. index .. (before or '~'), 'LIMIT', '0', '1')[1]
  end

  local function last(index)
    return call('ZREVRANGEBYLEX', queue, '(' .. index .. '~', '[' .. index, 'LIMIT', '0', '1')[1]
  end

  local function numberOf(member)
    return member and (tonumber(match(member, '^.(%d+) ')) or malformed())
  end

  local function withMode(claim)
    local mode, permits, limit = match(claim.body or '', '^([xs]) (%d+) (%d+) %-?%d+ ')
    claim.shared, claim.weight, claim.limit = mode == 's', tonumber(permits), tonumber(limit)
    return mode and claim
  end

  local function find(id)
    local member = first('c' .. id .. ' ')
    if not member then
      return nil
    end
    local c = {id = id}
    c.place, c.expiry, c.client, c.token, c.presence, c.since, c.body =
      match(member, '^%S+ (%d+) (%d+) (%S+) (%d+) (0?0?)(%d+) (.*)$')
    return withMode(c) or malformed()
  end

  -- Returns a claim's three members. A claim that has only two repeats the second.
  local function membersOf(c)
    local record = table.concat({'c' .. c.id, c.place, c.expiry, c.client, c.token, c.presence .. c.since, c.body}, ' ')
    if c.token == '0' then
      local byExpiry = 'e' .. c.expiry .. ' ' .. c.id
      return record, byExpiry, c.presence == SKIPPED and byExpiry or 'w' .. c.place .. ' ' .. c.id
    end
    local byExpiry = 'h' .. c.expiry .. ' ' .. c.id
    return record, byExpiry, c.limit > 0 and 'l' .. pad(c.limit) .. ' ' .. c.id or byExpiry
  end

  -- Returns the claim of an index's member. Removing the claim is sure to
  -- remove the member, so a loop over an index ends.
  local function claimOf(member)
    local claim = find(match(member, ' (%S+)$') or '') or malformed()
    local _, byExpiry, byPlace = membersOf(claim)
    return (member == byExpiry or member == byPlace) and claim or malformed()
  end

  local function add(claim)
    local a, b, c = membersOf(claim)
    call('ZADD', queue, '0', a, '0', b, '0', c)
    changed = true
  end

  local function remove(claim)
    call('ZREM', queue, membersOf(claim))
    changed = true
  end

  local function readLock()
    kind, flag, sole, count, weight = 'foreign', ' ', nil, 0, 0
    local value
    if REDISSON then
      value = redis.pcall('HGET', lock, 'baton1') or call('EXISTS', lock) == 1 and ''
    else
      value = redis.pcall('GET', lock)
    end
    if not value then
      kind = 'free'
    elseif type(value) == 'string' then
      local mark, id, a, b, rest = match(value, '^baton1([ +])(%S+) ([1-9]%d*) (%d+) (.*)$')
      if id == '*' then
        kind, flag, count, weight = 'shared', mark, tonumber(a), tonumber(b)
      elseif id and match(rest, '^x %d+ %d+ %-?%d+ ') then
        kind, flag, sole = 'sole', mark, {id = id, token = a, since = b, body = rest}
      end
    elseif not match(value.err, 'WRONGTYPE') then
      error(value)
    end
  end

  -- Redis 6.0 has no SET with PXAT. Counting from `now` can only end later.
  local function writeLock(value, expiry)
    local ttl = digits(math.max(expiry - now, 1))
    if REDISSON then
      call('HSET', lock, 'baton1', value)
      call('PEXPIRE', lock, ttl)
    else
      call('SET', lock, value, 'PX', ttl)
    end
  end

  local function soleValue()
    return 'baton1' .. flag .. table.concat({sole.id, sole.token, sole.since, sole.body}, ' ')
  end

  local function writeShared()
    local longest = last('h')
    if longest then
      local value = format('baton1%s* %s %s %s', flag, digits(count), digits(weight), match(longest, '%S*$'))
      writeLock(value, numberOf(longest))
    end
  end

  local function free()
    call('DEL', lock)
    if REDLOCK and flag == '+' then
      redis.pcall('PUBLISH', channelStem, 'baton1 ' .. lock)
    elseif REDISSON then
      -- On Cluster, Redisson subscribes to a shard channel since version 3.22.
      local channel = 'redisson_lock__channel:' .. (match(lock, '{') and lock or '{' .. lock .. '}')
      redis.pcall('PUBLISH', channel, '0')
      if CLUSTER then
        redis.pcall('SPUBLISH', channel, '0')
      end
    end
    kind, flag, sole, count, weight = 'free', ' ', nil, 0, 0
  end

  local function drop(claim)
    if claim == sole then
      return free()
    end
    remove(claim)
    if claim.token ~= '0' and kind == 'shared' then
      count, weight = count - 1, math.max(0, weight - claim.weight)
      if count == 0 then
        free()
      else
        writeShared()
      end
    end
  end

  local function dropAll(index, before)
    for member in function() return first(index, before) end do
      drop(claimOf(member))
    end
  end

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
      writeLock(soleValue(), claim.expiry)
    end
  end

  -- Takes the holder's release off the short path, which wakes nobody.
  local function askForWakeUp()
    if flag == ' ' and (kind == 'sole' or kind == 'shared') and not REDISSON then
      flag = '+'
      call('SETRANGE', lock, '6', flag)
    end
  end

  -- Returns how many subscribe to a client's channel, or -1 if the server cannot
  -- tell. A node of a Cluster counts only its own connections.
  local subscriberCounts = {}
  local function subscribers(client)
    if not subscriberCounts[client] then
      local reply = not CLUSTER and redis.pcall('PUBSUB', 'NUMSUB', channelStem .. client)
      subscriberCounts[client] = type(reply) == 'table' and tonumber(reply[2]) or -1
    end
    return subscriberCounts[client]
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
    while kind == 'free' or kind == 'shared' do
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
          redis.pcall('PUBLISH', channelStem .. claim.client, 'baton1 ' .. claim.id .. ' ' .. token)
        end
      else
        break
      end
      any = true
    end
    return any
  end

  local function extend(claim, ttl)
    if claim == sole then
      return call('PEXPIRE', lock, ttl)
    end
    remove(claim)
    claim.expiry = pad(now + ttl + 1)
    add(claim)
    if claim.token ~= '0' then
      writeShared()
    end
  end

  -- Gives a Redlock claim the token that its client chose from all the votes.
  local function setToken(claim, token)
    readLastToken()
    if tonumber(token) > lastToken then
      lastToken, lastTokenText = tonumber(token), token
    end
    if claim == sole then
      claim.token = token
      return call('SET', lock, soleValue(), 'KEEPTTL')
    end
    remove(claim)
    claim.token = token
    add(claim)
  end

  -- A claim gets its whole TTL only once its client may use it, so a dead waiter
  -- expires soon. A grant that the guard holds back is never shortened, since a
  -- step that was delayed cannot know that the grant has been handed out.
  local function renew(claim, ttl, heldBack)
    local waitTTL = math.min(ttl, MAX_WAIT_TTL)
    if claim.token == '0' then
      extend(claim, waitTTL)
    elseif not heldBack then
      extend(claim, ttl)
    elseif (claim == sole and call('PTTL', lock) or claim.expiry - now) <= waitTTL then
      extend(claim, waitTTL)
    end
  end

  local function notYet(state, ahead, guarded)
    local holder = kind == 'shared' and numberOf(first('h'))
    local expiry = holder and holder - now or call('PTTL', lock)
    if expiry >= 0 and ahead > 0 then
      expiry = math.min(expiry, (numberOf(first('e')) or math.huge) - now)
    end
    return {state, ahead, expiry + 1, guarded, kind == 'foreign' and 1 or 0}
  end

  local function answerFor(claim, guarded, heldBack)
    if claim.token == '0' then
      return notYet(WAITING, call('ZLEXCOUNT', queue, '[w', '(w' .. claim.place), guarded)
    end
    return heldBack and {WAITING, 0, 0, guarded} or tonumber(claim.token)
  end

  -- Grants, queues or refuses a claim that is not stored yet.
  local function enter(op, claim, ttl, proposal, guarded)
    local tail = last('w')
    claim.expiry = pad(now + math.min(ttl, MAX_WAIT_TTL) + 1)
    if not tail and admits(claim) and (guarded == 0 or op == 'join') then
      if guarded == 0 then
        claim.expiry = pad(now + ttl + 1)
      end
      grant(claim, nextToken(proposal))
    elseif op ~= 'join' then
      if op == 'bid' then
        askForWakeUp()
      end
      return notYet(BUSY, 0, guarded)
    elseif call('ZLEXCOUNT', queue, '[w', '(x') >= MAX_WAITERS then
      return FULL
    else
      -- Places follow the clock, so that a new one is behind those of skipped waiters.
      claim.place, claim.presence = pad(math.max((numberOf(tail) or 0) + 1, now)), ownPresence()
      add(claim)
      askForWakeUp()
    end
    return answerFor(claim, guarded, guarded > 0)
  end

  local function lookUp(id)
    return sole and sole.id == id and sole or find(id)
  end

  local function apply(op, id, ttl, body, token, guarded)
    local claim = lookUp(id)
    if op == 'leave' then
      if claim then
        drop(claim)
      end
      promote(id)
      return claim and LEFT or GONE
    end
    if claim and claim.token == '0' and claim.client == ownClient then
      setPresence(claim, ownPresence())
    end
    if promote(id) and claim then
      claim = lookUp(id)
    end
    if not claim and body == '' then
      return GONE
    elseif not claim then
      claim = {id = id, place = '0', client = ownClient, token = '0', presence = '', since = nowText, body = body}
      return enter(op, withMode(claim), ttl, token, guarded)
    end
    -- The guard holds back a stored grant unless its client has been given it.
    -- Tries and Redlock's votes store nothing during a guard, so theirs are older.
    -- A grant's age would prove nothing: it may date from an earlier guard.
    local heldBack = guarded > 0 and token ~= 'granted' and op ~= 'try' and not REDLOCK
    if op == 'adopt' then
      setToken(claim, token)
    elseif op ~= 'poll' then
      renew(claim, ttl, heldBack)
    end
    return answerFor(claim, guarded, heldBack)
  end

  return function(lockKey, queueKey, ...)
    lock, queue, changed = lockKey, queueKey, false
    readClock()
    readLock()
    if kind == 'shared' and not first('h') then
      -- The queue key was evicted. Its holders have not been told, and can no
      -- longer be counted down, so the lock key is left to expire.
      kind, count, weight = 'foreign', 0, 0
    end
    local expired = pad(now + 1)
    dropAll('e', expired)
    -- Shared holders last only as long as the lock key stands for them.
    dropAll('h', kind == 'shared' and expired or nil)
    local answer = apply(...)
    if changed then
      local expiry = math.max(numberOf(last('e')) or 0, kind == 'shared' and numberOf(last('h')) or 0)
      if expiry > 0 then
        call('PEXPIREAT', queue, digits(expiry))
      end
    end
    return answer
  end
end
