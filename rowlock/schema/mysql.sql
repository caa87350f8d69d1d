-- The table of rowlock.Fence on MySQL and MariaDB: the highest token seen for each name.
-- Names are bytes, so that no collation makes two of them equal.
CREATE TABLE IF NOT EXISTS baton_fence (
    name  VARBINARY(512) NOT NULL PRIMARY KEY,
    token BIGINT NOT NULL
) ENGINE = InnoDB;

-- No lock has the empty name. Its row holds the version of this format.
INSERT INTO baton_fence (name, token) VALUES ('', 1)
ON DUPLICATE KEY UPDATE token = token;
