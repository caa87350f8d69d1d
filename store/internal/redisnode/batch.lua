-- What the steps of one call share: the clock, the tokens and the restart guard.
--
-- The script is this file, queue.lua and steps.lua, in that order.
-- script.go puts constants before them: REDLOCK on a node of a Redlock, REDISSON
-- for Redisson's layout, CLUSTER, MAX_WAITERS and MAX_WAIT_TTL. The script has no
-- "#!lua" header, with which a full server would refuse releases too.
--
-- KEYS: the last token, a key that never exists, then for each step its lock
--       key and its queue key.
-- ARGV: what the wake-up channels start with, this client's id, the restart
--       guard in ms (0: none, -1: the claim's TTL), then for each step its op and
--       claim id. Every op but "leave" also has a TTL in ms, a body and a token.
--       The token is the one that a Redlock client proposes or has chosen.
--       Elsewhere it is "granted" if the client has been given the grant, or ''.

local call, format, match = redis.call, string.format, string.match
local channelStem, ownClient, guard = ARGV[1], ARGV[2], tonumber(ARGV[3])

-- redis.setresp came with Redis 6.0, so a newer server is spared the INFO.
if not redis.setresp then
  local version, major = match(tostring(redis.pcall('INFO', 'server')), 'redis_version:((%d+)%S*)')
  if major and tonumber(major) < 6 then
    return {err = 'BATON the server is Redis ' .. version .. '; upgrade it to 6.0 or later'}
  end
end

-- A step answers with a token, with one of these, or with an error's text.
local GONE, LEFT, FULL = 0, -1, -2
-- Or with {one of these, waiters ahead, ms to the next expiry, ms of guard left,
-- 1 if the holder is foreign}.
local WAITING, BUSY = 1, 2

-- Writes a whole number. '%.0f' is slow, and '%d' may have only 32 bits.
local function digits(number)
  local low = number % 1e9
  return low == number and format('%d', low) or format('%d%09d', (number - low) / 1e9, low)
end

local micros, now, nowText

local function readClock()
  if not micros then
    local time = call('TIME')
    micros = time[1] * 1000000 + time[2]
    now = math.floor(micros / 1000)
    nowText = digits(now)
  end
end

local lastToken, lastTokenText

local function readLastToken()
  if not lastToken then
    local text = call('GET', KEYS[1]) or '0'
    if not match(text, '^%d+$') or tonumber(text) > 9e15 then
      error({err = 'BATON the key of the last token is malformed; delete it'})
    end
    lastToken = tonumber(text)
  end
end

-- Tokens follow the clock, so they keep rising if the last one is lost. A
-- Redlock client proposes one, so that its nodes can agree in one round; a
-- proposal must rise too, and lie near the clock.
local function nextToken(proposal)
  readLastToken()
  if not REDLOCK or not proposal then
    lastToken = math.max(lastToken + 1, micros)
  else
    local near, token = 50000, tonumber(proposal)
    if token <= math.max(lastToken, micros - near) or token > math.max(lastToken, micros) + near then
      token = math.max(lastToken + 1, micros - near / 2)
    end
    lastToken = token
  end
  lastTokenText = digits(lastToken)
  return lastTokenText
end

-- The server started within a second after `started`, and not after `saved`.
local started, saved

-- Returns for how many more ms the server may have forgotten a live claim.
local function guardLeft(ttl)
  local span = 1000 + (guard < 0 and tonumber(ttl) or guard)
  readClock()
  if not saved then
    -- LASTSAVE begins as the time of the start, and costs far less than INFO.
    -- On Garnet it begins as 0, so a time before the year 2001 proves nothing.
    local seconds = tonumber(redis.pcall('LASTSAVE')) or 0
    saved = seconds > 1e9 and seconds * 1000 or math.huge
  end
  if saved + span <= now then
    return 0
  end
  if not started then
    local info = redis.pcall('INFO', 'server')
    local uptime = type(info) == 'string' and match(info, 'uptime_in_seconds:(%-?%d+)')
    if not uptime then
      error({err = 'NOPERM the restart guard needs the uptime from the INFO command; allow INFO, or turn the guard off'})
    end
    started = (math.floor(now / 1000) - uptime) * 1000
  end
  return math.max(0, started + span - now)
end
