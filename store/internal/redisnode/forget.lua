-- Drops a mark. KEYS: a key that never exists, and the mark.
return redis.call('DEL', KEYS[2])
