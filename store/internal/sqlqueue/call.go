package sqlqueue

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/baton/baton/internal/core/seam"
)

// Fault is a kind of error.
type Fault uint8

const (
	// Transient is any error that may go away, such as a broken connection.
	Transient Fault = iota
	// Conflict says that the transaction met another and was rolled back.
	Conflict
	// Refused says that the server has no connection to spare.
	Refused
	// Missing says that a table or routine does not exist.
	Missing
	// ReadOnly says that the server takes no writes. Another connection may
	// reach one that does, as after a failover.
	ReadOnly
	// Denied is a wrong password or a missing privilege.
	Denied
	// Permanent is any other error that trying again will not cure.
	Permanent
)

// Discard closes a connection rather than return it to its pool.
func Discard(conn *sql.Conn) {
	_ = conn.Raw(func(any) error { return sqldriver.ErrBadConn })
}

// is reports whether err is one of the kinds of fault.
func (d *driver) is(err error, faults ...Fault) bool {
	switch {
	case err == nil:
		return false
	case errors.Is(err, errIncomplete):
		return slices.Contains(faults, Missing)
	case errors.Is(err, errReadOnly):
		return slices.Contains(faults, ReadOnly)
	}
	return slices.Contains(faults, d.dialect.Classify(err))
}

// call runs f, which must be safe to repeat, once the schema is there.
func (d *driver) call(ctx context.Context, f func(*sql.Conn) error) error {
	return d.retry(ctx, func(conn *sql.Conn) error {
		if !d.ready.Load() {
			if err := d.setUp(ctx, conn); err != nil {
				return err
			}
		}
		return d.withSchema(ctx, conn, func() error { return f(conn) })
	})
}

// retry runs f on a connection of the pool, again after each conflict, and for as
// long as the server has no connection to spare.
func (d *driver) retry(ctx context.Context, f func(*sql.Conn) error) error {
	var refusal error
	for start := time.Now(); ; {
		err := d.attempt(ctx, f)
		if err == nil {
			return nil
		}
		// The pause grows, so that a crowd leaves the processor to the transaction
		// that it waits for. It grows slowly, so that newcomers do not starve
		// those who have waited.
		pause := min(250*time.Microsecond+time.Since(start)/8, 100*time.Millisecond)
		switch {
		case d.is(err, Refused):
			refusal, pause = err, refusedPause
			d.pool.noteCrowded(true)
		case refusal != nil && ctx.Err() != nil:
			return d.explain(refusal) // it says more than that the last attempt was cut short
		case !d.is(err, Conflict):
			return d.explain(err)
		}
		if !seam.Sleep(ctx, pause/2+rand.N(pause)) {
			return d.explain(err)
		}
	}
}

func (d *driver) attempt(ctx context.Context, f func(*sql.Conn) error) error {
	conn, err := d.connection(ctx)
	if d.is(err, Denied) && d.ready.Load() {
		// A token may have expired, or a password be changing. The cause is not
		// wrapped, so that it counts as an outage and a long wait goes on.
		return fmt.Errorf("a login that has worked before is refused: %s", d.dialect.Explain(err).Error())
	}
	if err != nil {
		return err
	}
	defer d.pool.used()
	defer conn.Close()
	if err = f(conn); d.is(err, ReadOnly) {
		Discard(conn)
	}
	return err
}

// connection takes a connection from the pool. The driver may ping one that has been
// idle, which is a statement too; see withGrace.
func (d *driver) connection(ctx context.Context) (*sql.Conn, error) {
	if d.db.Stats().Idle > 0 {
		graced, stop := withGrace(ctx)
		defer stop()
		return d.db.Conn(graced)
	}
	return d.db.Conn(ctx)
}

// explain adds the remedy and the store's location to an error, and marks it if
// trying again will not cure it.
func (d *driver) explain(err error) error {
	err = d.dialect.Explain(err)
	switch {
	case d.is(err, ReadOnly):
		err = fmt.Errorf("the server is read-only; connect to the primary: %w", err)
	case d.is(err, Denied):
		err = seam.Denied(err)
	case d.is(err, Missing, Permanent):
		err = seam.Permanent(err)
	}
	return d.locate(err)
}

func (d *driver) locate(err error) error {
	if d.settings.Location == "" {
		return err
	}
	return fmt.Errorf("%s: %w", d.settings.Location, err)
}

// query runs a statement whose only values are literals, and calls scan on each row.
func (d *driver) query(ctx context.Context, conn *sql.Conn, statement string, scan func(Row) error) error {
	ctx, stop := withGrace(ctx)
	defer stop()
	return d.dialect.Query(ctx, conn, d.settings.SQL(statement), func(row Row) error {
		if err := scan(row); err != nil {
			// Scan also fails if ctx has just ended.
			return cmp.Or(ctx.Err(), seam.Permanent(fmt.Errorf("a row is malformed: %w", err)))
		}
		return nil
	})
}
