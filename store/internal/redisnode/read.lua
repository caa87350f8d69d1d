-- Reads names, and changes nothing.
--
-- KEYS: a key that never exists, then for each name its lock, queue and mark.
-- Answers the time in ms, then for each name: the start of the lock key's value
-- ('' if it is no string), its PTTL, the queue's claim records, and the mark.

local probe = redis.pcall('DEL', KEYS[1])
if type(probe) == 'table' and string.find(probe.err, 'READONLY') then
  return probe -- a replica's data may be stale
end

local time = redis.call('TIME')
local answer = {time[1] * 1000 + math.floor(time[2] / 1000)}
for k = 2, #KEYS, 3 do
  -- A foreign value can be of any size; Baton's own are shorter than this.
  local value = redis.pcall('GETRANGE', KEYS[k], '0', '1023')
  if type(value) == 'table' and not string.find(value.err, 'WRONGTYPE') then
    return value
  end
  answer[#answer + 1] = {
    type(value) == 'string' and value or '',
    redis.call('PTTL', KEYS[k]),
    redis.pcall('ZRANGEBYLEX', KEYS[k + 1], '[c', '(d'),
    redis.pcall('GET', KEYS[k + 2]) or '',
  }
end
return answer
