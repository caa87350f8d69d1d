-- Additions to schema.sql. Older clients go on working beside them.

-- The record of a job's latest runs. A write must raise the version.
CREATE TABLE IF NOT EXISTS baton_runs (
    name    BLOB    NOT NULL PRIMARY KEY,
    version INTEGER NOT NULL,
    data    BLOB    NOT NULL -- JSON
) STRICT;
