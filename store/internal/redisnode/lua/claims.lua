-- How the claims of a name are stored: in the lock key and the queue key. This
-- file and queue.lua are the body of defineQueue, so they are run only when needed.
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
-- A waiter's SINCE can have leading zeros. One says that the server has seen the
-- waiter's client subscribed. If that subscription is gone when the waiter's turn
-- comes, the client has probably died, and the waiter is skipped: it gets a second
-- zero and loses its "w" member. It keeps its place, and its next step puts it back.
--
-- A server that evicts keys can drop either key, since both have an expiry. There
-- the epoch's record, which has none, holds copies to restore them from:
--   claim LOCKKEY       EXPIRY and the lock key's text
--   claim QUEUEKEY ID   EXPIRY and the "c" member of a shared holder

local SUBSCRIBED, SKIPPED = '0', '00'

-- The state of the name that the current step is about.
local lock, queue
local kind -- 'free', 'sole', 'shared' or 'foreign'
local flag -- '+' if someone waits, else ' '
local sole -- the exclusive holder
local count, weight -- of the shared holders
local changed -- whether the step has written to the queue key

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

local function parseClaim(member)
  local c = {}
  c.id, c.place, c.expiry, c.client, c.token, c.presence, c.since, c.body =
    match(member, '^c(%S+) (%d+) (%d+) (%S+) (%d+) (0?0?)(%d+) (.*)$')
  return withMode(c) or malformed()
end

local function find(id)
  local member = claimMember(queue, id)
  return member and parseClaim(member)
end

-- Returns a claim's three members. A claim that has only two repeats the second.
local function membersOf(c)
  local whole = table.concat({'c' .. c.id, c.place, c.expiry, c.client, c.token, c.presence .. c.since, c.body}, ' ')
  if c.token == '0' then
    local byExpiry = 'e' .. c.expiry .. ' ' .. c.id
    return whole, byExpiry, c.presence == SKIPPED and byExpiry or 'w' .. c.place .. ' ' .. c.id
  end
  local byExpiry = 'h' .. c.expiry .. ' ' .. c.id
  return whole, byExpiry, c.limit > 0 and 'l' .. pad(c.limit) .. ' ' .. c.id or byExpiry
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
  if copies ~= NOTHING and claim.token ~= '0' then
    call('HSET', record, 'claim ' .. queue .. ' ' .. claim.id, claim.expiry .. ' ' .. a)
  end
  changed = true
end

local function remove(claim)
  call('ZREM', queue, membersOf(claim))
  if copies ~= NOTHING and claim.token ~= '0' then
    call('HDEL', record, 'claim ' .. queue .. ' ' .. claim.id)
  end
  changed = true
end

local function readLock()
  kind, flag, sole, count, weight = 'foreign', ' ', nil, 0, 0
  local value
  if REDISSON then
    value = try('HGET', lock, 'baton1') or call('EXISTS', lock) == 1 and ''
  else
    value = try('GET', lock)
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

local function copyLock(value, expiry)
  if copies ~= NOTHING then
    call('HSET', record, 'claim ' .. lock, digits(expiry) .. ' ' .. value)
  end
end

-- Redis 6.0 has no SET with PXAT. Counting from `now` can only end later.
local function writeLock(value, expiry)
  local ttl = digits(math.max(expiry - now, 1))
  if REDISSON then
    -- Redisson's read-write lock takes a hash without a mode for a free one.
    call('HSET', lock, 'baton1', value, 'mode', 'write')
    call('PEXPIRE', lock, ttl)
  else
    call('SET', lock, value, 'PX', ttl)
  end
  copyLock(value, expiry)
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

-- Redisson's locks wait on channels of their own. On Cluster these are shard
-- channels since its version 3.22.
local function wakeRedisson(stem, message)
  local channel = stem .. (match(lock, '{') and lock or '{' .. lock .. '}')
  try('PUBLISH', channel, message)
  if CLUSTER then
    try('SPUBLISH', channel, message)
  end
end

local function free()
  local waitedFor = flag == '+'
  kind, flag, sole, count, weight = 'free', ' ', nil, 0, 0
  if not REDISSON then
    call('DEL', lock)
  elseif call('HLEN', lock) > 1 + call('HEXISTS', lock, 'mode') then
    kind = 'foreign' -- the other fields are another client's
    call('HDEL', lock, 'baton1')
  else
    call('DEL', lock)
    -- 1 wakes the threads that already sleep, and 0 one that may be about to.
    wakeRedisson('redisson_lock__channel:', '0')
    wakeRedisson('redisson_rwlock:', '1')
    wakeRedisson('redisson_rwlock:', '0')
  end
  if copies ~= NOTHING then
    call('HDEL', record, 'claim ' .. lock)
  end
  if REDLOCK and waitedFor then
    try('PUBLISH', channelStem, 'baton1 ' .. lock)
  end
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

local function restoreLock()
  local expiry, rest = match(call('HGET', record, 'claim ' .. lock) or '', '^(%d+) baton1.(.*)')
  if expiry and tonumber(expiry) > now then
    beginWriting()
    writeLock('baton1+' .. rest, tonumber(expiry)) -- someone may wait
    readLock()
  end
end

local function restoreSharedHolders()
  beginWriting()
  count, weight = 0, 0
  local stem, cursor = 'claim ' .. queue .. ' ', '0'
  repeat
    local page = call('HSCAN', record, cursor, 'MATCH', 'claim *', 'COUNT', '1000')
    for i = 1, #page[2], 2 do
      local field = page[2][i]
      local id = string.sub(field, 1, #stem) == stem and match(field, '^%S+$', #stem + 1)
      if id and not find(id) then
        local claim = parseClaim(match(page[2][i + 1], '^%d+ (.*)'))
        add(claim)
        count, weight = count + 1, weight + claim.weight
      end
    end
    cursor = page[1]
  until cursor == '0'
  writeShared()
end

-- Reads the state of a name, restores what was evicted and drops what has expired.
local function open(lockKey, queueKey)
  lock, queue, changed = lockKey, queueKey, false
  readClock()
  readLock()
  if kind == 'free' and copies ~= NOTHING then
    restoreLock()
  end
  if kind == 'shared' and copies ~= NOTHING and not first('h') then
    restoreSharedHolders()
  end
  if kind == 'shared' and not first('h') then
    -- The queue key is lost. Its holders have not been told, and can no longer be
    -- counted down, so the lock key is left to expire.
    kind, count, weight = 'foreign', 0, 0
  end
  local expired = pad(now + 1)
  dropAll('e', expired)
  -- Shared holders last only as long as the lock key stands for them.
  dropAll('h', kind == 'shared' and expired or nil)
end

-- Has the queue key last as long as its claims.
local function close()
  if changed then
    local expiry = math.max(numberOf(last('e')) or 0, kind == 'shared' and numberOf(last('h')) or 0)
    if expiry > 0 then
      call('PEXPIREAT', queue, digits(expiry))
    end
  end
end
