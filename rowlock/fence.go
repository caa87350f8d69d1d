package rowlock

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/baton/baton/internal/seam"
)

// Fence keeps the highest token seen for each name, in the table baton_fence of
// the database that holds the guarded data. It is safe for concurrent use.
type Fence struct{ db database }

// NewFence returns the fence of a database, and creates its table if that is
// missing. For a role that may not create tables, the statements are in this
// package's schema folder. A table of a newer format is refused, untouched.
// The fence never closes db.
func NewFence(ctx context.Context, db *sql.DB, dialect Dialect, opts ...Option) (*Fence, error) {
	database, err := newDatabase(db, dialect, opts)
	if err != nil {
		return nil, fmt.Errorf("rowlock: %w", err)
	}
	err = retry(ctx, database.attempts, func() error {
		return database.attempt(ctx, "table baton_fence", deadline{}, func(s *session) error {
			if err := ensureSchema(ctx, s); err != nil {
				return s.fail(ctx, err)
			}
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	return &Fence{db: database}, nil
}

// Check returns [ErrStale] if a higher token was seen for the name. Otherwise it
// records the token, for good once tx commits, and keeps every other Check of
// the name waiting until tx ends. An equal token passes; one below 1 is refused.
//
// It must be the first statement of tx: what was read before it may be out of
// date. After any error, roll tx back. If the error matches [ErrConflict], run
// the transaction again.
func (f *Fence) Check(ctx context.Context, tx *sql.Tx, name string, token int64) error {
	subject := fenceSubject(name)
	switch err := seam.CheckName(name); {
	case err != nil:
		return failed(ctx, "fence", err)
	case token < 1:
		return failed(ctx, subject, seam.Invalidf("the token is %d, but tokens start at 1; a lease from All has them in Tokens", token))
	case tx == nil:
		return failed(ctx, subject, seam.Invalidf("the *sql.Tx is nil"))
	}
	var highest int64
	err := f.await(ctx, subject, f.db.deadline(), func(ctx context.Context) (err error) {
		highest, err = f.record(ctx, tx, []byte(name), token)
		return err
	})
	if err == nil && highest > token {
		return failed(ctx, subject, fmt.Errorf("%w: %d is below %d", ErrStale, token, highest))
	}
	return err
}

// Reset forgets the name, so that any token passes next. It is for a move to
// another store, whose tokens may be lower, once no holder from the old store
// is left.
func (f *Fence) Reset(ctx context.Context, name string) error {
	if err := seam.CheckName(name); err != nil {
		return failed(ctx, "fence", err)
	}
	subject, end := fenceSubject(name), f.db.deadline()
	return retry(ctx, f.db.attempts, func() error {
		return f.db.attempt(ctx, subject, end, func(s *session) error {
			if s.dialect == SQLite { // where BEGIN itself may wait, and without a bound
				return f.await(ctx, subject, end, f.remove(s.conn, name))
			}

			// Outside a transaction, a server may go on to commit a cancelled statement.
			if err := s.begin(ctx); err != nil {
				return s.fail(ctx, err)
			}
			if err := f.await(ctx, subject, end, f.remove(s.tx, name)); err != nil {
				return err
			}
			return s.commit(ctx)
		})
	})
}

func (f *Fence) remove(q querier, name string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := q.ExecContext(ctx, "DELETE FROM baton_fence WHERE name = "+f.db.dialect.param(1), []byte(name))
		return err
	}
}

// record locks the name's row, raises it to the token, and returns what it
// then holds. Each dialect starts with the upsert, because locking a missing
// row locks nothing, or on MySQL a gap that other names need.
func (f *Fence) record(ctx context.Context, tx *sql.Tx, name []byte, token int64) (highest int64, err error) {
	const (
		insert   = "INSERT INTO baton_fence (name, token) VALUES "
		postgres = insert + "($1, $2) ON CONFLICT (name) DO UPDATE SET token = greatest(baton_fence.token, $2)"
		mysql    = insert + "(?, ?) ON DUPLICATE KEY UPDATE token = GREATEST(token, ?)"
		sqlite   = insert + "(?1, ?2) ON CONFLICT (name) DO UPDATE SET token = max(token, ?2)"
	)
	var row *sql.Row
	switch f.db.dialect {
	case Postgres:
		row = tx.QueryRowContext(ctx, postgres+" RETURNING token", name, token)
	case SQLite:
		row = tx.QueryRowContext(ctx, sqlite+" RETURNING token", name, token)
	case MySQL:
		if _, err := tx.ExecContext(ctx, mysql, name, token, token); err != nil {
			return 0, err
		}
		row = tx.QueryRowContext(ctx, "SELECT token FROM baton_fence WHERE name = ? FOR UPDATE", name)
	}
	err = row.Scan(&highest)
	return highest, err
}

// await runs a step that may wait for a name's row. The client times the wait:
// MySQL cannot bound a write without a setting that would outlive the caller's
// transaction.
func (f *Fence) await(ctx context.Context, subject string, end deadline, step func(context.Context) error) error {
	bounded := ctx
	if wait := end.left(); wait != forever {
		var cancel context.CancelFunc
		bounded, cancel = context.WithTimeout(ctx, max(wait, leastWait))
		defer cancel()
	}
	d := f.db.dialect
	err := step(bounded)

	// By default SQLite does not wait, but its transaction survives the refusal.
	var b backoff
	for d == SQLite && d.classify(err) == lockedFault && b.pause(bounded, deadline{}) == nil {
		err = step(bounded)
	}
	switch fault := d.classify(err); {
	case err == nil:
		return nil
	case fault == conflictFault:
		return conflicted(subject, err)
	case fault == lockedFault:
		err = fmt.Errorf("%w: %w", ErrBusy, err)
	case bounded.Err() != nil && ctx.Err() == nil:
		err = fmt.Errorf("%w: no answer after %v", ErrBusy, max(f.db.wait, leastWait))
	}
	return failed(ctx, subject, err)
}

func fenceSubject(name string) string { return fmt.Sprintf("fence %q", name) }
