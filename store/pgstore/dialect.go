package pgstore

import (
	"cmp"
	"context"
	"database/sql"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"sync/atomic"

	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/core/sqlsettings"
	"github.com/baton/baton/store/internal/sqlqueue"
)

//go:embed schema.sql
var schema string

// oldestPostgres is the first version with procedures and plan_cache_mode.
const oldestPostgres = "12"

type dialect struct {
	db       *sql.DB
	settings sqlsettings.Settings
	known    atomic.Pointer[session] // nil until the pool has been used

	noTimeline atomic.Bool // the server does not tell its timeline
}

func (d *dialect) Check(ctx context.Context, conn *sql.Conn) error {
	var banner, version string
	if err := d.queryRow(ctx, conn, "SELECT version(), current_setting('server_version')", &banner, &version); err != nil {
		return err
	}
	if strings.Contains(banner, "CockroachDB") {
		return seam.Permanent(errors.New("CockroachDB is not supported: Baton needs PostgreSQL's advisory locks and procedures"))
	}
	if strings.Contains(banner, "-YB-") {
		return seam.Permanent(errors.New("YugabyteDB is not supported: its sessions draw from a sequence out of order, so tokens would fall"))
	}
	if err := sqlqueue.CheckServer("PostgreSQL", version, oldestPostgres); err != nil {
		return err
	}
	return d.findTables(ctx, conn)
}

// Create runs the schema's file as one transaction. IF NOT EXISTS does not see what
// another session is creating, so creators take turns. Each then works in the
// schema that has the tables, if there is one.
func (d *dialect) Create(ctx context.Context, conn *sql.Conn) error {
	script := `SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
		SET LOCAL client_min_messages = warning;
		SELECT FROM pg_advisory_xact_lock(hashtext('baton_meta'), 0);
		SELECT FROM (` + sqlsettings.SchemasWith("baton_claims") + ` LIMIT 1) AS found, set_config('search_path', found.name, true);` + schema
	s, err := d.session(ctx, conn)
	if err != nil {
		return err
	}
	if s.direct {
		err = s.query(ctx, conn, d.settings.SQL(script), nil)
	} else {
		_, err = conn.ExecContext(ctx, d.settings.SQL(script))
	}
	return cmp.Or(d.findTables(ctx, conn), err)
}

func (*dialect) Lane(name string) int { return int(crc32.ChecksumIEEE([]byte(name)) % 2) }

func (d *dialect) Apply(ctx context.Context, conn *sql.Conn, batch sqlqueue.Batch) (sqlqueue.Outcome, error) {
	bulk := "-"
	if batch.IsOneCommonStep() {
		if outcome, taken, err := d.applyOne(ctx, conn, batch); taken || err != nil {
			return outcome, err
		}
	} else if bulk = batch.Bulk(); strings.ContainsAny(bulk, "JL") {
		return d.shortcut(ctx, conn, batch, bulk)
	}
	steps, err := json.Marshal(batch.Steps)
	if err != nil {
		return sqlqueue.Outcome{}, err
	}
	call := fmt.Sprintf("CALL %sapply_v3('%s', %d, %d, %d, '%s', %s, NULL)", d.settings.Prefix,
		batch.Client, batch.Epoch, batch.GuardEnds, seam.MaxWaitTTL.Microseconds(), bulk, quote(string(steps)))
	var reply []byte
	if err := d.queryRow(ctx, conn, call, &reply); err != nil {
		return sqlqueue.Outcome{}, err
	}
	return batch.ParseOutcome(reply)
}

func (d *dialect) WriteRuns(ctx context.Context, conn *sql.Conn, name string, log seam.RunLog) (written bool, err error) {
	statement := fmt.Sprintf(`INSERT INTO %sruns AS r (name, version, data) VALUES (%s, %d, %s)
		ON CONFLICT (name) DO UPDATE SET version = excluded.version, data = excluded.data WHERE r.version < excluded.version
		RETURNING true`, d.settings.Prefix, d.Bytes(name), log.Version, d.Bytes(string(log.Data)))
	err = d.queryRow(ctx, conn, statement, &written)
	return written, err
}

func (d *dialect) Query(ctx context.Context, conn *sql.Conn, statement string, each func(sqlqueue.Row) error) error {
	s, err := d.session(ctx, conn)
	if err != nil {
		return err
	}
	if err := s.query(ctx, conn, statement, each); err != nil {
		return err
	}
	// The driver cancels a statement when ctx ends, and a commit that is
	// cancelled while it waits for a standby is reported as a success.
	return ctx.Err()
}

// queryRow scans the row that a statement returns, if it returns one.
func (d *dialect) queryRow(ctx context.Context, conn *sql.Conn, statement string, into ...any) error {
	return d.Query(ctx, conn, statement, func(row sqlqueue.Row) error { return row.Scan(into...) })
}

func (*dialect) Bytes(value string) string { return fmt.Sprintf(`E'\\x%x'::bytea`, value) }

func (*dialect) Now() string { return "(date_part('epoch', statement_timestamp()) * 1000000)::bigint" }
