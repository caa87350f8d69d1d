package rowlock

import (
	"context"
	"fmt"
	"strconv"
	"time"
)

const (
	// longestRound keeps a wait within what every server can count.
	longestRound = 24 * time.Hour

	// sqliteRound is short because not every driver can interrupt a wait.
	sqliteRound = 250 * time.Millisecond
)

// lock begins a transaction that holds the row's lock, and returns the version.
//
// The server times the wait, so that giving up keeps the connection and leaves
// no waiter behind. It may also cut the wait short, so this goes in rounds. The
// last is a try, whose failure shows a held lock rather than a slow server.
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
		err = r.spoilSnapshots(ctx, s, key)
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
	// suits a try. There it beats NOWAIT, which waits for a lock on the table.
	setting, ms := "statement_timeout", milliseconds(wait)
	if wait == 0 {
		setting, ms = "lock_timeout", 1
	}
	const swap = "SELECT current_setting($1), set_config($1, $2, true)"
	var before, after string
	if err := s.tx.QueryRowContext(ctx, swap, setting, strconv.FormatInt(ms, 10)).Scan(&before, &after); err != nil {
		return 0, err
	}
	version, err := r.table.version(ctx, s.tx, query, key)
	if err == nil {
		_, err = s.tx.ExecContext(ctx, swap, setting, before)
	}
	return version, err
}

// spoilSnapshots stands in for raising the version. Above READ COMMITTED,
// PostgreSQL takes a waiter's snapshot before the wait, and restarts it only if
// the row was written. Otherwise it would get the lock, yet miss what this
// transaction writes to other rows.
func (r *Rows) spoilSnapshots(ctx context.Context, s *session, key any) error {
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
	if _, err := s.tx.ExecContext(ctx, r.sql.seize); err != nil {
		return 0, err
	}
	if err := s.bePatient(ctx); err != nil {
		return 0, err
	}
	return r.read(ctx, s.tx, key)
}
