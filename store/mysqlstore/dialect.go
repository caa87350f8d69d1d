package mysqlstore

import (
	"cmp"
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/core/sqlsettings"
	"github.com/baton/baton/store/internal/sqlqueue"
)

//go:embed schema.sql
var schema string

// These are the oldest versions that are supported.
const (
	oldestMySQL   = "8.0.4"
	oldestMariaDB = "10.6"
)

// shortLockWait makes MariaDB give up on a lock after a second, and the step is
// then tried again. The server goes on with a call that the client has abandoned,
// so with the default of 50 s such calls would pile up on a slow server. MySQL
// ignores this comment; a store URL sets the variable for its sessions.
const shortLockWait = "/*M! SET STATEMENT innodb_lock_wait_timeout = 1 FOR */ "

type dialect struct {
	settings    sqlsettings.Settings
	dirtyReads  atomic.Bool // the pool's sessions read what is not committed
	safeUpdates atomic.Bool // they have sql_safe_updates on
}

// Check refuses a server that lacks what the schema needs. It also refuses a
// session without autocommit, in which a read would leave a transaction open
// and a plain write would never commit.
func (d *dialect) Check(ctx context.Context, conn *sql.Conn) error {
	v, err := readVariables(ctx, conn, "autocommit", "transaction_isolation", "tx_isolation", "sql_safe_updates", "version")
	if err != nil {
		return err
	}
	if err := checkServer(v["version"]); err != nil {
		return err
	}
	if !v.on("autocommit") {
		return seam.Permanent(errors.New(needsAutocommit))
	}
	if cmp.Or(v["transaction_isolation"], v["tx_isolation"]) == "READ-UNCOMMITTED" {
		d.dirtyReads.Store(true)
	}
	if v.on("sql_safe_updates") {
		d.safeUpdates.Store(true)
	}
	return nil
}

// product splits the variable "version" into the server's name and its number.
func product(version string) (name, number string) {
	number, build, _ := strings.Cut(version, "-")
	for _, name := range []string{"MariaDB", "TiDB", "Vitess", "PlanetScale"} {
		if strings.Contains(build, name) {
			return name, number
		}
	}
	return "MySQL", number
}

func checkServer(version string) error {
	switch name, number := product(version); name {
	case "MySQL":
		return sqlqueue.CheckServer(name, number, oldestMySQL)
	case "MariaDB":
		return sqlqueue.CheckServer(name, number, oldestMariaDB)
	default:
		return seam.Permanent(fmt.Errorf("%s is not supported: Baton needs the stored procedures of MySQL or MariaDB", name))
	}
}

// Create sends the statements of the schema's file one by one.
func (d *dialect) Create(ctx context.Context, conn *sql.Conn) error {
	v, err := readVariables(ctx, conn, "sql_mode", "read_only")
	if err != nil {
		return err
	}
	if v.on("read_only") { // a replica would let an administrator write
		return errReadOnly
	}
	// The script sets the session's mode, and the pool may be the application's.
	defer func() {
		if _, err := conn.ExecContext(ctx, fmt.Sprintf("SET SESSION sql_mode = '%s'", v["sql_mode"])); err != nil {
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

// Lane is always the same. Every call waits for the disk, and costs the server as much as
// dozens of steps, so one large batch beats two that overlap.
func (*dialect) Lane(string) int { return 0 }

func (d *dialect) Apply(ctx context.Context, conn *sql.Conn, batch sqlqueue.Batch) (sqlqueue.Outcome, error) {
	bulk := batch.Bulk()
	if bulk == "L" {
		return d.leaveAlone(ctx, conn, batch.Steps[0])
	}
	// Under sql_safe_updates MariaDB refuses a DELETE or an UPDATE in bulk.
	if d.safeUpdates.Load() {
		bulk = strings.NewReplacer("L", "-", "R", "-").Replace(bulk)
	}
	var reply []byte
	var err error
	switch {
	case batch.IsOneCommonStep():
		err = d.run(ctx, conn, d.callOne(batch), &reply)
	case strings.Trim(bulk, "J") == "" && sameTerms(batch.Steps):
		var token sql.NullInt64
		if err = d.run(ctx, conn, d.callJoins(batch), &token); err == nil && token.Valid {
			return answerAll(batch, sqlqueue.Answer{State: sqlqueue.Held, Token: token.Int64}), nil
		}
	case strings.Trim(bulk, "L") == "": // the procedure returns no row if it has taken them all
		if err = d.run(ctx, conn, d.callLeaves(batch), new(bool)); errors.Is(err, sql.ErrNoRows) {
			return answerAll(batch, sqlqueue.Answer{State: sqlqueue.Left}), nil
		}
	}
	if err == nil && reply == nil {
		err = d.run(ctx, conn, d.callAny(batch, bulk), &reply)
	}
	if err != nil {
		return sqlqueue.Outcome{}, err
	}
	return batch.ParseOutcome(reply)
}

func sameTerms(steps []sqlqueue.Step) bool {
	return !slices.ContainsFunc(steps, func(s sqlqueue.Step) bool { return s.Terms != steps[0].Terms })
}

func answerAll(batch sqlqueue.Batch, answer sqlqueue.Answer) sqlqueue.Outcome {
	return sqlqueue.Outcome{Answers: slices.Repeat([]sqlqueue.Answer{answer}, len(batch.Steps))}
}

// leaveAlone removes a live claim that has none behind it; see baton_apply_one_v3 in
// schema.sql. LENGTH keeps the server from using the index on waker.
func (d *dialect) leaveAlone(ctx context.Context, conn *sql.Conn, s sqlqueue.Step) (sqlqueue.Outcome, error) {
	result, err := conn.ExecContext(ctx, fmt.Sprintf(shortLockWait+`DELETE FROM %sclaims WHERE name = x'%x' AND place = 1 AND id = x'%x' `+
		`AND LENGTH(waker) = 0 AND expires > %s AND CAST(@@GLOBAL.read_only AS CHAR) IN ('0', 'OFF')`,
		d.settings.Prefix, string(s.Name), s.ID, d.Now()))
	if err != nil {
		return sqlqueue.Outcome{}, err
	}
	state := sqlqueue.Declined
	rows, err := result.RowsAffected()
	if rows > 0 {
		state = sqlqueue.Left
	}
	return sqlqueue.Outcome{Answers: []sqlqueue.Answer{{State: state}}}, err
}

// run calls a procedure that makes a transaction, and scans the value that it returns.
func (d *dialect) run(ctx context.Context, conn *sql.Conn, call string, into any) error {
	err := conn.QueryRowContext(ctx, call).Scan(into)
	if number(err) == unsafeUpdate { // it was turned on after Check; the step will be repeated
		d.safeUpdates.Store(true)
	}
	// On MySQL a killed call skips the procedure's handler, and keeps its shards
	// locked. And under completion_type = CHAIN, a rollback begins a transaction.
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		if _, undoErr := conn.ExecContext(ctx, "ROLLBACK AND NO CHAIN NO RELEASE"); undoErr != nil {
			sqlqueue.Discard(conn)
		}
	}
	return err
}

// WriteRuns uses no upsert, because under clientFoundRows its count of rows does
// not tell an insert from a refusal.
func (d *dialect) WriteRuns(ctx context.Context, conn *sql.Conn, name string, log seam.RunLog) (bool, error) {
	write := func(format string) (bool, error) {
		result, err := conn.ExecContext(ctx, fmt.Sprintf(d.settings.SQL(format), name, log.Version, log.Data))
		if err != nil {
			return false, err
		}
		rows, err := result.RowsAffected()
		return rows > 0, err
	}
	const update = "UPDATE baton_runs SET version = %[2]d, data = x'%[3]x' WHERE name = x'%[1]x' AND version < %[2]d"
	if written, err := write(update); written || err != nil {
		return written, err
	}
	written, err := write("INSERT INTO baton_runs (name, version, data) VALUES (x'%x', %d, x'%x')")
	if number(err) == duplicateKey { // the row may be newer than the first update
		return write(update)
	}
	return written, err
}

func (d *dialect) Query(ctx context.Context, conn *sql.Conn, statement string, each func(sqlqueue.Row) error) error {
	if d.dirtyReads.Load() { // a grant or a mark may yet be rolled back; this lasts for one statement
		if _, err := conn.ExecContext(ctx, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"); err != nil {
			return err
		}
	}
	return sqlqueue.Query(ctx, conn, statement, each)
}

func (*dialect) Bytes(value string) string { return fmt.Sprintf("x'%x'", value) }

func (*dialect) Now() string { return "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))" }
