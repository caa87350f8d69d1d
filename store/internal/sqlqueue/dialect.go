// Package sqlqueue is the driver of the stores that keep claims in SQL tables.
//
// The stores have the same tables and take the same steps. A [Dialect] applies
// a batch of steps in one transaction. This package does the rest: it batches
// and retries, creates the schema on first use, reads, sweeps expired claims,
// and finds the grants that other clients make.
//
// A claim draws its token when it joins, while its name is locked. Claims are
// granted in the order in which they joined, so tokens rise with grants.
//
// A server can lose commits in a failover. So each batch names the epoch that its
// client knows, and is refused if the database is in another; see epoch.go.
package sqlqueue

import (
	"context"
	"database/sql"
	"regexp"

	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/core/sqlsettings"
)

const (
	// Version is the version in baton_meta that this release reads and writes.
	// It is raised only if clients of an earlier release would be unsafe.
	Version = 1

	// MaxQueue is the most claims that a name takes. The servers' routines
	// repeat this number.
	MaxQueue = 10_000

	// Near is how many claims at the head of a queue a waiter looks at. The
	// servers' routines repeat this number.
	Near = 16
)

// Dialect is what differs between databases.
type Dialect interface {
	// Check refuses a server or a session on which locking cannot work. It is
	// called before the first step or read.
	Check(ctx context.Context, conn *sql.Conn) error

	// Create runs the store's schema.sql. Many clients may call it at once.
	Create(ctx context.Context, conn *sql.Conn) error

	// Lane returns 0 or 1. The names of one lane are batched together, and the
	// database should be able to apply a batch of each lane at the same time.
	Lane(name string) int

	// Apply takes the steps of a batch in order, in one transaction. If [Batch.Bulk] has
	// a J or an L, it may try a cheaper statement, and answer any step with [Declined].
	Apply(ctx context.Context, conn *sql.Conn, batch Batch) (Outcome, error)

	// WriteRuns is [seam.Driver.WriteRuns].
	WriteRuns(ctx context.Context, conn *sql.Conn, name string, log seam.RunLog) (bool, error)

	// Query runs a statement that has no parameters, and calls each for every
	// row that it returns. The statement sees only what is committed.
	Query(ctx context.Context, conn *sql.Conn, statement string, each func(Row) error) error

	// Bytes returns the literal for a binary string.
	Bytes(value string) string

	// Now returns an expression for the store's clock, in Unix microseconds.
	Now() string

	// Classify says what kind of fault an error of the database is.
	Classify(err error) Fault

	// Explain returns an error of the database with its cause first, and with the
	// remedy if one is known.
	Explain(err error) error

	// Diagnose is [seam.Driver.Diagnose].
	Diagnose(ctx context.Context, conn *sql.Conn) (seam.Diagnosis, error)
}

// A Listener is a [Dialect] whose database can push grants to a client.
type Listener interface {
	// Listen passes on the grants that others make to the client, and calls
	// live once they are sure to arrive. It returns when ctx ends or they no
	// longer arrive. If they never will, it returns [ErrNoNotifications].
	Listen(ctx context.Context, client string, live func(), granted func(Grant)) error
}

// Row is one row of a query's result.
type Row interface {
	Scan(into ...any) error
}

// Query is [Dialect.Query] by way of database/sql.
func Query(ctx context.Context, conn *sql.Conn, statement string, each func(Row) error, args ...any) error {
	rows, err := conn.QueryContext(ctx, statement, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	if err := rows.Err(); err != nil {
		return err
	}
	return rows.Close() // some drivers learn only here that the commit failed
}

// A prefix of this form needs no quotes, and means the same on every server.
var prefixForm = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,39}$`)

// NewStore returns the store on db. Each driver gets a dialect of its own.
func NewStore(db *sql.DB, settings sqlsettings.Settings, dialect func() Dialect) seam.Store {
	return seam.NewStore(func(env seam.Env) (seam.Driver, error) {
		switch {
		case db == nil:
			return nil, seam.Invalidf("the *sql.DB is nil")
		case !prefixForm.MatchString(settings.Prefix):
			return nil, seam.Invalidf("the table prefix %.60q must be 1 to 40 of a-z, 0-9 and _, and not start with a digit", settings.Prefix)
		}
		if err := seam.CheckGuard(settings.Guard); err != nil {
			return nil, err
		}
		return newDriver(db, settings, dialect(), env), nil
	})
}
