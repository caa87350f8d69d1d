package mysqlstore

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

	"github.com/go-sql-driver/mysql"

	"github.com/baton/baton/internal/seam"
	"github.com/baton/baton/internal/sqlsettings"
	"github.com/baton/baton/store/internal/sqlqueue"
)

//go:embed schema.sql
var schema string

// shards is the number of rows that lock names; see the schema.
const shards = 16

const needsAutocommit = "the pool's connections must have autocommit on"

type dialect struct {
	settings sqlsettings.Settings
	dirty    *atomic.Bool // the pool's sessions read what is not committed
}

// Check refuses a session without autocommit, in which a read would leave a
// transaction open and a plain write would never commit.
func (d dialect) Check(ctx context.Context, conn *sql.Conn) error {
	v, err := readVariables(ctx, conn, "WHERE Variable_name IN ('autocommit', 'transaction_isolation', 'tx_isolation')")
	if err != nil {
		return err
	}
	if !v.on("autocommit") {
		return seam.Permanent(errors.New(needsAutocommit))
	}
	if cmp.Or(v["transaction_isolation"], v["tx_isolation"]) == "READ-UNCOMMITTED" {
		d.dirty.Store(true)
	}
	return nil
}

func (d dialect) Create(ctx context.Context, conn *sql.Conn) error {
	const procedureExists = 1304
	// The schema sets the session's mode, and the pool may be the user's.
	var mode string
	if err := conn.QueryRowContext(ctx, "SELECT @@SESSION.sql_mode").Scan(&mode); err != nil {
		return err
	}
	defer func() {
		if _, err := conn.ExecContext(ctx, fmt.Sprintf("SET SESSION sql_mode = '%s'", mode)); err != nil {
			sqlqueue.Discard(conn)
		}
	}()
	_, statements, _ := strings.Cut(d.settings.SQL(schema), "DELIMITER //\n")
	for statement := range strings.SplitSeq(strings.TrimSuffix(statements, " //\n"), " //\n") {
		if _, err := conn.ExecContext(ctx, statement); err != nil && number(err) != procedureExists {
			return err
		}
	}
	return nil
}

func shardOf(name string) int { return int(crc32.ChecksumIEEE([]byte(name)) % shards) }

// Lane halves the shards, so that the ranges which two batches lock do not meet.
func (dialect) Lane(name string) int { return shardOf(name) / (shards / 2) }

func (d dialect) Apply(ctx context.Context, conn *sql.Conn, client string, steps []sqlqueue.Step) (sqlqueue.Outcome, error) {
	statement, err := d.statement(client, steps)
	if err != nil {
		return sqlqueue.Outcome{}, err
	}
	var reply []byte
	var outcome sqlqueue.Outcome
	if err = conn.QueryRowContext(ctx, statement).Scan(&reply); err == nil {
		outcome, err = sqlqueue.ParseOutcome(reply, len(steps))
	}
	// On MySQL a killed call skips the procedure's handler, and keeps its shards
	// locked. And under completion_type = CHAIN, a rollback begins a transaction.
	if err != nil {
		if _, undoErr := conn.ExecContext(ctx, "ROLLBACK AND NO CHAIN NO RELEASE"); undoErr != nil {
			sqlqueue.Discard(conn)
		}
	}
	return outcome, err
}

// statement returns the call that takes the steps. Parameters would cost a round
// trip to prepare it.
func (d dialect) statement(client string, steps []sqlqueue.Step) (string, error) {
	encoded, err := json.Marshal(steps)
	if err != nil {
		return "", err
	}
	low, high := shards, 0
	for _, step := range steps {
		shard := shardOf(string(step.Name))
		low, high = min(low, shard), max(high, shard)
	}
	bulk := sqlqueue.Bulk(steps)
	if s := steps[0]; bulk == "J" || bulk == "L" {
		return fmt.Sprintf("CALL %ssingle_v1(x'%x', %d, '%s', x'%x', x'%x', x'%x', x'%x', %t, %d, %d, %d, %d)", d.settings.Prefix,
			client, low, bulk, encoded, string(s.Name), s.ID, string(s.Owner), s.Shared, s.Weight, s.Limit, s.Tick, s.TTL), nil
	}
	return fmt.Sprintf("CALL %sapply_v1(x'%x', %d, %d, '%s', x'%x')", d.settings.Prefix, client, low, high, bulk, encoded), nil
}

func (d dialect) Query(ctx context.Context, conn *sql.Conn, statement string) (*sql.Rows, error) {
	if d.dirty.Load() { // a grant or a mark may yet be rolled back; this lasts for one statement
		if _, err := conn.ExecContext(ctx, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"); err != nil {
			return nil, err
		}
	}
	return conn.QueryContext(ctx, statement)
}

func (dialect) Bytes(value string) string { return fmt.Sprintf("x'%x'", value) }

func (dialect) Now() string { return "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))" }

// number returns the server's number for an error, or 0.
func number(err error) uint16 {
	if serverErr, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return serverErr.Number
	}
	return 0
}

func (dialect) Advice(err error) string {
	switch number(err) {
	case 1044, 1142, 1143, 1370:
		return "an administrator can run mysqlstore's schema.sql, and the grant at its top"
	case 1064:
		return "Baton needs MySQL 8.0 or MariaDB 10.6, or later"
	case 1568:
		return needsAutocommit
	case 1665:
		return "set binlog_format = ROW"
	}
	return ""
}

func (dialect) Classify(err error) sqlqueue.Fault {
	switch number(err) {
	case 1020, 1205, 1213: // a row that changed, a lock timeout, a deadlock
		return sqlqueue.Conflict
	case 1146, 1305: // no such table or procedure
		return sqlqueue.Missing
	case 1036, 1290, 1792, 1836: // a read-only table, server, transaction or engine
		return sqlqueue.ReadOnly
	case 1044, 1045, 1130, 1142, 1143, 1227, 1370, 1698, 1820, 1862, 3118, 3159, 4151:
		return sqlqueue.Denied
	case 1046, 1049, // no database
		1054, 1064, // another schema, or a server too old for this one
		1568, 1665: // autocommit is off, or binlog_format is STATEMENT
		return sqlqueue.Permanent
	}
	return sqlqueue.Passing
}
