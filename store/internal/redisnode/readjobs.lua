-- Reads jobs, and changes nothing.
--
-- KEYS: a key that never exists, then for each name its mark and its run log.
-- Answers the value of each mark and log: '' if there is none, and 0 if the key
-- is not a string.

local probe = redis.pcall('DEL', KEYS[1])
if type(probe) == 'table' and string.find(probe.err, 'READONLY') then
  return probe -- a replica's data may be stale
end

local answer = {}
for k = 2, #KEYS do
  local value = redis.pcall('GET', KEYS[k]) or ''
  if type(value) == 'table' and not string.find(value.err, 'WRONGTYPE') then
    return value
  end
  answer[k - 1] = type(value) == 'string' and value or 0
end
return answer
