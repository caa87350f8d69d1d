package rowlock

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"
)

const (
	// leastWait is the shortest time limit on a statement or on the wait for a
	// connection, so that an ordinary round trip is not taken for a held lock.
	leastWait = 250 * time.Millisecond

	// fallbackBusyTimeout replaces SQLite's default busy_timeout of 0, with which
	// a commit fails whenever another connection is reading.
	fallbackBusyTimeout = 5 * time.Second
)

// session is one attempt's use of a connection. Its methods return errors that
// are ready for [retry].
type session struct {
	dialect Dialect
	subject string // what errors are about
	conn    *sql.Conn
	tx      *sql.Tx // nil outside a transaction

	busyTimeout time.Duration // the SQLite connection's setting before this session
}

// attempt calls f with a connection, which it leaves as it found it, with no
// transaction open, even if f panics.
func (db *database) attempt(ctx context.Context, subject string, end deadline, f func(*session) error) error {
	conn, err := db.connect(ctx, end)
	if err != nil {
		return failed(ctx, subject, err)
	}
	defer conn.Close()
	s := &session{dialect: db.dialect, subject: subject, conn: conn}
	if db.dialect == SQLite {
		var ms int64
		if err := conn.QueryRowContext(ctx, "PRAGMA busy_timeout").Scan(&ms); err != nil {
			return s.fail(ctx, err)
		}
		s.busyTimeout = time.Duration(ms) * time.Millisecond
		defer s.restoreBusyTimeout(ctx)
		if err := s.allowBusyWait(ctx); err != nil {
			return s.fail(ctx, err)
		}
	}
	defer s.rollback()
	return f(s)
}

// connect takes a connection from the pool. The deadline covers the wait for
// one, since holders and waiters of the row may have them all.
func (db *database) connect(ctx context.Context, end deadline) (*sql.Conn, error) {
	if end.left() == forever || db.pool.Stats().MaxOpenConnections == 0 {
		return db.pool.Conn(ctx)
	}
	bounded, cancel := context.WithTimeout(ctx, max(end.left(), leastWait))
	defer cancel()
	conn, err := db.pool.Conn(bounded)
	if err == nil || bounded.Err() == nil || ctx.Err() != nil {
		return conn, err
	}
	if stats := db.pool.Stats(); stats.InUse >= stats.MaxOpenConnections {
		return nil, fmt.Errorf("%w: all %d connections of the pool are in use", ErrBusy, stats.InUse)
	}
	return db.pool.Conn(ctx) // it was the dial that took long
}

func (s *session) setBusyTimeout(ctx context.Context, d time.Duration) error {
	_, err := s.conn.ExecContext(ctx, fmt.Sprintf("PRAGMA busy_timeout = %d", milliseconds(d)))
	return err
}

// allowBusyWait lets statements wait for other connections.
func (s *session) allowBusyWait(ctx context.Context) error {
	if s.busyTimeout == 0 {
		return s.setBusyTimeout(ctx, fallbackBusyTimeout)
	}
	return s.setBusyTimeout(ctx, s.busyTimeout)
}

// restoreBusyTimeout drops the connection from the pool if it cannot restore it.
func (s *session) restoreBusyTimeout(ctx context.Context) {
	if s.setBusyTimeout(context.WithoutCancel(ctx), s.busyTimeout) != nil {
		_ = s.conn.Raw(func(any) error { return driver.ErrBadConn })
	}
}

// milliseconds rounds up, because to a database 0 often means no limit.
func milliseconds(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }

// fail returns the error of one of this package's statements.
func (s *session) fail(ctx context.Context, err error) error {
	if s.dialect.mustRestart(err) {
		return conflicted(s.subject, err)
	}
	if errors.Is(err, sql.ErrTxDone) && ctx.Err() == nil {
		err = fmt.Errorf("fn must not commit or roll back: %w", err)
	}
	return failed(ctx, s.subject, err)
}

// begin starts a transaction at the pool's own isolation level, since the
// caller's fn may rely on that level.
func (s *session) begin(ctx context.Context) (err error) {
	s.tx, err = s.conn.BeginTx(ctx, nil)
	return err
}

// call runs fn, and returns an error of fn's own as it is.
func (s *session) call(ctx context.Context, fn TxFunc) error {
	err := fn(ctx, s.tx)
	if s.dialect.mustRestart(err) || errors.Is(err, sql.ErrTxDone) && ctx.Err() != nil {
		return s.fail(ctx, err)
	}
	return err
}

// rollback ignores failure, which leaves a broken connection or an ended
// transaction: nothing is committed either way.
func (s *session) rollback() {
	if s.tx != nil {
		_ = s.tx.Rollback()
		s.tx = nil
	}
}

func (s *session) commit(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return s.fail(ctx, err)
	}
	switch err := s.tx.Commit(); {
	case err == nil:
		return nil
	case s.dialect.mustRestart(err), s.dialect.classify(err) == refusedFault, errors.Is(err, sql.ErrTxDone):
		return s.fail(ctx, fmt.Errorf("commit: %w", err))
	default:
		return failed(ctx, s.subject, fmt.Errorf("the outcome of the commit is unknown: %w", err))
	}
}
