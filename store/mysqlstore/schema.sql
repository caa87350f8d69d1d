-- Baton's schema for MySQL and MariaDB. This file installs it, or upgrades that of
-- an earlier release and keeps its data. It is safe to run again, and while clients
-- are running. Times are Unix microseconds by the server's clock.
--
-- Clients run it on first use if their user has the CREATE and CREATE ROUTINE
-- privileges. Otherwise run it as one who has. A user then needs:
--
--   GRANT SELECT, INSERT, UPDATE, DELETE, EXECUTE ON db.* TO app;

DELIMITER //

-- A procedure keeps the mode in which it was made, and some change its meaning.
SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION' //

CREATE TABLE IF NOT EXISTS baton_meta (
    version INT NOT NULL PRIMARY KEY
) ENGINE = InnoDB //

-- The queue of a name is its rows in order of place.
CREATE TABLE IF NOT EXISTS baton_claims (
    name    VARBINARY(512) NOT NULL,
    place   BIGINT         NOT NULL,
    id      VARBINARY(64)  NOT NULL,
    owner   VARBINARY(256) NOT NULL,
    shared  BOOLEAN        NOT NULL,
    weight  INT            NOT NULL,
    permits INT            NOT NULL, -- a semaphore's limit, else 0
    tick    BIGINT         NOT NULL, -- Unix milliseconds if Once made the claim, else 0
    token   BIGINT         NOT NULL,
    held    BOOLEAN        NOT NULL,
    since   BIGINT         NOT NULL,
    expires BIGINT         NOT NULL,
    waker   VARBINARY(64),           -- the client that has yet to learn of the grant; see also baton_apply_one_v3
    PRIMARY KEY (name, place),
    KEY by_id (id),                  -- not UNIQUE, whose check would lock gaps
    KEY by_waker (waker, held)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC //

-- The last tick that Once recorded for a name, and the claim that did.
CREATE TABLE IF NOT EXISTS baton_marks (
    name  VARBINARY(512) NOT NULL PRIMARY KEY,
    tick  BIGINT         NOT NULL,
    claim VARBINARY(64)  NOT NULL
) ENGINE = InnoDB //

-- The record of a job's latest runs. A write must raise the version.
CREATE TABLE IF NOT EXISTS baton_runs (
    name    VARBINARY(512) NOT NULL PRIMARY KEY,
    version BIGINT         NOT NULL,
    data    BLOB           NOT NULL -- JSON
) ENGINE = InnoDB //

-- A name is locked by locking the row CRC32(name) % 16, which also has the
-- last token of its names.
CREATE TABLE IF NOT EXISTS baton_shards (
    shard INT    NOT NULL PRIMARY KEY,
    token BIGINT NOT NULL
) ENGINE = InnoDB //

-- Tokens start at the time, so that they also rise past those of a dropped schema.
INSERT INTO baton_shards (shard, token)
WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < 15)
SELECT n, TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) FROM numbers
ON DUPLICATE KEY UPDATE shard = shard //

-- The numbers 0 to 127. Joining with them turns a batch into rows.
CREATE TABLE IF NOT EXISTS baton_positions (
    n INT NOT NULL PRIMARY KEY
) ENGINE = InnoDB //

INSERT IGNORE INTO baton_positions (n)
WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < 127)
SELECT n FROM numbers //

-- The procedures below get a batch of steps as five strings. Each has one field for
-- each step, and the fields of a string have equal widths, so no parsing is needed:
--
--   ops      j join, t try, r renew, p poll, l leave, m mark, b take back
--   names, ids, owners   padded at the end with zero bytes
--   numbers  72 bytes of decimals, padded at the front with spaces: shared at
--            offset 0, weight at 1, permits at 11, ttl at 21, tick at 33, and
--            at 53 the token of a holder that renews or takes back

-- Walks a queue from its head to the place tail. It drops expired claims and
-- grants those that may hold, up to a claim that bars the rest.
CREATE PROCEDURE /*!80029 IF NOT EXISTS */ /*M! IF NOT EXISTS */ baton_grant_v3(
    client VARBINARY(64), clock BIGINT, s_name VARBINARY(512), tail BIGINT,
    INOUT grants MEDIUMBLOB, -- those to the client, for its reply; other clients poll
    OUT head    BIGINT,      -- the place of the first claim; NULL if there is none
    OUT holders BIGINT,      -- the place of the last holder
    OUT barred  BOOLEAN,     -- no further claim can hold
    OUT taken   BIGINT,      -- the weight of the holders
    OUT room    BIGINT)      -- their smallest limit
    MODIFIES SQL DATA SQL SECURITY INVOKER
BEGIN
    DECLARE seen BIGINT DEFAULT 0;
    DECLARE c_id, c_waker VARBINARY(64);
    DECLARE c_shared, c_held BOOLEAN;
    DECLARE c_weight, c_permits INT;
    DECLARE c_token, c_expires BIGINT;
    DECLARE EXIT HANDLER FOR NOT FOUND BEGIN END;

    SET barred = FALSE, taken = 0, room = 1 << 62;
    WHILE seen < tail AND NOT barred DO
        SELECT place, id, shared, weight, permits, token, held, expires, waker
        INTO seen, c_id, c_shared, c_weight, c_permits, c_token, c_held, c_expires, c_waker
        FROM baton_claims WHERE name = s_name AND place > seen ORDER BY place LIMIT 1;
        IF c_expires <= clock THEN
            DELETE FROM baton_claims WHERE name = s_name AND place = seen;
        ELSE
            SET head = COALESCE(head, seen), taken = taken + c_weight, room = IF(c_permits > 0, LEAST(room, c_permits), room);
            SET barred = NOT c_shared OR taken > room;
            SET holders = IF(seen = head OR NOT barred, seen, holders);
            IF seen = holders AND NOT c_held THEN
                UPDATE baton_claims SET held = TRUE, since = clock WHERE name = s_name AND place = seen;
                IF c_waker = client THEN
                    SET grants = CONCAT(grants, ',{"id":"', c_id, '","token":', c_token, '}');
                END IF;
            END IF;
        END IF;
    END WHILE;
END //

-- Gives the answer for a live claim. One that waits learns how many claims are
-- ahead of it, and when the first of the nearest 16 expires.
CREATE PROCEDURE /*!80029 IF NOT EXISTS */ /*M! IF NOT EXISTS */ baton_answer_v3(
    clock BIGINT, s_name VARBINARY(512), head BIGINT, own_place BIGINT, own_token BIGINT, own_held BOOLEAN,
    OUT answer VARBINARY(200))
    READS SQL DATA SQL SECURITY INVOKER
IF own_held THEN
    SET answer = CONCAT('{"state":"held","token":', own_token, '}');
ELSE
    SELECT CONCAT('{"state":"waiting","token":', own_token, ',"place":', own_place,
                  ',"ahead":', IF(COUNT(*) < 16, COUNT(*), LEAST(own_place - head, 10000)),
                  ',"expiry":', COALESCE(MIN(IF(expires > clock, expires - clock, NULL)), 0), '}') INTO answer
    FROM (SELECT expires FROM baton_claims WHERE name = s_name AND place >= head AND place < own_place
          ORDER BY place LIMIT 16) AS nearest;
END IF //

-- Appends a claim after the place tail. Head, barred, taken and room are from
-- baton_grant_v3. A claim that waits expires after at most wait_ttl.
CREATE PROCEDURE /*!80029 IF NOT EXISTS */ /*M! IF NOT EXISTS */ baton_join_v3(
    client VARBINARY(64), clock BIGINT, wait_ttl BIGINT,
    s_op BINARY(1), s_name VARBINARY(512), s_id VARBINARY(64), s_owner VARBINARY(256), s_numbers BINARY(72),
    tail BIGINT, head BIGINT, barred BOOLEAN, taken BIGINT, room BIGINT,
    INOUT last_token BIGINT, OUT answer VARBINARY(200))
    MODIFIES SQL DATA SQL SECURITY INVOKER
BEGIN
    DECLARE s_shared BOOLEAN DEFAULT SUBSTRING(s_numbers, 1, 1);
    DECLARE s_weight INT DEFAULT SUBSTRING(s_numbers, 2, 10);
    DECLARE s_permits INT DEFAULT SUBSTRING(s_numbers, 12, 10);
    DECLARE s_ttl BIGINT DEFAULT SUBSTRING(s_numbers, 22, 12);
    DECLARE own_held BOOLEAN DEFAULT head IS NULL
        OR (s_shared AND NOT barred AND taken + s_weight <= IF(s_permits > 0, LEAST(room, s_permits), room));
    DECLARE claims INT DEFAULT 0;

    -- Claims that left from the middle leave gaps, so places overcount.
    IF tail + 1 - head >= 10000 THEN
        SELECT COUNT(*) INTO claims FROM baton_claims WHERE name = s_name AND expires > clock;
    END IF;
    IF s_op = 't' AND NOT own_held THEN
        SET answer = '{"state":"busy"}';
    ELSEIF claims >= 10000 THEN
        SET answer = '{"state":"full"}';
    ELSE
        SET last_token = GREATEST(last_token + 1, clock);
        INSERT INTO baton_claims (name, place, id, owner, shared, weight, permits, tick, token, held, since, expires, waker)
        VALUES (s_name, tail + 1, s_id, s_owner, s_shared, s_weight, s_permits, SUBSTRING(s_numbers, 34, 20), last_token, own_held,
                clock, clock + IF(own_held, s_ttl, LEAST(s_ttl, wait_ttl)), IF(own_held, NULL, client));
        CALL baton_answer_v3(clock, s_name, head, tail + 1, last_token, own_held, answer);
    END IF;
END //

-- Moves a name's mark up to a holder's tick.
CREATE PROCEDURE /*!80029 IF NOT EXISTS */ /*M! IF NOT EXISTS */ baton_mark_v3(
    s_name VARBINARY(512), s_id VARBINARY(64), s_tick BIGINT, OUT answer VARBINARY(200))
    MODIFIES SQL DATA SQL SECURITY INVOKER
BEGIN
    INSERT INTO baton_marks (name, tick, claim) VALUES (s_name, s_tick, s_id) ON DUPLICATE KEY UPDATE name = name;
    UPDATE baton_marks SET tick = s_tick, claim = s_id WHERE name = s_name AND tick < s_tick;
    SELECT IF(tick = s_tick AND claim = s_id, '{"state":"marked"}', '{"state":"passed"}') INTO answer
    FROM baton_marks WHERE name = s_name;
END //

-- Puts back a holder's claim that the database has forgotten, unless a holder
-- that conflicts with it has a higher token. Conflicting holders with lower
-- tokens were released before it was granted, and go. Waiters join again.
CREATE PROCEDURE /*!80029 IF NOT EXISTS */ /*M! IF NOT EXISTS */ baton_take_back_v3(
    clock BIGINT, s_name VARBINARY(512), s_id VARBINARY(64), s_owner VARBINARY(256), s_numbers BINARY(72),
    INOUT last_token BIGINT)
    MODIFIES SQL DATA SQL SECURITY INVOKER
BEGIN
    DECLARE s_shared BOOLEAN DEFAULT SUBSTRING(s_numbers, 1, 1);
    DECLARE s_token BIGINT DEFAULT SUBSTRING(s_numbers, 54, 19);
    DECLARE tail, obstacles BIGINT;

    UPDATE baton_claims SET waker = NULL WHERE name = s_name AND place = 1 AND waker = ''; -- see baton_apply_one_v3
    SELECT COALESCE(MAX(place), 0),
           COALESCE(SUM(held AND expires > clock AND (id = s_id OR (token >= s_token AND NOT (shared AND s_shared)))), 0)
    INTO tail, obstacles FROM baton_claims WHERE name = s_name;
    IF obstacles = 0 THEN
        -- LIMIT is for sql_safe_updates.
        DELETE FROM baton_claims WHERE name = s_name AND NOT (held AND expires > clock AND shared AND s_shared) LIMIT 1000000;
        INSERT INTO baton_claims (name, place, id, owner, shared, weight, permits, tick, token, held, since, expires)
        VALUES (s_name, tail + 1, s_id, s_owner, s_shared, SUBSTRING(s_numbers, 2, 10), SUBSTRING(s_numbers, 12, 10),
                SUBSTRING(s_numbers, 34, 20), s_token, TRUE, clock, clock + CAST(SUBSTRING(s_numbers, 22, 12) AS SIGNED));
        SET last_token = GREATEST(last_token, s_token);
    END IF;
END //

-- Takes one step, whose name is locked. Guard_ends is 0 unless the guard is on,
-- when nothing is granted.
CREATE PROCEDURE /*!80029 IF NOT EXISTS */ /*M! IF NOT EXISTS */ baton_step_v3(
    client VARBINARY(64), clock BIGINT, guard_ends BIGINT, wait_ttl BIGINT,
    s_op BINARY(1), s_name VARBINARY(512), s_id VARBINARY(64), s_owner VARBINARY(256), s_numbers BINARY(72),
    INOUT last_token BIGINT, INOUT grants MEDIUMBLOB, OUT answer VARBINARY(200))
    MODIFIES SQL DATA SQL SECURITY INVOKER
BEGIN
    DECLARE s_ttl BIGINT DEFAULT SUBSTRING(s_numbers, 22, 12);
    DECLARE tail BIGINT DEFAULT 0;
    DECLARE own_place, own_token, head, holders, taken, room BIGINT;
    DECLARE own_held, live, alone, barred BOOLEAN;
    DECLARE CONTINUE HANDLER FOR NOT FOUND BEGIN END;

    IF s_op = 'b' AND clock < guard_ends THEN
        CALL baton_take_back_v3(clock, s_name, s_id, s_owner, s_numbers, last_token); -- and the rest is a renewal
    END IF;

    -- Look at the last claim first: most queues have no other.
    SELECT place, IF(id = s_id, place, NULL), token, held, expires > clock, waker = '' INTO tail, own_place, own_token, own_held, live, alone
    FROM baton_claims WHERE name = s_name ORDER BY place DESC LIMIT 1;
    IF alone AND own_place IS NULL AND s_op IN ('j', 't') THEN
        -- From now on its release locks the name; see baton_apply_one_v3. One that came first is seen below.
        UPDATE baton_claims SET waker = NULL WHERE name = s_name AND place = tail;
    ELSEIF tail > 0 AND own_place IS NULL THEN
        SELECT place, token, held, expires > clock INTO own_place, own_token, own_held, live
        FROM baton_claims FORCE INDEX (by_id) WHERE id = s_id AND name = s_name LIMIT 1;
    END IF;
    SET live = own_place IS NOT NULL AND live;
    SET answer = IF(live AND s_op = 'l', '{"state":"left"}', '{"state":"gone"}');
    IF own_place IS NOT NULL AND (s_op = 'l' OR NOT live) THEN
        DELETE FROM baton_claims WHERE name = s_name AND place = own_place;
        SET live = FALSE;
    END IF;

    IF guard_ends = 0 AND tail > 0 AND NOT (live AND own_held) THEN
        CALL baton_grant_v3(client, clock, s_name, tail, grants, head, holders, barred, taken, room);
        SET own_held = own_place <= holders;
    END IF;

    IF NOT live AND s_op IN ('j', 't') THEN
        CALL baton_join_v3(client, clock, wait_ttl, s_op, s_name, s_id, s_owner, s_numbers,
                           IF(head IS NULL, 0, tail), head, barred, taken, room, last_token, answer);
    ELSEIF live AND s_op = 'm' AND own_held THEN
        CALL baton_mark_v3(s_name, s_id, SUBSTRING(s_numbers, 34, 20), answer);
    ELSEIF live AND s_op <> 'm' THEN
        IF s_op <> 'p' THEN
            UPDATE baton_claims
            SET expires = GREATEST(expires, clock + IF(held, s_ttl, LEAST(s_ttl, wait_ttl))),
                waker = IF(held, IF(waker = '', '', NULL), IF(s_op = 'j', client, waker))
            WHERE name = s_name AND place = own_place;
        END IF;
        CALL baton_answer_v3(clock, s_name, head, own_place, own_token, own_held, answer);
    END IF;
END //

-- Takes, in one statement for each letter, the steps whose letters in bulk prove
-- right: J, a join or try of an empty queue; L, a leave of a claim that is
-- alone; and R, a renewal of a holder. It puts - for each step that it did not
-- take. The joins' names differ, so they share one token.
CREATE PROCEDURE /*!80029 IF NOT EXISTS */ /*M! IF NOT EXISTS */ baton_bulk_v3(
    clock BIGINT, join_token BIGINT, INOUT bulk VARBINARY(128), names MEDIUMBLOB, ids BLOB, owners BLOB, numbers BLOB)
    MODIFIES SQL DATA SQL SECURITY INVOKER
BEGIN
    DECLARE total INT DEFAULT LENGTH(bulk);
    DECLARE name_width INT DEFAULT LENGTH(names) DIV total;
    DECLARE id_width INT DEFAULT LENGTH(ids) DIV total;
    DECLARE owner_width INT DEFAULT LENGTH(owners) DIV total;

    IF INSTR(bulk, 'J') OR INSTR(bulk, 'L') THEN
        -- The subquery looks at the last claim of the step's queue, if there is one.
        SELECT GROUP_CONCAT(IF(SUBSTRING(bulk, n + 1, 1) IN ('J', 'L') AND SUBSTRING(bulk, n + 1, 1) <> COALESCE((
            SELECT IF(place = 1 AND expires > clock AND RPAD(id, id_width + 1, x'00') = CONCAT(SUBSTRING(ids, n * id_width + 1, id_width), x'00'), 'L', '-')
            FROM baton_claims FORCE INDEX (PRIMARY)
            WHERE name = TRIM(TRAILING x'00' FROM SUBSTRING(names, n * name_width + 1, name_width))
            ORDER BY place DESC LIMIT 1), 'J'), '-', SUBSTRING(bulk, n + 1, 1)) ORDER BY n SEPARATOR '') INTO bulk
        FROM baton_positions WHERE n < total;
    END IF;
    IF INSTR(bulk, 'L') THEN
        DELETE c FROM baton_positions FORCE INDEX (PRIMARY) STRAIGHT_JOIN baton_claims c FORCE INDEX (PRIMARY)
            ON c.name = TRIM(TRAILING x'00' FROM SUBSTRING(names, n * name_width + 1, name_width)) AND c.place = 1
        WHERE n < total AND SUBSTRING(bulk, n + 1, 1) = 'L';
    END IF;
    IF INSTR(bulk, 'J') THEN
        INSERT INTO baton_claims (name, id, owner, shared, weight, permits, expires, tick, place, token, held, since, waker)
        SELECT TRIM(TRAILING x'00' FROM SUBSTRING(names, n * name_width + 1, name_width)),
               TRIM(TRAILING x'00' FROM SUBSTRING(ids, n * id_width + 1, id_width)),
               TRIM(TRAILING x'00' FROM SUBSTRING(owners, n * owner_width + 1, owner_width)),
               SUBSTRING(numbers, n * 72 + 1, 1), SUBSTRING(numbers, n * 72 + 2, 10), SUBSTRING(numbers, n * 72 + 12, 10),
               clock + CAST(SUBSTRING(numbers, n * 72 + 22, 12) AS SIGNED), SUBSTRING(numbers, n * 72 + 34, 20),
               1, join_token, TRUE, clock, ''
        FROM baton_positions WHERE n < total AND SUBSTRING(bulk, n + 1, 1) = 'J';
    END IF;
    IF INSTR(bulk, 'R') THEN
        UPDATE baton_positions FORCE INDEX (PRIMARY) STRAIGHT_JOIN baton_claims c FORCE INDEX (by_id)
            ON c.id = TRIM(TRAILING x'00' FROM SUBSTRING(ids, n * id_width + 1, id_width))
            AND c.name = TRIM(TRAILING x'00' FROM SUBSTRING(names, n * name_width + 1, name_width))
        SET c.waker = IF(c.waker = '', '', NULL), c.expires = GREATEST(c.expires, clock + CAST(SUBSTRING(numbers, n * 72 + 22, 12) AS SIGNED))
        WHERE n < total AND SUBSTRING(bulk, n + 1, 1) = 'R'
            AND c.held AND c.expires > clock AND c.token = CAST(SUBSTRING(numbers, n * 72 + 54, 19) AS SIGNED);
        -- If any claim has gone, which is rare, all are renewed again one by one.
        IF ROW_COUNT() <> total - LENGTH(REPLACE(bulk, 'R', '')) THEN
            SET bulk = REPLACE(bulk, 'R', '-');
        END IF;
    END IF;
END //

-- Takes a batch of steps for a client, in one call and one transaction, so that
-- a client which freezes holds up nobody. Shards has a bit for the shard of each
-- step's name, and bulk has a letter for each step; see baton_bulk_v3. The outcome
-- is JSON, with answers only for the steps that were not taken in bulk.
--
-- No step is taken unless epoch is 0, or is the start of the present epoch and
-- that epoch's record names this server.
CREATE PROCEDURE /*!80029 IF NOT EXISTS */ /*M! IF NOT EXISTS */ baton_apply_many_v3(
    client VARBINARY(64), epoch BIGINT, guard_ends BIGINT, shards INT, wait_ttl BIGINT, bulk VARBINARY(256),
    ops VARBINARY(256), names MEDIUMBLOB, ids BLOB, owners MEDIUMBLOB, numbers BLOB)
    MODIFIES SQL DATA SQL SECURITY INVOKER
apply: BEGIN
    DECLARE total INT DEFAULT LENGTH(ops);
    DECLARE name_width INT DEFAULT LENGTH(names) DIV total;
    DECLARE id_width INT DEFAULT LENGTH(ids) DIV total;
    DECLARE clock, old_token, join_token, last_token BIGINT;
    DECLARE known, locked, n INT;
    DECLARE in_epoch BOOLEAN;
    DECLARE s_name VARBINARY(512);
    DECLARE s_id VARBINARY(64);
    DECLARE s_owner VARBINARY(256);
    DECLARE s_numbers BINARY(72);
    DECLARE answer VARBINARY(200);
    DECLARE answers, grants MEDIUMBLOB DEFAULT '';
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN
        ROLLBACK;
        RESIGNAL;
    END;

    -- A replica lets an administrator write.
    IF CAST(@@GLOBAL.read_only AS CHAR) NOT IN ('0', 'OFF') THEN
        SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1290, MESSAGE_TEXT = 'read_only is set';
    END IF;

    -- A stricter level would lock gaps, and so other names.
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    START TRANSACTION;
    -- The shards are listed one by one, since a scan would also wait for those in between.
    SELECT COUNT(*), MAX(token) INTO locked, old_token FROM baton_shards FORCE INDEX (PRIMARY) WHERE shard IN (
        IF(shards & 1, 0, NULL), IF(shards & 2, 1, NULL), IF(shards & 4, 2, NULL), IF(shards & 8, 3, NULL),
        IF(shards & 16, 4, NULL), IF(shards & 32, 5, NULL), IF(shards & 64, 6, NULL), IF(shards & 128, 7, NULL),
        IF(shards & 256, 8, NULL), IF(shards & 512, 9, NULL), IF(shards & 1024, 10, NULL), IF(shards & 2048, 11, NULL),
        IF(shards & 4096, 12, NULL), IF(shards & 8192, 13, NULL), IF(shards & 16384, 14, NULL), IF(shards & 32768, 15, NULL)) FOR UPDATE;
    -- Each statement reads the clock anew, so this is after the wait for the locks.
    SELECT MAX(version), TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)),
           epoch = 0 OR EXISTS (SELECT 1 FROM baton_epoch WHERE one = 1 AND started = epoch
               AND server = /*!80000 @@server_uuid */ /*M! CONCAT_WS(':', @@server_id, @@hostname, @@port) */)
    INTO known, clock, in_epoch FROM baton_meta;
    IF NOT known <=> 1 OR locked <> BIT_COUNT(shards) OR NOT in_epoch <=> TRUE THEN
        ROLLBACK AND NO CHAIN NO RELEASE;
        SELECT CONCAT('{"version":', IF(known > 1 OR (known = 1 AND locked = BIT_COUNT(shards)), known, 0), ',"stale":true}') AS outcome;
        LEAVE apply;
    END IF;

    -- Following the clock keeps tokens rising after a failover or a restore.
    SET join_token = GREATEST(old_token + 1, clock);
    IF bulk <> REPEAT('-', total) THEN
        CALL baton_bulk_v3(clock, join_token, bulk, names, ids, owners, numbers);
    END IF;
    SET last_token = IF(INSTR(bulk, 'J'), join_token, old_token), n = INSTR(bulk, '-');
    WHILE n > 0 DO
        -- MariaDB copies each variable that a CALL mentions into the statement's
        -- text, so the strings of the whole batch are kept out of it.
        SET s_name = TRIM(TRAILING x'00' FROM SUBSTRING(names, (n - 1) * name_width + 1, name_width)),
            s_id = TRIM(TRAILING x'00' FROM SUBSTRING(ids, (n - 1) * id_width + 1, id_width)),
            s_owner = TRIM(TRAILING x'00' FROM SUBSTRING(owners, (n - 1) * LENGTH(owners) DIV total + 1, LENGTH(owners) DIV total)),
            s_numbers = SUBSTRING(numbers, (n - 1) * 72 + 1, 72);
        CALL baton_step_v3(client, clock, guard_ends, wait_ttl, SUBSTRING(ops, n, 1), s_name, s_id, s_owner, s_numbers,
                           last_token, grants, answer);
        SET answers = CONCAT(answers, ',', answer), n = LOCATE('-', bulk, n + 1);
    END WHILE;

    IF last_token > old_token THEN
        UPDATE baton_shards FORCE INDEX (PRIMARY) SET token = last_token WHERE shard IN (
            IF(shards & 1, 0, NULL), IF(shards & 2, 1, NULL), IF(shards & 4, 2, NULL), IF(shards & 8, 3, NULL),
            IF(shards & 16, 4, NULL), IF(shards & 32, 5, NULL), IF(shards & 64, 6, NULL), IF(shards & 128, 7, NULL),
            IF(shards & 256, 8, NULL), IF(shards & 512, 9, NULL), IF(shards & 1024, 10, NULL), IF(shards & 2048, 11, NULL),
            IF(shards & 4096, 12, NULL), IF(shards & 8192, 13, NULL), IF(shards & 16384, 14, NULL), IF(shards & 32768, 15, NULL));
    END IF;
    COMMIT AND NO CHAIN NO RELEASE;
    SELECT CONCAT('{"version":1,"bulk":"', bulk, '","token":', join_token,
                  ',"answers":[', SUBSTRING(answers, 2), '],"grants":[', SUBSTRING(grants, 2), ']}') AS outcome;
END //

-- Does what baton_apply_many_v3 would, in far fewer statements, for a batch of one step: a
-- join or try of a free name, the join of an exclusive claim that must wait, or a leave
-- after which the queue is empty or starts with an exclusive waiter. In any doubt its
-- outcome is NULL, and it has changed nothing.
--
-- A claim that finds its name free here, or in bulk, has an empty waker until another claim
-- asks for the name. Until then its client can release it with one DELETE, which locks no
-- shard. That DELETE reads no version, so an upgrade to a version that must refuse it sets
-- such wakers to NULL.
CREATE PROCEDURE /*!80029 IF NOT EXISTS */ /*M! IF NOT EXISTS */ baton_apply_one_v3(
    client VARBINARY(64), epoch BIGINT, wait_ttl BIGINT, s_op BINARY(1), s_shard INT, s_name VARBINARY(512), s_id VARBINARY(64),
    s_owner VARBINARY(256), s_shared BOOLEAN, s_weight INT, s_permits INT, s_tick BIGINT, s_ttl BIGINT)
    MODIFIES SQL DATA SQL SECURITY INVOKER
BEGIN
    DECLARE clock, tail BIGINT; -- the clock stays NULL unless steps may be taken
    DECLARE outcome VARBINARY(255);
    DECLARE CONTINUE HANDLER FOR NOT FOUND BEGIN END;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN
        ROLLBACK;
        RESIGNAL;
    END;

    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    START TRANSACTION;
    -- This both locks the name and draws a token.
    UPDATE baton_shards SET token = LAST_INSERT_ID(GREATEST(token + 1, TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))))
    WHERE shard = s_shard;
    IF ROW_COUNT() = 1 THEN
        SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)), (SELECT MAX(place) FROM baton_claims WHERE name = s_name)
        INTO clock, tail FROM baton_epoch
        WHERE one = 1 AND (SELECT MAX(version) FROM baton_meta) = 1 AND CAST(@@GLOBAL.read_only AS CHAR) IN ('0', 'OFF')
            AND (epoch = 0 OR started = epoch AND server = /*!80000 @@server_uuid */ /*M! CONCAT_WS(':', @@server_id, @@hostname, @@port) */);
    END IF;

    IF clock IS NOT NULL AND tail IS NULL AND s_op <> 'l' THEN
        INSERT INTO baton_claims (name, place, id, owner, shared, weight, permits, tick, token, held, since, expires, waker)
        VALUES (s_name, 1, s_id, s_owner, s_shared, s_weight, s_permits, s_tick, LAST_INSERT_ID(), TRUE, clock, clock + s_ttl, '');
        SET outcome = CONCAT('{"version":1,"bulk":"J","token":', LAST_INSERT_ID(), '}');
    ELSEIF tail IS NOT NULL AND s_op = 'j' AND NOT s_shared THEN
        IF tail = 1 THEN
            -- If the holder's release comes first, that is seen below.
            UPDATE baton_claims SET waker = NULL WHERE name = s_name AND place = 1 AND LENGTH(waker) = 0;
        END IF;
        SELECT IF(MIN(expires) > clock AND tail + 1 - MIN(IF(held, place, NULL)) < 10000
                  AND NOT EXISTS (SELECT 1 FROM baton_claims FORCE INDEX (by_id) WHERE id = s_id),
                  CONCAT('{"version":1,"answers":[{"state":"waiting","token":', LAST_INSERT_ID(), ',"place":', tail + 1,
                         ',"ahead":', IF(COUNT(*) < 16, COUNT(*), tail + 1 - MIN(place)), ',"expiry":', MIN(expires) - clock, '}]}'),
                  NULL) INTO outcome
        FROM (SELECT place, held, expires FROM baton_claims WHERE name = s_name ORDER BY place LIMIT 16) AS nearest;
        IF outcome IS NOT NULL THEN
            INSERT INTO baton_claims (name, place, id, owner, shared, weight, permits, tick, token, held, since, expires, waker)
            VALUES (s_name, tail + 1, s_id, s_owner, FALSE, s_weight, s_permits, s_tick, LAST_INSERT_ID(), FALSE,
                    clock, clock + LEAST(s_ttl, wait_ttl), client);
        END IF;
    ELSEIF tail IS NOT NULL AND s_op = 'l' THEN BEGIN
        DECLARE heir BIGINT DEFAULT tail + 1; -- the place of the first other claim
        DECLARE waits BOOLEAN;
        DECLARE own_grant VARBINARY(128) DEFAULT '';

        SELECT place, NOT (shared OR held) AND expires > clock, IF(waker = client, CONCAT('{"id":"', id, '","token":', token, '}'), '')
        INTO heir, waits, own_grant FROM baton_claims FORCE INDEX (PRIMARY) WHERE name = s_name AND id <> s_id ORDER BY place LIMIT 1;
        IF waits IS NOT FALSE THEN
            DELETE FROM baton_claims WHERE name = s_name AND place = heir - 1 AND id = s_id AND expires > clock;
            IF ROW_COUNT() = 1 THEN
                UPDATE baton_claims SET held = TRUE, since = clock WHERE name = s_name AND place = heir;
                SET outcome = CONCAT('{"version":1,"bulk":"L","grants":[', own_grant, ']}');
            END IF;
        END IF;
    END; END IF;

    IF outcome IS NULL THEN
        ROLLBACK AND NO CHAIN NO RELEASE;
    ELSE
        COMMIT AND NO CHAIN NO RELEASE;
    END IF;
    SELECT outcome;
END //

-- Takes a batch of joins and tries that have the same terms, if all their names are free.
-- The names differ, so they share one token, which it returns. Otherwise it returns NULL,
-- and has changed nothing. A batch that has most of the shards locks them all, which is
-- cheaper than picking them out.
CREATE PROCEDURE /*!80029 IF NOT EXISTS */ /*M! IF NOT EXISTS */ baton_join_many_v3(
    total INT, name_width INT, id_width INT, names MEDIUMBLOB, ids BLOB, epoch BIGINT, shards INT,
    s_owner VARBINARY(256), s_shared BOOLEAN, s_weight INT, s_permits INT, s_tick BIGINT, s_ttl BIGINT)
    MODIFIES SQL DATA SQL SECURITY INVOKER
BEGIN
    DECLARE clock BIGINT DEFAULT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6));
    DECLARE free BOOLEAN DEFAULT FALSE;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN
        ROLLBACK;
        RESIGNAL;
    END;

    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    START TRANSACTION;
    -- This both locks the names and draws the token, which is the clock.
    IF BIT_COUNT(shards) > 12 THEN
        SET shards = 65535;
        UPDATE baton_shards SET token = clock WHERE token < clock LIMIT 16; -- LIMIT is for sql_safe_updates
    ELSE
        UPDATE baton_shards FORCE INDEX (PRIMARY) SET token = clock WHERE token < clock AND shard IN (
            IF(shards & 1, 0, NULL), IF(shards & 2, 1, NULL), IF(shards & 4, 2, NULL), IF(shards & 8, 3, NULL),
            IF(shards & 16, 4, NULL), IF(shards & 32, 5, NULL), IF(shards & 64, 6, NULL), IF(shards & 128, 7, NULL),
            IF(shards & 256, 8, NULL), IF(shards & 512, 9, NULL), IF(shards & 1024, 10, NULL), IF(shards & 2048, 11, NULL),
            IF(shards & 4096, 12, NULL), IF(shards & 8192, 13, NULL), IF(shards & 16384, 14, NULL), IF(shards & 32768, 15, NULL));
    END IF;
    IF ROW_COUNT() = BIT_COUNT(shards) THEN -- of whichever UPDATE ran
        SELECT COUNT(*) = 0 INTO free FROM baton_positions FORCE INDEX (PRIMARY) STRAIGHT_JOIN baton_claims FORCE INDEX (PRIMARY)
            ON name = TRIM(TRAILING x'00' FROM SUBSTRING(names, n * name_width + 1, name_width)) WHERE n < total;
    END IF;
    INSERT INTO baton_claims (name, id, place, owner, shared, weight, permits, tick, token, held, since, expires, waker)
    SELECT TRIM(TRAILING x'00' FROM SUBSTRING(names, n * name_width + 1, name_width)),
           TRIM(TRAILING x'00' FROM SUBSTRING(ids, n * id_width + 1, id_width)),
           1, s_owner, s_shared, s_weight, s_permits, s_tick, clock, TRUE, clock, clock + s_ttl, ''
    FROM baton_epoch, baton_positions
    WHERE free AND n < total AND one = 1 AND (SELECT MAX(version) FROM baton_meta) = 1 AND CAST(@@GLOBAL.read_only AS CHAR) IN ('0', 'OFF')
        AND (epoch = 0 OR started = epoch AND server = /*!80000 @@server_uuid */ /*M! CONCAT_WS(':', @@server_id, @@hostname, @@port) */);
    IF ROW_COUNT() = total THEN
        COMMIT AND NO CHAIN NO RELEASE;
        SELECT clock AS token;
    ELSE
        ROLLBACK AND NO CHAIN NO RELEASE;
        SELECT NULL AS token;
    END IF;
END //

-- Takes a batch of leaves, if every claim still has its empty waker; see baton_apply_one_v3.
-- Like the DELETE of one such claim, it locks no shard. If it takes them it returns no row, which
-- saves the client a packet. Otherwise it changes nothing, and returns a row.
CREATE PROCEDURE /*!80029 IF NOT EXISTS */ /*M! IF NOT EXISTS */ baton_leave_many_v3(total INT, name_width INT, id_width INT, names MEDIUMBLOB, ids BLOB)
    MODIFIES SQL DATA SQL SECURITY INVOKER
BEGIN
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN
        ROLLBACK;
        RESIGNAL;
    END;

    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    START TRANSACTION;
    DELETE c FROM baton_positions FORCE INDEX (PRIMARY) STRAIGHT_JOIN baton_claims c FORCE INDEX (PRIMARY)
        ON c.name = TRIM(TRAILING x'00' FROM SUBSTRING(names, n * name_width + 1, name_width)) AND c.place = 1
    WHERE n < total AND c.id = TRIM(TRAILING x'00' FROM SUBSTRING(ids, n * id_width + 1, id_width)) AND c.waker = ''
        AND c.expires > TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) AND CAST(@@GLOBAL.read_only AS CHAR) IN ('0', 'OFF');
    IF ROW_COUNT() = total THEN
        COMMIT AND NO CHAIN NO RELEASE;
    ELSE
        ROLLBACK AND NO CHAIN NO RELEASE;
        SELECT FALSE AS taken;
    END IF;
END //

-- One row, about the stretch of time in which the database has forgotten nothing.
-- A client that finds another server named here starts a new epoch, and with it
-- the guard, during which nothing is granted. Clients take this table as the sign
-- that an upgrade is complete, so it comes after the procedures.
CREATE TABLE IF NOT EXISTS baton_epoch (
    one      INT            NOT NULL PRIMARY KEY, -- always 1
    started  BIGINT         NOT NULL,
    server   VARBINARY(512) NOT NULL, -- MySQL's UUID, or MariaDB's id, host and port
    cause    VARBINARY(256) NOT NULL, -- what ended the epoch before; empty in the first
    doubt    BIGINT         NOT NULL, -- ticks up to this Unix millisecond may have run without a mark
    replicas INT            NOT NULL, -- the most that were seen at once
    lossless BOOLEAN        NOT NULL  -- every commit waits for all of them
) ENGINE = InnoDB //

INSERT IGNORE INTO baton_epoch VALUES (1, TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)),
    /*!80000 @@server_uuid */ /*M! CONCAT_WS(':', @@server_id, @@hostname, @@port) */, '', 0, 0, FALSE) //

INSERT INTO baton_meta (version) VALUES (1) ON DUPLICATE KEY UPDATE version = version //
