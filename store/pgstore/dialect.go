package pgstore

import (
	"context"
	"database/sql"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/baton/baton/internal/sqlsettings"
	"github.com/baton/baton/store/internal/sqlqueue"
)

//go:embed schema.sql
var schema string

// simple sends a statement as one message, which the server runs to its commit
// without hearing from the client again. It also leaves no prepared statement,
// which a pooler could lose.
const simple = pgx.QueryExecModeSimpleProtocol

type dialect struct {
	db       *sql.DB
	settings sqlsettings.Settings
}

func (dialect) Check(context.Context, *sql.Conn) error { return nil }

func (d dialect) Create(ctx context.Context, conn *sql.Conn) error {
	// The statements are one transaction. IF NOT EXISTS does not see what
	// another is creating, so creators take turns.
	const begin = `SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
		SET LOCAL client_min_messages = warning;
		SELECT pg_advisory_xact_lock(hashtext('baton_meta'), 0);`
	_, err := conn.ExecContext(ctx, d.settings.SQL(begin+schema))
	return err
}

func (dialect) Lane(name string) int { return int(crc32.ChecksumIEEE([]byte(name)) % 2) }

func (d dialect) Apply(ctx context.Context, conn *sql.Conn, client string, steps []sqlqueue.Step) (sqlqueue.Outcome, error) {
	encoded, err := json.Marshal(steps)
	if err != nil {
		return sqlqueue.Outcome{}, err
	}
	var reply []byte
	call := "CALL " + d.settings.Prefix + "apply_v1($1, $2, $3, NULL)"
	err = conn.QueryRowContext(ctx, call, simple, client, sqlqueue.Bulk(steps), string(encoded)).Scan(&reply)
	if err == nil {
		// A commit that is cancelled while it waits for a standby succeeds.
		err = ctx.Err()
	}
	if err != nil {
		return sqlqueue.Outcome{}, err
	}
	return sqlqueue.ParseOutcome(reply, len(steps))
}

func (dialect) Query(ctx context.Context, conn *sql.Conn, statement string) (*sql.Rows, error) {
	return conn.QueryContext(ctx, statement, simple)
}

func (dialect) Bytes(value string) string { return fmt.Sprintf(`E'\\x%x'::bytea`, value) }

func (dialect) Now() string { return "(date_part('epoch', statement_timestamp()) * 1000000)::bigint" }

func (dialect) Advice(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Code == "42501" {
		return "an administrator can run pgstore's schema.sql, and the grants at its top"
	}
	return ""
}

func (dialect) Classify(err error) sqlqueue.Fault {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		// pgx gives no code to its refusal of a session's encoding or quoting.
		if strings.Contains(err.Error(), "simple protocol queries must be run with") {
			return sqlqueue.Permanent
		}
		return sqlqueue.Passing
	}
	switch pgErr.Code {
	case "40001", "40P01", "55P03": // serialization failure, deadlock, lock timeout
		return sqlqueue.Conflict
	case "23505", "42P07", "42710": // an object that was created meanwhile by hand
		if pgErr.SchemaName == "pg_catalog" || pgErr.Code != "23505" {
			return sqlqueue.Conflict
		}
	case "42P01", "42883": // no such table or procedure
		return sqlqueue.Missing
	case "25006":
		return sqlqueue.ReadOnly
	case "28000", "28P01", "42501":
		return sqlqueue.Denied
	case "08P01": // PgBouncer has this one code for all that it refuses
		if strings.Contains(pgErr.Message, "authentication failed") {
			return sqlqueue.Denied
		}
	}
	for _, class := range []string{"0A", "22", "23", "3D", "3F", "42"} { // of faults in the schema or its place
		if strings.HasPrefix(pgErr.Code, class) {
			return sqlqueue.Permanent
		}
	}
	return sqlqueue.Passing
}
