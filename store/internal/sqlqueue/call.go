package sqlqueue

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/baton/baton/internal/seam"
)

// Fault is a kind of error.
type Fault uint8

const (
	// Passing is any error that may go away, such as a broken connection.
	Passing Fault = iota
	// Conflict says that the transaction met another and was rolled back.
	Conflict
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

var errIncomplete = errors.New("the schema is incomplete")

// CheckVersion refuses a schema that is of a later release. Version 0 says
// that the schema is incomplete.
func CheckVersion(version int64) error {
	switch {
	case version < 1:
		return errIncomplete
	case version > Version:
		return seam.Permanent(fmt.Errorf("the schema has version %d and this release knows %d; upgrade Baton", version, Version))
	}
	return nil
}

// Discard closes a connection rather than return it to its pool.
func Discard(conn *sql.Conn) {
	_ = conn.Raw(func(any) error { return sqldriver.ErrBadConn })
}

func (d *driver) fault(err error) Fault {
	if errors.Is(err, errIncomplete) {
		return Missing
	}
	return d.dialect.Classify(err)
}

// call runs f, which must be safe to repeat, once the schema is there.
func (d *driver) call(ctx context.Context, f func(*sql.Conn) error) error {
	return d.retry(ctx, func(conn *sql.Conn) error {
		if !d.ready.Load() {
			if err := d.setUp(ctx, conn); err != nil {
				return err
			}
		}
		err := f(conn)
		if err != nil && d.fault(err) == Missing {
			if err = d.create(ctx, conn); err == nil {
				err = f(conn)
			}
		}
		return err
	})
}

// retry runs f on a connection of the pool, again after each conflict.
func (d *driver) retry(ctx context.Context, f func(*sql.Conn) error) error {
	for start := time.Now(); ; {
		err := d.attempt(ctx, f)
		if err == nil {
			return nil
		}
		// The pause grows slowly, lest newcomers starve those who have waited.
		// It does grow, lest a crowd take the processor from the one it waits for.
		pause := min(250*time.Microsecond+time.Since(start)/8, 100*time.Millisecond)
		if d.fault(err) != Conflict || !sleep(ctx, pause/2+rand.N(pause)) {
			return d.explain(err)
		}
	}
}

func (d *driver) attempt(ctx context.Context, f func(*sql.Conn) error) error {
	conn, err := d.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err = f(conn); err != nil && d.fault(err) == ReadOnly {
		Discard(conn)
	}
	return err
}

// explain gives an error its remedy, its class and its place.
func (d *driver) explain(err error) error {
	if advice := d.dialect.Advice(err); advice != "" {
		err = fmt.Errorf("%w; %s", err, advice)
	}
	switch d.fault(err) {
	case ReadOnly:
		err = fmt.Errorf("the server is read-only; connect to the primary: %w", err)
	case Denied:
		err = seam.Denied(err)
	case Missing, Permanent:
		err = seam.Permanent(err)
	}
	if d.settings.Location != "" {
		err = fmt.Errorf("%s: %w", d.settings.Location, err)
	}
	return err
}

// setUp checks the schema on first use, and creates it if there is none. It
// takes no lock, so that a stuck connection holds up no other.
func (d *driver) setUp(ctx context.Context, conn *sql.Conn) error {
	if err := d.dialect.Check(ctx, conn); err != nil {
		return err
	}
	err := d.checkVersion(ctx, conn)
	if err != nil && d.fault(err) == Missing {
		// A role that may not create the schema can find that another just has.
		if err = d.create(ctx, conn); err != nil && d.checkVersion(ctx, conn) == nil {
			err = nil
		}
	}
	// A command may end before a sweep in the background does.
	if err == nil && !d.ready.Swap(true) && d.sweep(ctx, conn) {
		d.swept.Store(0) // the rest is due
	}
	return err
}

func (d *driver) checkVersion(ctx context.Context, conn *sql.Conn) error {
	var version sql.NullInt64
	err := d.query(ctx, conn, "SELECT max(version) FROM baton_meta", func(rows *sql.Rows) error {
		return rows.Scan(&version)
	})
	if err != nil {
		return err
	}
	return CheckVersion(version.Int64)
}

func (d *driver) create(ctx context.Context, conn *sql.Conn) error {
	// What is missing may be what a later release removed.
	if err := d.checkVersion(ctx, conn); err != nil && d.fault(err) != Missing {
		return err
	}
	if err := d.dialect.Create(ctx, conn); err != nil {
		return fmt.Errorf("create the tables %s*: %w", d.settings.Prefix, err)
	}
	return d.checkVersion(ctx, conn)
}

// query calls scan on each row of a statement whose only values are literals.
func (d *driver) query(ctx context.Context, conn *sql.Conn, statement string, scan func(*sql.Rows) error) error {
	ctx, stop := withGrace(ctx)
	defer stop()
	rows, err := d.dialect.Query(ctx, conn, d.settings.SQL(statement))
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			// Scan also fails if ctx has just ended.
			return cmp.Or(ctx.Err(), seam.Permanent(fmt.Errorf("a row is malformed: %w", err)))
		}
	}
	return rows.Err()
}

// withGrace returns a context for a statement that ends a second after ctx. To
// cancel a statement costs the pool its connection, and pgx then sends a cancel
// request, which can crash older releases of PgBouncer.
func withGrace(ctx context.Context) (_ context.Context, stop func()) {
	if ctx.Err() != nil {
		return ctx, func() {} // the statement will not be sent
	}
	graced, cancel := context.WithCancel(context.WithoutCancel(ctx))
	unwatch := context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, cancel) })
	return graced, func() {
		unwatch()
		cancel()
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
