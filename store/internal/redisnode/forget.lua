-- Forgets a job. KEYS: a key that never exists, the mark and the run log.
return redis.call('DEL', KEYS[2], KEYS[3])
