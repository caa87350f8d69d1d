-- Baton's schema for PostgreSQL. This file installs it, or upgrades that of an
-- earlier release and keeps its data. It is safe to run again, and while clients
-- are running. Times are Unix microseconds by the server's clock.
--
-- Clients run it on first use if their role may. Otherwise run it as a role that
-- may, with the clients' search_path. An upgrade extends the grants that exist to
-- the objects that it adds. A new role needs these:
--
--   GRANT SELECT, INSERT, UPDATE, DELETE ON baton_claims, baton_marks, baton_runs, baton_epoch TO app;
--   GRANT SELECT ON baton_meta TO app;
--   GRANT USAGE, UPDATE ON SEQUENCE baton_tokens TO app;

CREATE TABLE IF NOT EXISTS baton_meta (
    version integer PRIMARY KEY
);

-- The queue of a name is its rows in order of place. The first claim of a queue takes
-- the time as its place, so that it sorts after the dead rows of earlier queues.
CREATE TABLE IF NOT EXISTS baton_claims (
    name    bytea   NOT NULL,
    place   bigint  NOT NULL,
    id      text    COLLATE "C" NOT NULL UNIQUE,
    owner   bytea   NOT NULL,
    shared  boolean NOT NULL,
    weight  integer NOT NULL,
    permits integer NOT NULL, -- a semaphore's limit, else 0
    tick    bigint  NOT NULL, -- Unix milliseconds if Once made the claim, else 0
    token   bigint  NOT NULL,
    held    boolean NOT NULL,
    since   bigint  NOT NULL,
    expires bigint  NOT NULL,
    waker   text    COLLATE "C", -- the client that has yet to learn of the grant
    PRIMARY KEY (name, place)
) WITH (fillfactor = 80); -- room to renew a claim without touching the indexes

-- With IF NOT EXISTS, only the table's owner could upgrade the schema.
DO $$ BEGIN
    IF to_regclass('baton_claims_waker') IS NULL THEN
        CREATE INDEX baton_claims_waker ON baton_claims (waker) WHERE held AND waker IS NOT NULL;
    END IF;
END $$;

-- The last tick that Once recorded for a name, and the claim that did.
CREATE TABLE IF NOT EXISTS baton_marks (
    name  bytea  PRIMARY KEY,
    tick  bigint NOT NULL,
    claim text   NOT NULL
);

-- The record of a job's latest runs. A write must raise the version.
CREATE TABLE IF NOT EXISTS baton_runs (
    name    bytea  PRIMARY KEY,
    version bigint NOT NULL,
    data    bytea  NOT NULL -- JSON
);

-- One row, about the stretch of time in which the database has forgotten nothing.
-- A client that finds another server named here starts a new epoch, and with it
-- the guard, during which nothing is granted.
CREATE TABLE IF NOT EXISTS baton_epoch (
    one      integer PRIMARY KEY, -- always 1
    started  bigint  NOT NULL,
    server   text    NOT NULL,    -- the timeline, a slash, and the OID of baton_claims
    cause    text    NOT NULL,    -- what ended the epoch before; empty in the first
    doubt    bigint  NOT NULL,    -- ticks up to this Unix millisecond may have run without a mark
    replicas integer NOT NULL,    -- the most that were seen at once
    lossless boolean NOT NULL     -- every commit waits for all of them
);

DO $$
DECLARE
    server text := '/' || 'baton_claims'::regclass::oid;
BEGIN
    BEGIN
        server := left(pg_walfile_name(pg_current_wal_lsn()), 8) || server;
    EXCEPTION WHEN feature_not_supported OR object_not_in_prerequisite_state OR undefined_function THEN
        NULL; -- Aurora does not tell its timeline
    END;
    INSERT INTO baton_epoch VALUES (1, extract(epoch FROM clock_timestamp()) * 1000000, server, '', 0, 0, false)
    ON CONFLICT DO NOTHING;
END $$;

-- Tokens start at the time, so that they also rise past those of a dropped
-- schema. With a cache, sessions would draw them out of order.
DO $$ BEGIN
    EXECUTE format('CREATE SEQUENCE IF NOT EXISTS baton_tokens START %s CACHE 1',
                   (extract(epoch FROM clock_timestamp()) * 1000000)::bigint);
END $$;

-- A role may do to baton_runs and baton_epoch what it may do to baton_marks.
DO $$
DECLARE
    g record;
BEGIN
    FOR g IN
        SELECT privilege_type AS privilege, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role
        FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
        WHERE oid = 'baton_marks'::regclass AND privilege_type IN ('SELECT', 'INSERT', 'UPDATE', 'DELETE')
    LOOP
        EXECUTE format('GRANT %s ON baton_runs, baton_epoch TO %s', g.privilege, g.role);
        IF g.privilege = 'UPDATE' AND has_sequence_privilege('baton_tokens', 'UPDATE WITH GRANT OPTION') THEN
            EXECUTE format('GRANT UPDATE ON SEQUENCE baton_tokens TO %s', g.role);
        END IF;
    END LOOP;
END $$;

-- Draws a token. The sequence is kept within a tenth of a second of the clock,
-- so that tokens go on rising after a failover or a restore has set it back.
CREATE OR REPLACE FUNCTION baton_token_v3(clock bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    lag   CONSTANT integer := 100000;
    token bigint := nextval('baton_tokens');
BEGIN
    IF token >= clock - lag THEN
        RETURN token;
    END IF;
    -- Sessions take turns, so that none sets the sequence back. Rolling the block
    -- back frees the lock before the commit, and does not undo setval.
    BEGIN
        PERFORM pg_advisory_xact_lock('baton_tokens'::regclass::oid::integer, 0);
        token := nextval('baton_tokens');
        IF token < clock - lag THEN
            token := setval('baton_tokens', clock);
        END IF;
        RAISE SQLSTATE 'BT000';
    EXCEPTION WHEN SQLSTATE 'BT000' THEN
        RETURN token;
    END;
END $$;

-- Walks a queue from its head. It drops expired claims and grants those that
-- may hold, up to a claim that bars the rest.
CREATE OR REPLACE FUNCTION baton_grant_v3(
    client text, clock bigint, s_name bytea,
    INOUT grants text[],  -- those to the client, for its reply; other clients are notified
    OUT granted  boolean, -- some claim was granted
    OUT head     bigint,  -- the place of the first claim; NULL if there is none
    OUT holders  bigint,  -- the place of the last holder
    OUT barred   boolean, -- no further claim can hold
    OUT taken    bigint,  -- the weight of the holders
    OUT room     integer) -- their smallest limit; NULL if none has one
LANGUAGE plpgsql AS $$
DECLARE
    c    record;
    seen bigint := 0;
BEGIN
    granted := false; barred := false; taken := 0;
    WHILE NOT barred LOOP
        SELECT place, id, shared, weight, permits, token, held, expires, waker INTO c
        FROM baton_claims WHERE name = s_name AND place > seen ORDER BY place LIMIT 1;
        EXIT WHEN NOT FOUND;
        seen := c.place;
        IF c.expires <= clock THEN
            DELETE FROM baton_claims WHERE id = c.id;
            CONTINUE;
        END IF;
        head := coalesce(head, c.place);
        taken := taken + c.weight;
        room := least(room, nullif(c.permits, 0));
        barred := NOT c.shared OR (taken > room) IS TRUE;
        EXIT WHEN barred AND c.place > head;
        holders := c.place;
        CONTINUE WHEN c.held;

        UPDATE baton_claims SET held = true, since = clock WHERE id = c.id;
        granted := true;
        -- The reply is sent before the commit, so it must stay short enough for
        -- the socket's buffer, whether or not the client reads.
        IF c.waker = client AND cardinality(grants) < 64 THEN
            grants := grants || json_build_object('id', c.id, 'token', c.token)::text;
        ELSIF c.waker IS NOT NULL THEN
            PERFORM pg_notify('baton-' || c.waker, json_build_object('id', c.id, 'token', c.token)::text);
        END IF;
    END LOOP;
END $$;

-- Returns the answer for a live claim. One that waits learns how many claims
-- are ahead of it, and when the first of the nearest 16 expires.
CREATE OR REPLACE FUNCTION baton_answer_v3(
    clock bigint, s_name bytea, head bigint, own_place bigint, own_token bigint, own_held boolean) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    ahead  bigint;
    expiry bigint;
BEGIN
    IF own_held THEN
        RETURN '{"state":"held","token":' || own_token || '}';
    END IF;
    SELECT count(*), coalesce(min(expires) FILTER (WHERE expires > clock) - clock, 0) INTO ahead, expiry
    FROM (SELECT expires FROM baton_claims WHERE name = s_name AND place >= head AND place < own_place
          ORDER BY place LIMIT 16) AS nearest;
    RETURN format('{"state":"waiting","token":%s,"place":%s,"ahead":%s,"expiry":%s}', own_token, own_place,
                  CASE WHEN ahead < 16 THEN ahead ELSE least(own_place - head, 10000) END, expiry);
END $$;

-- Appends a claim to its queue, and returns the answer. The last four arguments
-- are from baton_grant_v3. A claim that waits expires after at most wait_ttl.
CREATE OR REPLACE FUNCTION baton_join_v3(
    client text, clock bigint, wait_ttl bigint, step jsonb, s_name bytea,
    head bigint, barred boolean, taken bigint, room integer) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    max_queue CONSTANT integer := 10000;
    s_shared  boolean := (step -> 'shared')::boolean IS TRUE;
    s_weight  integer := (step -> 'weight')::integer;
    s_permits integer := coalesce((step -> 'permits')::integer, 0);
    s_ttl     bigint  := (step -> 'ttl')::bigint;
    own_held  boolean := head IS NULL
        OR (s_shared AND NOT barred AND (taken + s_weight > least(room, nullif(s_permits, 0))) IS NOT TRUE);
    own_place bigint  := clock;
    own_token bigint;
BEGIN
    IF step ->> 'op' = 'try' AND NOT own_held THEN
        RETURN '{"state":"busy"}';
    ELSIF head IS NOT NULL THEN
        SELECT place + 1 INTO own_place FROM baton_claims WHERE name = s_name ORDER BY place DESC LIMIT 1;
        -- Claims that left from the middle leave gaps, so places overcount.
        IF own_place - head >= max_queue THEN
            IF (SELECT count(*) FROM baton_claims WHERE name = s_name AND expires > clock) >= max_queue THEN
                RETURN '{"state":"full"}';
            END IF;
        END IF;
    END IF;
    own_token := baton_token_v3(clock);
    INSERT INTO baton_claims (name, place, id, owner, shared, weight, permits, tick, token, held, since, expires, waker)
    VALUES (s_name, own_place, step ->> 'id', decode(coalesce(step ->> 'owner', ''), 'hex'), s_shared, s_weight, s_permits,
            coalesce((step -> 'tick')::bigint, 0), own_token, own_held, clock,
            clock + CASE WHEN own_held THEN s_ttl ELSE least(s_ttl, wait_ttl) END, CASE WHEN NOT own_held THEN client END);
    RETURN baton_answer_v3(clock, s_name, head, own_place, own_token, own_held);
END $$;

-- Moves a name's mark up to a holder's tick, and returns the answer.
CREATE OR REPLACE FUNCTION baton_mark_v3(s_name bytea, s_id text, s_tick bigint) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO baton_marks AS m (name, tick, claim) VALUES (s_name, s_tick, s_id)
    ON CONFLICT (name) DO UPDATE SET tick = s_tick, claim = s_id
    WHERE m.tick < s_tick OR (m.tick = s_tick AND m.claim = s_id);
    RETURN CASE WHEN FOUND THEN '{"state":"marked"}' ELSE '{"state":"passed"}' END;
END $$;

-- Puts back a holder's claim that the database has forgotten, unless a holder
-- that conflicts with it has a higher token. Conflicting holders with lower
-- tokens were released before it was granted, and go. Waiters join again.
CREATE OR REPLACE FUNCTION baton_take_back_v3(clock bigint, step jsonb, s_name bytea, s_id text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    s_shared boolean := (step -> 'shared')::boolean IS TRUE;
    s_token  bigint  := (step -> 'token')::bigint;
BEGIN
    IF EXISTS (SELECT FROM baton_claims WHERE name = s_name AND held AND expires > clock
               AND (id = s_id OR (token >= s_token AND NOT (shared AND s_shared)))) THEN
        RETURN;
    END IF;
    DELETE FROM baton_claims WHERE name = s_name AND NOT (held AND expires > clock AND shared AND s_shared);
    INSERT INTO baton_claims (name, place, id, owner, shared, weight, permits, tick, token, held, since, expires)
    SELECT s_name, coalesce(max(place), 0) + 1, s_id, decode(coalesce(step ->> 'owner', ''), 'hex'), s_shared,
           (step -> 'weight')::integer, coalesce((step -> 'permits')::integer, 0), coalesce((step -> 'tick')::bigint, 0),
           s_token, true, clock, clock + (step -> 'ttl')::bigint
    FROM baton_claims WHERE name = s_name;
    PERFORM baton_token_v3(s_token + 100000); -- raises the sequence past the token
END $$;

-- Takes one step, whose name is locked. Guard_ends is 0 unless the guard is on,
-- when nothing is granted.
--
-- The step is durable if its commit must wait for the disk. If a crash undoes a
-- release, the claim merely expires, so a release is durable only if it grants
-- the name or the claim had more than a minute left.
CREATE OR REPLACE FUNCTION baton_step_v3(
    client text, clock bigint, guard_ends bigint, wait_ttl bigint, step jsonb,
    INOUT grants text[], OUT answer text, OUT durable boolean)
LANGUAGE plpgsql AS $$
DECLARE
    s_op   text  := step ->> 'op';
    s_name bytea := decode(step ->> 'name', 'hex');
    s_id   text COLLATE "C" := step ->> 'id';
    s_ttl  bigint := (step -> 'ttl')::bigint;
    own    record;
    queue  record;
    head   bigint;
    live   boolean;
BEGIN
    -- IS NOT DISTINCT FROM keeps the planner from searching the name's queue,
    -- which may be long.
    IF s_op = 'leave' THEN
        DELETE FROM baton_claims WHERE id = s_id AND name IS NOT DISTINCT FROM s_name RETURNING expires INTO own;
        answer := CASE WHEN own.expires > clock THEN '{"state":"left"}' ELSE '{"state":"gone"}' END;
        durable := (own.expires > clock + 60000000) IS TRUE;
        IF guard_ends = 0 THEN
            queue := baton_grant_v3(client, clock, s_name, grants);
            grants := queue.grants; durable := durable OR queue.granted;
        END IF;
        RETURN;
    ELSIF s_op = 'back' AND clock < guard_ends THEN
        PERFORM baton_take_back_v3(clock, step, s_name, s_id); -- and the rest is a renewal
    END IF;

    SELECT place, token, held, expires INTO own FROM baton_claims WHERE id = s_id AND name IS NOT DISTINCT FROM s_name;
    live := (own.expires > clock) IS TRUE;
    answer := '{"state":"gone"}'; durable := false;
    IF own.expires <= clock THEN
        DELETE FROM baton_claims WHERE id = s_id;
    END IF;
    IF guard_ends = 0 AND NOT (live AND own.held) THEN
        queue := baton_grant_v3(client, clock, s_name, grants);
        grants := queue.grants; durable := queue.granted; head := queue.head;
        own.held := (own.place <= queue.holders) IS TRUE;
        IF NOT live AND s_op IN ('join', 'try') THEN
            answer := baton_join_v3(client, clock, wait_ttl, step, s_name, head, queue.barred, queue.taken, queue.room);
            durable := durable OR answer <> '{"state":"busy"}';
        END IF;
    END IF;

    IF live AND s_op = 'mark' AND own.held THEN
        answer := baton_mark_v3(s_name, s_id, (step -> 'tick')::bigint);
        durable := true;
    ELSIF live AND s_op <> 'mark' THEN
        IF s_op <> 'poll' THEN
            UPDATE baton_claims SET waker = CASE WHEN held THEN NULL WHEN s_op = 'join' THEN client ELSE waker END,
                expires = greatest(expires, clock + CASE WHEN held THEN s_ttl ELSE least(s_ttl, wait_ttl) END)
            WHERE id = s_id;
            durable := true;
        END IF;
        answer := baton_answer_v3(clock, s_name, head, own.place, own.token, own.held);
    END IF;
END $$;

-- Returns the server's timeline. Some servers lack the functions that tell it, and
-- PL/pgSQL looks for them only when it is called.
CREATE OR REPLACE FUNCTION baton_timeline_v3() RETURNS text
LANGUAGE plpgsql AS $$ BEGIN RETURN left(pg_walfile_name(pg_current_wal_lsn()), 8); END $$;

-- Returns a row if a client may take steps. The schema must have this version, and epoch
-- must be 0, or the start of the present epoch if its record names this server. The
-- planner copies this query into the statement that calls it, which saves a call.
CREATE OR REPLACE FUNCTION baton_if_in_epoch_v3(epoch bigint) RETURNS SETOF boolean
LANGUAGE sql STABLE AS $$
    SELECT true WHERE (SELECT version FROM baton_meta ORDER BY version DESC LIMIT 1) = 1 AND (epoch = 0 OR EXISTS (
        SELECT FROM baton_epoch WHERE one = 1 AND started = epoch
            AND server = CASE WHEN starts_with(server, '/') THEN '' ELSE baton_timeline_v3() END || '/' || 'baton_claims'::regclass::oid::text))
$$;

-- Takes a batch of steps for a client, in one call and one transaction, so that
-- a client which freezes holds up nobody. Steps and outcome are JSON. Bulk has a
-- letter for each step, which is R if it should be the renewal of a holder. The
-- outcome keeps the letters that proved right, and has answers for the other steps.
CREATE OR REPLACE PROCEDURE baton_apply_v3(
    client text, epoch bigint, guard_ends bigint, wait_ttl bigint, bulk text, steps jsonb, INOUT outcome text)
LANGUAGE plpgsql AS $$
DECLARE
    clock      bigint;
    step       jsonb;
    taken      record;
    answers    text[] := '{}';
    grants     text[] := '{}';
    durable    boolean := false;
BEGIN
    -- A stricter level would go on reading the queues as they were before their
    -- names were locked.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    IF current_setting('transaction_read_only') = 'on' THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'cannot lock in a read-only transaction';
    END IF;

    -- Plans last for the session, and a table that is empty now may be large
    -- later. The settings end with the transaction.
    outcome := set_config('enable_seqscan', 'off', true) || set_config('enable_bitmapscan', 'off', true)
        || set_config('plan_cache_mode', 'force_generic_plan', true) || set_config('jit', 'off', true)
        || set_config('lock_timeout', '5s', true);

    -- Lock the names, in the same order in every session, and only then read the clock.
    IF length(bulk) = 1 THEN
        outcome := pg_advisory_xact_lock('baton_claims'::regclass::oid::integer, hashtext(steps -> 0 ->> 'name'));
    ELSE
        PERFORM pg_advisory_xact_lock('baton_claims'::regclass::oid::integer, key)
        FROM (SELECT hashtext(name) AS key FROM jsonb_to_recordset(steps) AS (name text) ORDER BY 1) AS keys;
    END IF;
    clock := date_part('epoch', clock_timestamp()) * 1000000;

    IF NOT EXISTS (SELECT FROM baton_if_in_epoch_v3(epoch)) THEN
        outcome := json_build_object('version', (SELECT max(version) FROM baton_meta), 'stale', true);
        RETURN;
    END IF;

    FOR n IN 1 .. length(bulk) LOOP
        step := steps -> (n - 1);
        IF substr(bulk, n, 1) = 'R' THEN
            UPDATE baton_claims SET waker = NULL, expires = greatest(expires, clock + (step -> 'ttl')::bigint)
            WHERE id = step ->> 'id' AND token = (step -> 'token')::bigint AND held AND expires > clock;
            durable := durable OR FOUND;
            CONTINUE WHEN FOUND;
            bulk := overlay(bulk PLACING '-' FROM n);
        END IF;
        taken := baton_step_v3(client, clock, guard_ends, wait_ttl, step, grants);
        answers := answers || taken.answer; grants := taken.grants; durable := durable OR taken.durable;
    END LOOP;

    IF NOT durable THEN
        SET LOCAL synchronous_commit = off;
    ELSIF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;
    outcome := format('{"version":1,"bulk":"%s","answers":[%s],"grants":[%s]}',
                      bulk, array_to_string(answers, ','), array_to_string(grants, ','));
END $$;

-- The functions below do what baton_apply_v3 would for the commonest steps, with far
-- less work. In any doubt they leave a step alone, and the client then calls that
-- procedure. Names are in hexadecimal. To remove the last claim of a queue grants
-- nothing, so it is right in any epoch, and it does not check the schema's version.
-- A later schema that must refuse such a removal has to drop these functions. A client
-- that finds one missing then reads the version, and stops.
--
-- Each setting and each expression adds to the time of a lone step. So the first two
-- functions set enable_bitmapscan and plan_cache_mode only once they have met another
-- claim. They also lock the name and read the clock in one expression. The lock's result
-- is never NULL, and the CASE only makes sure that the lock comes first.

-- Takes a join or try of a free name, and returns its token. If may_wait is set, it also
-- takes a join that must wait, and returns the outcome. Otherwise it returns NULL.
CREATE OR REPLACE FUNCTION baton_join_one_v3(
    client text, epoch bigint, wait_ttl bigint, may_wait boolean, hex_name text, s_id text,
    s_owner bytea, s_shared boolean, s_weight integer, s_permits integer, s_tick bigint, s_ttl bigint) RETURNS text
LANGUAGE plpgsql SET enable_seqscan = off SET lock_timeout = '5s' AS $$
DECLARE
    unused    text; -- an assignment costs much less than PERFORM
    clock     bigint;
    own_token bigint;
    queue     record;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RETURN NULL;
    ELSIF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;
    clock := CASE WHEN pg_advisory_xact_lock('baton_claims'::regclass::oid::integer, hashtext(hex_name)) IS NOT NULL
        THEN date_part('epoch', clock_timestamp()) * 1000000 END;

    INSERT INTO baton_claims (name, place, id, owner, shared, weight, permits, tick, token, held, since, expires)
    SELECT decode(hex_name, 'hex'), clock, s_id, s_owner, s_shared, s_weight, s_permits, s_tick, baton_token_v3(clock), true, clock, clock + s_ttl
    FROM baton_if_in_epoch_v3(epoch)
    WHERE (SELECT place FROM baton_claims WHERE name = decode(hex_name, 'hex') ORDER BY place DESC LIMIT 1) IS NULL
    RETURNING token INTO own_token;
    IF FOUND OR NOT may_wait THEN
        RETURN own_token::text;
    END IF;

    unused := set_config('enable_bitmapscan', 'off', true) || set_config('plan_cache_mode', 'force_generic_plan', true);
    SELECT min(place) FILTER (WHERE held) AS head, count(*) AS ahead, min(expires) - clock AS expiry,
           (SELECT place + 1 FROM baton_claims WHERE name = decode(hex_name, 'hex') ORDER BY place DESC LIMIT 1) AS own_place INTO queue
    FROM (SELECT place, held, expires FROM baton_claims WHERE name = decode(hex_name, 'hex') ORDER BY place LIMIT 16) AS nearest;
    INSERT INTO baton_claims (name, place, id, owner, shared, weight, permits, tick, token, held, since, expires, waker)
    SELECT decode(hex_name, 'hex'), queue.own_place, s_id, s_owner, false, s_weight, s_permits, s_tick, baton_token_v3(clock), false,
           clock, clock + least(s_ttl, wait_ttl), client
    FROM baton_if_in_epoch_v3(epoch) WHERE queue.expiry > 0 AND queue.own_place - queue.head < 10000
    ON CONFLICT (id) DO NOTHING RETURNING token INTO own_token;
    RETURN CASE WHEN FOUND THEN format('{"version":1,"answers":[{"state":"waiting","token":%s,"place":%s,"ahead":%s,"expiry":%s}]}',
        own_token, queue.own_place, CASE WHEN queue.ahead < 16 THEN queue.ahead ELSE queue.own_place - queue.head END, queue.expiry) END;
END $$;

-- Takes the leave of a queue's last claim, and returns the result of set_config, which is "off".
-- It also takes a leave after which the queue starts with an exclusive waiter, and returns the
-- outcome. Otherwise it returns NULL.
CREATE OR REPLACE FUNCTION baton_leave_one_v3(client text, epoch bigint, hex_name text, s_id text) RETURNS text
LANGUAGE plpgsql SET enable_seqscan = off SET lock_timeout = '5s' AS $$
DECLARE
    unused text;
    clock  bigint;
    heir   record;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RETURN NULL;
    END IF;
    clock := CASE WHEN pg_advisory_xact_lock('baton_claims'::regclass::oid::integer, hashtext(hex_name)) IS NOT NULL
        THEN date_part('epoch', clock_timestamp()) * 1000000 END;

    -- With at most a minute left, the release need not wait for the disk; see baton_step_v3.
    DELETE FROM baton_claims WHERE ctid = (
        SELECT CASE WHEN id = s_id AND expires - clock BETWEEN 1 AND 60000000 THEN ctid END
        FROM baton_claims WHERE name = decode(hex_name, 'hex') ORDER BY place DESC LIMIT 1);
    IF FOUND THEN
        RETURN set_config('synchronous_commit', 'off', true);
    ELSIF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;

    unused := set_config('enable_bitmapscan', 'off', true) || set_config('plan_cache_mode', 'force_generic_plan', true);
    SELECT id, waker, NOT (shared OR held) AND expires > clock AS waits, format('{"id":%s,"token":%s}', to_json(id), token) AS notice
    INTO heir FROM baton_claims WHERE name = decode(hex_name, 'hex') AND id <> s_id ORDER BY place LIMIT 1;
    DELETE FROM baton_claims WHERE id = s_id AND name IS NOT DISTINCT FROM decode(hex_name, 'hex') AND expires > clock
        AND heir.waits IS NOT FALSE AND EXISTS (SELECT FROM baton_if_in_epoch_v3(epoch));
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    UPDATE baton_claims SET held = true, since = clock WHERE id = heir.id;
    IF heir.waker <> client THEN
        unused := pg_notify('baton-' || heir.waker, heir.notice);
    END IF;
    RETURN concat('{"version":1,"bulk":"L","grants":[', CASE WHEN heir.waker = client THEN heir.notice END, ']}');
END $$;

-- Takes the steps of a batch that meet no other claim, with one statement for all the
-- leaves and one for all the joins. Each list has spaces between its items, and all the
-- names differ. The joins share the other arguments and a token. It returns that token and
-- the ids of the steps that it took.
CREATE OR REPLACE FUNCTION baton_shortcut_v3(
    epoch bigint, leaving_names text, leaving_ids text, joining_names text, joining_ids text,
    s_owner bytea, s_shared boolean, s_weight integer, s_permits integer, s_tick bigint, s_ttl bigint, OUT outcome text)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan
SET jit = off SET lock_timeout = '5s' AS $$
DECLARE
    leave_names text[] := string_to_array(leaving_names, ' ');
    leave_ids   text[] := string_to_array(leaving_ids, ' ');
    join_names  text[] := string_to_array(joining_names, ' ');
    join_ids    text[] := string_to_array(joining_ids, ' ');

    locks     CONSTANT integer := 'baton_claims'::regclass::oid;
    s_name    text;
    in_use    text[] := '{}'; -- names that another session has locked
    clock     bigint;
    own_token bigint;
    left_ids  text;
    held_ids  text;
    durable   boolean; -- see baton_step_v3
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' OR current_setting('transaction_read_only') = 'on' THEN
        outcome := '0';
        RETURN;
    END IF;
    FOREACH s_name IN ARRAY leave_names || join_names LOOP
        IF NOT pg_try_advisory_xact_lock(locks, hashtext(s_name)) THEN
            in_use := in_use || s_name;
        END IF;
    END LOOP;
    clock := date_part('epoch', clock_timestamp()) * 1000000;

    IF cardinality(leave_ids) > 0 THEN
        WITH removed AS (
            DELETE FROM baton_claims WHERE ctid = ANY (ARRAY(
                SELECT (SELECT CASE WHEN id = leave_ids[n] AND expires > clock THEN ctid END
                        FROM baton_claims WHERE name = decode(leave_names[n], 'hex') ORDER BY place DESC LIMIT 1)
                FROM generate_series(1, cardinality(leave_ids)) AS n WHERE leave_names[n] <> ALL (in_use)))
            RETURNING id, expires)
        SELECT string_agg(id, ' '), max(expires) > clock + 60000000 INTO left_ids, durable FROM removed;
    END IF;

    IF cardinality(join_ids) > 0 THEN
        SELECT baton_token_v3(clock) INTO own_token FROM baton_if_in_epoch_v3(epoch);
    END IF;
    IF own_token IS NOT NULL THEN
        WITH added AS (
            INSERT INTO baton_claims (name, place, id, owner, shared, weight, permits, tick, token, held, since, expires)
            SELECT decode(join_names[n], 'hex'), clock, join_ids[n], s_owner, s_shared, s_weight, s_permits, s_tick,
                   own_token, true, clock, clock + s_ttl
            FROM generate_series(1, cardinality(join_ids)) AS n
            WHERE join_names[n] <> ALL (in_use)
                AND (SELECT place FROM baton_claims WHERE name = decode(join_names[n], 'hex') LIMIT 1) IS NULL
            RETURNING id)
        SELECT string_agg(id, ' ') INTO held_ids FROM added;
    END IF;

    IF held_ids IS NULL AND durable IS NOT TRUE THEN
        outcome := set_config('synchronous_commit', 'off', true);
    ELSIF current_setting('synchronous_commit') = 'off' THEN
        outcome := set_config('synchronous_commit', 'on', true);
    END IF;
    outcome := concat_ws(' ', coalesce(own_token, 0), left_ids, held_ids);
END $$;

INSERT INTO baton_meta (version) SELECT 1 WHERE NOT EXISTS (SELECT FROM baton_meta);
