-- Moves a name's mark, "baton1 TICK ID", up to a tick while a claim holds.
--
-- KEYS: a key that never exists, the lock, the queue and the mark.
-- ARGV: the claim's id in the lock key, its id for the mark, and the tick.

local MARKED, PASSED, NOT_HELD = 1, 2, 3
local id, by, tick = ARGV[1], ARGV[2], ARGV[3]

local function holds()
  local value
  if REDISSON then
    value = redis.pcall('HGET', KEYS[2], 'baton1')
  else
    value = redis.pcall('GET', KEYS[2])
  end
  local holder = type(value) == 'string' and string.match(value, '^baton1[ +](%S+) ')
  if holder ~= '*' then
    return holder == id
  end
  local record = redis.call('ZRANGEBYLEX', KEYS[3], '[c' .. id .. ' ', '(c' .. id .. '!')[1]
  local expiry = string.match(record or '', '^%S+ %d+ (%d+) %S+ [1-9]')
  local time = redis.call('TIME')
  return expiry and tonumber(expiry) > time[1] * 1000 + time[2] / 1000
end

redis.call('DEL', KEYS[1]) -- fails on a replica, whose data may be stale

local mark, wanted = redis.call('GET', KEYS[4]), 'baton1 ' .. tick .. ' ' .. by
local at = mark and string.match(mark, '^baton1 (%-?%d+) %S+$')
if mark and not at then
  return {err = 'BATON the mark of this name is malformed; forget it'}
end
if mark ~= wanted then
  if not holds() then
    return NOT_HELD
  elseif at and tonumber(at) >= tonumber(tick) then
    return PASSED
  end
end
-- A repeat writes too, as WAIT covers only what its own connection wrote.
redis.call('SET', KEYS[4], wanted)
return MARKED
