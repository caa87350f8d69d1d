-- Baton's schema for PostgreSQL, version 1. Times are Unix microseconds by the
-- server's clock. Clients create it on first use if their role may. Otherwise
-- run this file as one that may, and then:
--
--   GRANT SELECT, INSERT, UPDATE, DELETE ON baton_claims, baton_marks TO app;
--   GRANT SELECT ON baton_meta TO app;
--   GRANT USAGE ON SEQUENCE baton_tokens TO app;

CREATE TABLE IF NOT EXISTS baton_meta (
    version integer PRIMARY KEY
);

-- The queue of a name is its rows in order of place.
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

CREATE INDEX IF NOT EXISTS baton_claims_waker ON baton_claims (waker) WHERE held AND waker IS NOT NULL;

-- The last tick that Once recorded for a name, and the claim that did.
CREATE TABLE IF NOT EXISTS baton_marks (
    name  bytea  PRIMARY KEY,
    tick  bigint NOT NULL,
    claim text   NOT NULL
);

-- Tokens start at the time, so that they also rise past those of a dropped
-- schema. With a cache, sessions would draw them out of order.
DO $$ BEGIN
    EXECUTE format('CREATE SEQUENCE IF NOT EXISTS baton_tokens START %s CACHE 1',
                   (extract(epoch FROM clock_timestamp()) * 1000000)::bigint);
END $$;

-- Takes a batch of steps for a client, in one call and one transaction, so
-- that a client which freezes holds up nobody. Steps and outcome are JSON.
CREATE OR REPLACE PROCEDURE baton_apply_v1(client text, steps json, INOUT outcome text)
LANGUAGE plpgsql AS $$
DECLARE
    max_queue CONSTANT integer := 10000;
    near      CONSTANT integer := 16;
    clock     bigint;
    s         record;         -- the step
    c         record;         -- a claim of its queue
    answer    text;
    answers   text[] := '{}';
    grants    text[] := '{}';
    durable   boolean := false;

    -- The step's own claim.
    live      boolean;
    own_place bigint;
    own_token bigint;
    own_held  boolean;
    own_until bigint;

    -- The head of its queue.
    first     bigint;         -- the place of the first claim
    seen      bigint;         -- the place of the last that was looked at
    barred    boolean;        -- no further claim can hold
    taken     bigint;         -- the weight of the holders
    room      integer;        -- their smallest limit; NULL if none has one
    ahead     bigint;
    expiry    bigint;
BEGIN
    -- A stricter level would go on reading the queues as they were before
    -- their names were locked.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    IF current_setting('transaction_read_only') = 'on' THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'cannot lock in a read-only transaction';
    END IF;

    -- Plans last for the session, and a table that is empty now may be large
    -- later. The settings end with the transaction.
    SET LOCAL enable_seqscan = off;
    SET LOCAL enable_bitmapscan = off;
    SET LOCAL plan_cache_mode = force_generic_plan;
    SET LOCAL jit = off;
    SET LOCAL lock_timeout = '5s';

    SELECT version INTO c FROM baton_meta ORDER BY version DESC LIMIT 1;
    IF c.version IS DISTINCT FROM 1 THEN
        outcome := json_build_object('version', c.version);
        RETURN;
    END IF;

    -- Lock the names, in one order for all, and only then read the clock.
    PERFORM pg_advisory_xact_lock('baton_claims'::regclass::oid::integer, key)
    FROM (SELECT hashtext(name) AS key FROM json_to_recordset(steps) AS (name text) ORDER BY 1) AS keys;
    clock := date_part('epoch', clock_timestamp()) * 1000000;

    FOR s IN
        SELECT op, decode(name, 'hex') AS name, id, decode(coalesce(owner, ''), 'hex') AS owner, shared IS TRUE AS shared,
               weight, coalesce(permits, 0) AS permits, coalesce(tick, 0) AS tick, clock + ttl AS expires
        FROM json_to_recordset(steps)
            AS (op text, name text, id text, owner text, shared boolean, weight integer, permits integer, tick bigint, ttl bigint)
    LOOP
        <<step>> BEGIN
            -- Most names are free.
            IF s.op IN ('join', 'try') THEN
                INSERT INTO baton_claims (name, place, id, owner, shared, weight, permits, tick, token, held, since, expires)
                SELECT s.name, 1, s.id, s.owner, s.shared, s.weight, s.permits, s.tick, nextval('baton_tokens'), true, clock, s.expires
                WHERE NOT EXISTS (SELECT FROM baton_claims WHERE name = s.name)
                RETURNING '{"state":"held","token":' || token || '}' INTO answer;
                durable := durable OR FOUND;
                EXIT step WHEN FOUND;
            END IF;

            -- Find the claim. IS NOT DISTINCT FROM keeps the planner from
            -- searching the name's queue, which may be long.
            IF s.op = 'leave' THEN
                DELETE FROM baton_claims WHERE id = s.id AND name IS NOT DISTINCT FROM s.name RETURNING expires INTO own_until;
                answer := CASE WHEN own_until > clock THEN '{"state":"left"}' ELSE '{"state":"gone"}' END;
                -- If a crash undoes a release, the claim merely expires. That
                -- is worth a flush only if it would take long.
                durable := durable OR (own_until > clock + 60000000) IS TRUE;
                live := false;
            ELSE
                SELECT place, token, held, expires INTO own_place, own_token, own_held, own_until
                FROM baton_claims WHERE id = s.id AND name IS NOT DISTINCT FROM s.name;
                live := (own_until > clock) IS TRUE;
                answer := '{"state":"gone"}';
                IF own_until <= clock THEN
                    DELETE FROM baton_claims WHERE id = s.id;
                END IF;
            END IF;

            IF s.op = 'mark' THEN
                EXIT step WHEN NOT (live AND own_held);
                INSERT INTO baton_marks AS m (name, tick, claim) VALUES (s.name, s.tick, s.id)
                ON CONFLICT (name) DO UPDATE SET tick = s.tick, claim = s.id
                WHERE m.tick < s.tick OR (m.tick = s.tick AND m.claim = s.id);
                answer := CASE WHEN FOUND THEN '{"state":"marked"}' ELSE '{"state":"passed"}' END;
                durable := true;
                EXIT step;
            END IF;

            IF live AND s.op <> 'poll' THEN
                UPDATE baton_claims SET expires = greatest(expires, s.expires), waker = CASE WHEN NOT held THEN waker END
                WHERE id = s.id;
                durable := true;
            END IF;

            -- Unless the claim holds, walk the queue from its head: drop expired
            -- claims, and grant those that hold, up to one that bars the rest.
            first := NULL; seen := 0; taken := 0; room := NULL;
            barred := live AND own_held;
            WHILE NOT barred LOOP
                SELECT place, id, shared, weight, permits, token, held, expires, waker INTO c
                FROM baton_claims WHERE name = s.name AND place > seen ORDER BY place LIMIT 1;
                EXIT WHEN NOT FOUND;
                seen := c.place;
                IF c.expires <= clock THEN
                    DELETE FROM baton_claims WHERE id = c.id;
                    CONTINUE;
                END IF;
                first := coalesce(first, c.place);
                taken := taken + c.weight;
                room := least(room, nullif(c.permits, 0));
                barred := NOT c.shared OR (taken > room) IS TRUE;
                CONTINUE WHEN c.held OR (barred AND c.place > first);

                UPDATE baton_claims SET held = true, since = clock WHERE id = c.id;
                durable := true;
                own_held := own_held OR c.id = s.id;
                -- The outcome is sent before the commit, so it must stay short
                -- enough for the socket's buffer, whether or not the client reads.
                IF c.waker = client AND cardinality(grants) < 64 THEN
                    grants := grants || json_build_object('id', c.id, 'token', c.token)::text;
                ELSIF c.waker IS NOT NULL THEN
                    PERFORM pg_notify('baton-' || c.waker, json_build_object('id', c.id, 'token', c.token)::text);
                END IF;
            END LOOP;

            IF NOT live THEN
                EXIT step WHEN s.op NOT IN ('join', 'try');
                own_held := first IS NULL
                    OR (s.shared AND NOT barred AND (taken + s.weight > least(room, nullif(s.permits, 0))) IS NOT TRUE);
                answer := '{"state":"busy"}';
                EXIT step WHEN s.op = 'try' AND NOT own_held;

                SELECT place + 1 INTO own_place FROM baton_claims WHERE name = s.name ORDER BY place DESC LIMIT 1;
                own_place := coalesce(own_place, 1);
                -- Claims that left from the middle leave gaps, so places overcount.
                IF own_place - first >= max_queue THEN
                    answer := '{"state":"full"}';
                    EXIT step WHEN (SELECT count(*) FROM baton_claims WHERE name = s.name AND expires > clock) >= max_queue;
                END IF;
                own_token := nextval('baton_tokens');
                INSERT INTO baton_claims (name, place, id, owner, shared, weight, permits, tick, token, held, since, expires, waker)
                VALUES (s.name, own_place, s.id, s.owner, s.shared, s.weight, s.permits, s.tick, own_token, own_held, clock, s.expires,
                        CASE WHEN NOT own_held THEN client END);
                durable := true;
            END IF;

            IF own_held THEN
                answer := '{"state":"held","token":' || own_token || '}';
                EXIT step;
            END IF;
            SELECT count(*), coalesce(min(expires) FILTER (WHERE expires > clock) - clock, 0) INTO ahead, expiry
            FROM (SELECT expires FROM baton_claims WHERE name = s.name AND place >= first AND place < own_place
                  ORDER BY place LIMIT near) AS head;
            answer := format('{"state":"waiting","token":%s,"place":%s,"ahead":%s,"expiry":%s}', own_token, own_place,
                             CASE WHEN ahead < near THEN ahead ELSE least(own_place - first, max_queue) END, expiry);
        END step;
        answers := answers || answer;
    END LOOP;

    -- Grants, renewals and marks always wait for the disk; nothing else need.
    IF NOT durable THEN
        SET LOCAL synchronous_commit = off;
    ELSIF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;
    outcome := '{"version":1,"answers":[' || array_to_string(answers, ',') || '],"grants":[' || array_to_string(grants, ',') || ']}';
END $$;

INSERT INTO baton_meta (version) SELECT 1 WHERE NOT EXISTS (SELECT FROM baton_meta);
