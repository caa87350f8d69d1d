-- What the steps of one call share: the clock, the tokens and some helpers.
--
-- script.go joins this file and the others into one script, and puts constants
-- before them: REDLOCK on a node of a Redlock, REDISSON for Redisson's layout,
-- CLUSTER, GUARD in ms, GUARD_TTL for restart_guard=ttl, MAX_WAITERS and
-- MAX_WAIT_TTL.
--
-- The script runs under Lua 5.1, as in Redis, and 5.4, as in Dragonfly and Garnet.
-- It has no "#!lua" header, with which a full server would refuse releases too.
--
-- KEYS: a key that never exists, the last token, the epoch's record, and then
--       those of the steps; see steps.lua.
-- ARGV: a hint for epoch.lua, what the wake-up channels start with, this
--       client's id, how many replicas it waits for, and then those of the steps.

local call, try, format, match = redis.call, redis.pcall, string.format, string.match
local vacant, tokenKey, record = KEYS[1], KEYS[2], KEYS[3]
local channelStem, ownClient = ARGV[2], ARGV[3]

-- redis.setresp came with Redis 6.0, so a newer server is spared the INFO.
if not redis.setresp then
  local version, major = match(tostring(try('INFO', 'server')), 'redis_version:((%d+)%S*)')
  if major and tonumber(major) < 6 then
    return {err = 'BATON the server is Redis ' .. version .. '; upgrade it to 6.0 or later'}
  end
end

-- A step answers with a token, with one of these, or with an error's text.
local GONE, LEFT, FULL = 0, -1, -2
-- Or with {WAITING or BUSY, waiters ahead, ms to the next expiry, 1 if the holder
-- is foreign}, or with {GUARDED, ms left, what happened}.
local WAITING, BUSY, GUARDED = 1, 2, 3

-- Writes a whole number. '%.0f' is slow, and '%d' may have only 32 bits.
local function digits(number)
  local low = number % 1e9
  return low == number and format('%d', low) or format('%d%09d', (number - low) / 1e9, low)
end

-- Writes a whole number with 15 digits, so that it sorts as text.
local function pad(number)
  local low = number % 1e9
  return format('%06d%09d', (number - low) / 1e9, low)
end

-- Returns the member of a queue key that describes a claim; see claims.lua.
local function claimMember(queue, id)
  return call('ZRANGEBYLEX', queue, '[c' .. id .. ' ', '(c' .. id .. ' ~', 'LIMIT', '0', '1')[1]
end

-- Returns how many subscribe to a client's channel, or -1 if the server cannot
-- tell. A node of a Cluster counts only its own connections.
local subscriberCounts = {}
local function subscribers(client)
  if not subscriberCounts[client] then
    local reply = not CLUSTER and try('PUBSUB', 'NUMSUB', channelStem .. client)
    subscriberCounts[client] = type(reply) == 'table' and tonumber(reply[2]) or -1
  end
  return subscriberCounts[client]
end

-- Makes a write that changes nothing, and returns the error with which a replica
-- refuses it. A full server accepts it, and then the script's other writes too.
local function beginWriting()
  local reply = try('DEL', vacant)
  return type(reply) == 'table' and reply or nil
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
    local text = call('GET', tokenKey) or '0'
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
      token = math.max(lastToken + 1, micros - math.floor(near / 2))
    end
    lastToken = token
  end
  lastTokenText = digits(lastToken)
  return lastTokenText
end
