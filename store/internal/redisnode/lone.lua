-- The short way for a call with one step, of an exclusive claim that meets no
-- other. It does what steps.lua would, before the script has spent time on
-- defining functions, and answers with a bare number. In any doubt it falls
-- through, having changed nothing. batch.lua lists the keys and arguments.

if #KEYS == 4 and not REDISSON and redis.setresp then
  local try, args, lock = redis.pcall, ARGV, KEYS[3]
  if args[4] == 'leave' then
    local value = try('GET', lock)
    if type(value) == 'string' and value:find('baton1 ' .. args[5] .. ' ', 1, true) == 1 and try('DEL', lock) == 1 then
      return -1 -- LEFT
    end
  elseif args[7]:byte() == 120 and try('EXISTS', lock, KEYS[4]) == 0 then -- the body starts with "x"
    local time, last = redis.call('TIME'), try('GET', KEYS[1])
    local clock = time[1] .. ('00000' .. time[2]):sub(-6)
    local token, usable = clock, type(last) == 'string' and last:find('^%d+$')
    if REDLOCK then
      token = args[8]
      usable = usable and math.abs(token - clock) < 50000
    end
    if args[3] ~= '0' then
      local saved, guard = tonumber(try('LASTSAVE')) or 0, args[3] == '-1' and args[6] or args[3]
      usable = usable and saved > 1e9 and saved + 1 + guard / 1000 <= time[1] + 0
    end
    -- Numbers of the same length compare as text, which saves parsing them.
    if usable and #last == #token and last < token then
      local value = 'baton1 ' .. args[5] .. ' ' .. token .. ' ' .. clock:sub(1, -4) .. ' ' .. args[7]
      if try('SET', lock, value, 'PX', args[6]).ok then
        redis.call('SET', KEYS[1], token)
        return token + 0
      end
    end
  end
end

