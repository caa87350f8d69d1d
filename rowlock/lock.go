package rowlock

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"time"
)

const (
	// longestRound keeps a wait within what every server can count.
	longestRound = 24 * time.Hour

	// longestPostgresWait is the most that PostgreSQL's timeout settings take.
	longestPostgresWait = math.MaxInt32 * time.Millisecond

	// sqliteRound is short because not every driver can interrupt a wait.
	sqliteRound = 250 * time.Millisecond
)

// lock begins a transaction that holds the row's lock, and returns the version.
//
// The server times the wait, so that giving up keeps the connection and leaves
// no waiter behind. The server's own limits may end a wait early, so lock waits
// in rounds. The last round does not wait at all: if it fails, the row is
// locked, whereas a timeout could also mean that the server is slow.
func (r *Rows) lock(ctx context.Context, s *session, key any, end deadline) (int64, error) {
	var b backoff
	var busy error
	for {
		wait := nextRound(ctx, end)
		version, err := r.lockRound(ctx, s, key, wait)
		if err == nil {
			return version, nil
		}
		s.rollback()
		switch f := s.dialect.classify(err); {
		case ctx.Err() != nil && busy != nil:
			return 0, failed(ctx, s.subject, busy)
		case f == lockedFault, f == timeoutFault && wait != forever && ctx.Err() == nil:
			busy = fmt.Errorf("%w: %w", ErrBusy, err)
		default:
			return 0, s.fail(ctx, err)
		}
		if wait == 0 || b.pause(ctx, end) != nil {
			return 0, failed(ctx, s.subject, busy)
		}
	}
}

// nextRound returns how long the server may wait. It stops short of the
// context's deadline, so as to learn by then that the row is busy.
func nextRound(ctx context.Context, end deadline) time.Duration {
	wait := end.left()
	if at, ok := ctx.Deadline(); ok {
		wait = shorter(wait, max(time.Until(at)/10*9, time.Millisecond))
	}
	return min(wait, longestRound)
}

func (r *Rows) lockRound(ctx context.Context, s *session, key any, wait time.Duration) (int64, error) {
	if s.dialect == SQLite {
		return r.lockSQLite(ctx, s, key, wait)
	}
	if err := s.begin(ctx); err != nil {
		return 0, err
	}
	if s.dialect == MySQL {
		return r.table.version(ctx, s.tx, mysqlLock(r.sql.read, wait), key)
	}
	version, err := r.lockPostgres(ctx, s, key, wait)
	if err == nil && r.table.Version == "" {
		err = r.restartWaiters(ctx, s, key)
	}
	return version, err
}

// mysqlLock bounds one statement, where innodb_lock_wait_timeout would stay on
// the session and counts whole seconds. MariaDB obeys the first comment and
// MySQL the second.
func mysqlLock(read string, wait time.Duration) string {
	if wait == forever {
		return "SELECT " + read + " FOR UPDATE"
	}
	clause := "FOR UPDATE"
	if wait == 0 {
		clause, wait = "FOR UPDATE NOWAIT", time.Second // MySQL would still wait for a lock on the table
	}
	ms := milliseconds(wait)
	return fmt.Sprintf("/*M! SET STATEMENT max_statement_time = %d.%03d FOR */ SELECT /*+ MAX_EXECUTION_TIME(%d) */ %s %s",
		ms/1000, ms%1000, ms, read, clause)
}

// lockPostgres bounds the wait with a setting that ends with the transaction,
// and puts it back before fn runs.
func (r *Rows) lockPostgres(ctx context.Context, s *session, key any, wait time.Duration) (int64, error) {
	query := "SELECT " + r.sql.read + " FOR UPDATE"
	if wait == forever {
		return r.table.version(ctx, s.tx, query, key)
	}
	// lock_timeout starts afresh for each holder that is waited for, so it only
	// suits a try. A try cannot use NOWAIT, which still waits for a locked table.
	setting, ms := "statement_timeout", milliseconds(wait)
	if wait == 0 {
		setting, ms = "lock_timeout", 1
	}
	var version int64
	err := withPostgresSetting(ctx, statementsOf(s.tx), setting, ms, func(ctx context.Context) (err error) {
		version, err = r.table.version(ctx, s.tx, query, key)
		return err
	})
	return version, err
}

// withPostgresSetting runs step with a timeout setting changed to ms. If step
// fails, the setting stays until the transaction is rolled back.
func withPostgresSetting(ctx context.Context, tx Tx, setting string, ms int64, step func(context.Context) error) error {
	const swap = "SELECT current_setting($1), set_config($1, $2, true)"
	var before, after string
	if err := tx.query(ctx, swap, []any{setting, strconv.FormatInt(ms, 10)}, &before, &after); err != nil {
		return err
	}
	if err := step(ctx); err != nil {
		return err
	}
	return tx.query(ctx, swap, []any{setting, before})
}

// restartWaiters rewrites a row that has no version to raise. Above READ
// COMMITTED, PostgreSQL takes a waiter's snapshot before the wait, and makes the
// waiter start again only if the row was written. Without the write, the waiter
// would get the lock, yet miss what this transaction writes to other rows.
func (r *Rows) restartWaiters(ctx context.Context, s *session, key any) error {
	var level string
	if err := s.tx.QueryRowContext(ctx, "SHOW transaction_isolation").Scan(&level); err != nil {
		return err
	}
	if level != "repeatable read" && level != "serializable" {
		return nil
	}
	if _, err := s.tx.ExecContext(ctx, r.sql.touch, key); err != nil {
		return fmt.Errorf("at %s, a table without a version column needs a key that can be updated: %w", level, err)
	}
	return nil
}

// lockSQLite writes before it reads, as SQLite never lets a reader wait to
// become the writer. Depending on the DSN, BEGIN may be the step that waits.
func (r *Rows) lockSQLite(ctx context.Context, s *session, key any, wait time.Duration) (int64, error) {
	if err := s.setBusyTimeout(ctx, shorter(wait, sqliteRound)); err != nil {
		return 0, err
	}
	if err := s.begin(ctx); err != nil {
		return 0, err
	}
	if _, err := s.tx.ExecContext(ctx, r.sql.becomeWriter); err != nil {
		return 0, err
	}
	if err := s.allowBusyWait(ctx); err != nil {
		return 0, err
	}
	return r.read(ctx, s.tx, key)
}
