-- Reads names, and changes nothing.
--
-- KEYS: a key that never exists, then for each name its lock, queue and mark.
-- Answers the time in ms, then for each name: the text of the lock key, its PTTL,
-- the queue's claim records, and the mark.

local probe = redis.pcall('DEL', KEYS[1])
if type(probe) == 'table' and string.find(probe.err, 'READONLY') then
  return probe -- a replica's data may be stale
end

-- Returns what the lock key says, or an error if it has another type. For a hash
-- that has one field and is not Baton's, that is the name of the field.
local function lockText(key)
  if not REDISSON then
    -- A foreign value can be of any size; Baton's own are shorter than this.
    return redis.pcall('GETRANGE', key, '0', '1023')
  end
  return redis.pcall('HGET', key, 'baton1')
    or redis.call('HLEN', key) == 1 and 'field ' .. string.sub(redis.call('HKEYS', key)[1], 1, 100)
end

local time = redis.call('TIME')
local answer = {time[1] * 1000 + math.floor(time[2] / 1000)}
for k = 2, #KEYS, 3 do
  local text = lockText(KEYS[k])
  if type(text) == 'table' and not string.find(text.err, 'WRONGTYPE') then
    return text
  end
  answer[#answer + 1] = {
    type(text) == 'string' and text or '',
    redis.call('PTTL', KEYS[k]),
    redis.pcall('ZRANGEBYLEX', KEYS[k + 1], '[c', '(d'),
    redis.pcall('GET', KEYS[k + 2]) or '',
  }
end
return answer
