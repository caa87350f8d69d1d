-- The table of rowlock.Fence on SQLite: the highest token seen for each name.
-- Names are bytes, so that no collation makes two of them equal.
CREATE TABLE IF NOT EXISTS baton_fence (
    name  BLOB NOT NULL PRIMARY KEY,
    token INTEGER NOT NULL
) WITHOUT ROWID;

-- No lock has the empty name. Its row holds the version of this format.
INSERT INTO baton_fence (name, token) VALUES (x'', 1)
ON CONFLICT (name) DO NOTHING;
