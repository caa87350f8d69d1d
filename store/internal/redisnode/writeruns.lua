-- Replaces a name's run log, "baton1 VERSION DATA", if the stored version is lower.
--
-- KEYS: a key that never exists, and the run log.
-- ARGV: the version and the data.
-- Answers 1 if it wrote the log, and otherwise 0.

local start = redis.call('GETRANGE', KEYS[2], '0', '31')
local stored = start == '' and '0' or string.match(start, '^baton1 (%d+) ')
if not stored then
  return {err = 'BATON the run log of this name is malformed, or of a newer format; forget the name'}
end
if tonumber(stored) >= tonumber(ARGV[1]) then
  redis.call('DEL', KEYS[1]) -- fails on a replica, whose data may be stale
  return 0
end
redis.call('SET', KEYS[2], 'baton1 ' .. ARGV[1] .. ' ' .. ARGV[2])
return 1
