-- The two steps of a busy mutex: a release that hands the name on, and a join that waits.
-- Each does what queue.lua would, with less work. In any doubt it returns nil, and has
-- changed nothing. They are only for the plain layout, with no guard going on and no copies
-- to keep.
-- claims.lua describes the keys and their members.

-- Returns the id of a lock's exclusive holder, if someone waits for it.
local function awaitedHolder(lock)
  local value = try('GET', lock)
  return type(value) == 'string' and match(value, '^baton1%+([^%s*]+) [1-9]%d* %d+ x %d+ %d+ %-?%d+ ')
end

-- Passes a name from its holder to the first waiter, if that is exclusive too.
local function handOver(lock, queue, id)
  local waiters = awaitedHolder(lock) == id and call('ZRANGEBYLEX', queue, '[w', '(x', 'LIMIT', '0', '2')
  local place, heir = match(waiters and waiters[1] or '', '^w(%d+) (%S+)$')
  local member = heir and claimMember(queue, heir)
  local ownPlace, expiry, client, presence, body =
    match(member or '', '^c%S+ (%d+) (%d+) (%S+) 0 (0?)[1-9]%d* (x %d+ %d+ %-?%d+ .*)$')
  readClock()
  if not body or ownPlace ~= place or tonumber(expiry) <= now or not pcall(readLastToken)
    or presence ~= '' and client ~= ownClient and subscribers(client) == 0 then
    return nil
  end
  local token = nextToken()
  call('ZREM', queue, member, waiters[1], 'e' .. expiry .. ' ' .. heir)
  call('SET', lock, (waiters[2] and 'baton1+' or 'baton1 ') .. heir .. ' ' .. token .. ' ' .. nowText .. ' ' .. body,
    'PX', digits(expiry - now))
  try('PUBLISH', channelStem .. client, 'baton1 ' .. heir .. ' ' .. token)
  return LEFT
end

-- Adds a new claim to the waiters of an exclusive holder.
local function waitInLine(lock, queue, id, ttl, body)
  local holder = awaitedHolder(lock)
  if not holder or holder == id or claimMember(queue, id) then
    return nil
  end
  readClock()
  local soonest = tonumber(match(call('ZRANGEBYLEX', queue, '[e', '(f', 'LIMIT', '0', '1')[1] or '', '^e(%d+) ') or 0)
  local tail = match(call('ZREVRANGEBYLEX', queue, '(x', '[w', 'LIMIT', '0', '1')[1] or '', '^w(%d+) ')
  local ahead, holderLeft = call('ZLEXCOUNT', queue, '[w', '(x'), call('PTTL', lock)
  if not tail or soonest <= now or ahead >= MAX_WAITERS or holderLeft < 0 then
    return nil
  end
  local life = math.min(tonumber(ttl), MAX_WAIT_TTL) + 1
  local place, expiry = pad(math.max(tail + 1, now)), pad(now + life)
  local rest = ownClient .. (subscribers(ownClient) > 0 and ' 0 0' or ' 0 ') .. nowText .. ' ' .. body
  call('ZADD', queue, '0', 'c' .. id .. ' ' .. place .. ' ' .. expiry .. ' ' .. rest,
    '0', 'e' .. expiry .. ' ' .. id, '0', 'w' .. place .. ' ' .. id)
  if call('PTTL', queue) <= life then
    call('PEXPIRE', queue, digits(life))
  end
  return {WAITING, ahead, math.min(holderLeft, soonest - now, life) + 1, 0}
end
