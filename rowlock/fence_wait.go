package rowlock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/baton/baton"
)

// answerTimeout is how long a server may take to answer, apart from any wait for
// a lock, before a fence with [WithWait] reports it as unavailable.
const answerTimeout = 2 * time.Second

var errNoAnswer = fmt.Errorf("%w: the database did not answer", baton.ErrUnavailable)

// await calls step, whose statements in tx may have to wait for a name's row. It
// returns ErrBusy only if the database is known to be answering, because a caller
// treats a busy row as routine and a hung network as a fault.
func (f *Fence) await(ctx context.Context, tx Tx, subject string, end deadline, step func(context.Context) error) error {
	var err error
	switch wait := max(end.left(), leastWait); {
	case f.db.dialect == SQLite:
		err = awaitSQLite(ctx, end, step)
	case end.left() == forever:
		err = step(ctx)
	case f.db.dialect == Postgres:
		err = awaitPostgres(ctx, tx, wait, step)
	default:
		err = f.awaitMySQL(ctx, tx, wait, step)
	}
	switch fault := f.db.dialect.classify(err); {
	case err == nil:
		return nil
	case fault == conflictFault:
		return conflicted(subject, err)
	case fault == lockedFault:
		err = fmt.Errorf("%w: %w", ErrBusy, err)
	}
	return failed(ctx, subject, err)
}

// awaitPostgres has the server time the wait, so that a busy row gets an answer
// and silence can only be a fault.
func awaitPostgres(ctx context.Context, tx Tx, wait time.Duration, step func(context.Context) error) error {
	wait = min(wait, longestPostgresWait)
	err := within(ctx, wait+answerTimeout, errNoAnswer, func(ctx context.Context) error {
		return withPostgresSetting(ctx, tx, "statement_timeout", milliseconds(wait), step)
	})
	if Postgres.classify(err) == timeoutFault && ctx.Err() == nil {
		return fmt.Errorf("%w: %w", ErrBusy, err)
	}
	return err
}

// awaitMySQL times the wait in the client, because MySQL can bound a write only
// in whole seconds. Silence counts as a busy row if the server answers before
// the wait, on the transaction's connection, and after it, on another.
func (f *Fence) awaitMySQL(ctx context.Context, tx Tx, wait time.Duration, step func(context.Context) error) error {
	err := within(ctx, answerTimeout, errNoAnswer, func(ctx context.Context) error { return tx.query(ctx, "DO 0", nil) })
	if err != nil {
		return err
	}
	err = within(ctx, wait, ErrBusy, step)
	if !errors.Is(err, ErrBusy) {
		return err
	}
	if pool := f.db.pool.Stats(); pool.MaxOpenConnections > 0 && pool.InUse >= pool.MaxOpenConnections {
		return err // there is no other connection to ask on
	}
	switch err := within(ctx, answerTimeout, errNoAnswer, f.db.pool.PingContext); {
	case err == nil:
		return ErrBusy
	case errors.Is(err, errNoAnswer), ctx.Err() != nil:
		return err
	default:
		return fmt.Errorf("%w: %w", baton.ErrUnavailable, err)
	}
}

// awaitSQLite repeats the step. By default SQLite refuses at once rather than
// wait, and the transaction survives the refusal.
func awaitSQLite(ctx context.Context, end deadline, step func(context.Context) error) error {
	repeat := func(ctx context.Context) error {
		var b backoff
		err := step(ctx)
		for SQLite.classify(err) == lockedFault && b.pause(ctx, deadline{}) == nil {
			err = step(ctx)
		}
		return err
	}
	if end.left() == forever {
		return repeat(ctx)
	}
	return within(ctx, max(end.left(), leastWait), ErrBusy, repeat)
}

// within runs step with a time limit. If step fails once the limit has passed,
// within returns timeoutErr in place of step's error.
func within(ctx context.Context, limit time.Duration, timeoutErr error, step func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := step(bounded)
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		return timeoutErr
	}
	return err
}
