-- Takes one step of a busy mutex, as steps.lua would, and takes the same keys and
-- arguments. In any doubt it answers 0. script.go puts call.lua and mutex.lua before it.

-- epoch.lua says until when this script need not check the epoch.
readClock()
if GUARD > 0 and tonumber(call('HGET', record, 'calm') or 0) < micros then
  return 0
end

-- The main script is the one to report an error.
local ok, answer
if ARGV[5] == 'leave' then
  ok, answer = pcall(handOver, KEYS[4], KEYS[5], ARGV[7])
else
  ok, answer = pcall(waitInLine, KEYS[4], KEYS[5], ARGV[10], ARGV[7], ARGV[8])
end
if lastTokenText then
  call('SET', tokenKey, lastTokenText)
end
return ok and answer and {answer} or 0
