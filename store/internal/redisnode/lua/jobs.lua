-- Writes a name's mark, "baton1 TICK ID", and its run log, "baton1 VERSION DATA".
-- This file is the body of defineJobs(queueStep), so it is run only when needed.
--
-- Each such key has a field "job KEY" in the epoch's record, so that jobs are found
-- without a scan. Where any key can be evicted, the field holds a copy of the key.

local MARKED, PASSED, NOT_HELD, IN_DOUBT = 1, 2, 3, 4
local jobs = {}

local function read(key)
  return call('GET', key) or copies == CLAIMS_AND_JOBS and call('HGET', record, 'job ' .. key) or ''
end

local function write(key, value)
  call('SET', key, value)
  call('HSET', record, 'job ' .. key, copies == CLAIMS_AND_JOBS and value or '')
end

-- Returns the text of a mark, and its tick.
local function readMark(key)
  local mark = read(key)
  local tick = mark == '' and '0' or match(mark, '^baton1 (%-?%d+) %S+$')
  return mark, tonumber(tick or error({err = 'BATON the mark of this name is malformed; forget it'}))
end

-- A Redlock node knows a claim by its id, a dot and the number of an attempt.
local function markOf(id, tick)
  return 'baton1 ' .. tick .. ' ' .. match(id, '^[^.]*')
end

-- Reports whether the server may have forgotten a mark at or past the tick. The
-- client has seen the mark at seenTick, in seenEpoch.
local function inDoubt(tick, seenTick, seenEpoch)
  local range = call('HMGET', record, 'doubt_from', 'doubt_to')
  return tonumber(range[1]) < tick and tick <= tonumber(range[2]) or tick <= seenTick and seenEpoch ~= epoch
end

-- A Redlock write returns at a majority, so its copy for a slow node can arrive after a
-- later forget. The field "forgotten" of the record has the time of the node's last forget,
-- in microseconds. For this long afterwards, a write that does not give that time is refused.
local LATEST_ARRIVAL = 10000000

-- Returns the answer to a write that may be older than the last forget, which is the time
-- of that forget with a minus sign. Returns nil if the write may go on.
local function refusalAfterForget(givenTime)
  local time = REDLOCK and tonumber(call('HGET', record, 'forgotten') or '')
  if time and time ~= tonumber(givenTime) then
    readClock()
    return micros < time + LATEST_ARRIVAL and -time or nil
  end
end

-- Moves the mark up to a tick while the claim holds. KEYS: lock, queue and mark.
function jobs.mark(id, tick, seenTick, seenEpoch, forgotten)
  local refusal = refusalAfterForget(forgotten)
  if refusal then
    return refusal
  end
  local key, wanted = KEYS[6], markOf(id, tick)
  local mark, at = readMark(key)
  if mark ~= wanted then
    local token = queueStep(KEYS[4], KEYS[5], 'poll', id, '0', '')
    if type(token) ~= 'number' or token == GONE then
      return NOT_HELD
    elseif mark ~= '' and at >= tonumber(tick) then
      return PASSED
    end
  end
  -- A repeat writes too, as WAIT covers only what its own connection wrote.
  write(key, wanted)
  return GUARD > 0 and inDoubt(tonumber(tick), tonumber(seenTick), tonumber(seenEpoch)) and IN_DOUBT or MARKED
end

-- Puts back the mark of a holder that has taken its claim back.
function jobs.restoreMark(key, id, tick)
  local _, at = readMark(key)
  if at < tonumber(tick) then
    write(key, markOf(id, tick))
  end
end

local BAD_LOG = {err = 'BATON the run log of this name is malformed, or of a newer format; forget the name'}

-- Replaces the run log if its version is lower, and answers 1 if it did. KEYS: the log.
function jobs.runs(version, data)
  local log = read(KEYS[4])
  local stored = log == '' and '0' or match(log, '^baton1 (%d+) ')
  if not stored then
    error(BAD_LOG)
  elseif tonumber(stored) >= tonumber(version) then
    return 0
  end
  write(KEYS[4], 'baton1 ' .. version .. ' ' .. data)
  return 1
end

-- A Redlock node keeps the log as "baton2 PROMISED ACCEPTED EPOCH WRITERS VERSION DATA",
-- whose fields ballot.go describes. A "baton1" log counts as accepted before any ballot.

-- Promises a ballot if it is the highest yet. Answers 1 if it did, and the log. KEYS: the log.
function jobs.promise(ballot, forgotten)
  local refusal = refusalAfterForget(forgotten)
  if refusal then
    return refusal
  end
  local log = read(KEYS[4])
  local promised, rest = match(log, '^baton2 (%d+) (%d+ %d+ %S* %d+ .*)')
  if not promised then
    promised, rest = '0', '0 0  ' .. (log == '' and '0 ' or match(log, '^baton1 ([1-9]%d* .*)') or error(BAD_LOG))
  end
  if tonumber(promised) >= tonumber(ballot) then
    return {0, 'baton2 ' .. promised .. ' ' .. rest}
  end
  log = 'baton2 ' .. ballot .. ' ' .. rest
  write(KEYS[4], log)
  return {1, log}
end

-- Replaces the log if the ballot is the last that was promised, and the server has
-- forgotten nothing since. Answers 1 if it did. KEYS: the log.
function jobs.accept(ballot, promiseEpoch, writers, version, data)
  if match(read(KEYS[4]), '^baton2 (%d+) ') ~= ballot or tonumber(promiseEpoch) ~= (epoch or 0) then
    return 0
  end
  write(KEYS[4], table.concat({'baton2', ballot, ballot, promiseEpoch, writers, version, data}, ' '))
  return 1
end

-- Answers how many keys there were. KEYS: the mark and the run log.
function jobs.forget()
  call('HDEL', record, 'job ' .. KEYS[4], 'job ' .. KEYS[5])
  if REDLOCK then
    readClock()
    call('HSET', record, 'forgotten', digits(micros))
  end
  return call('DEL', KEYS[4], KEYS[5])
end

-- Writes something that replicas and the append-only file can then acknowledge.
function jobs.touch()
  return call('HINCRBY', record, 'touches', '1')
end

return jobs
