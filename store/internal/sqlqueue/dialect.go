// Package sqlqueue is the driver of the stores that keep claims in SQL tables.
//
// The stores have the same tables and take the same steps. A [Dialect] applies
// a batch of steps in one transaction; this package does the rest: batching,
// retries, first use, reads, sweeping, and finding the grants that other
// clients make.
//
// A claim draws its token when it joins, while its name is locked. Claims are
// granted in the order in which they joined, so tokens rise with grants.
package sqlqueue

import (
	"context"
	"database/sql"
	"regexp"

	"github.com/baton/baton/internal/seam"
	"github.com/baton/baton/internal/sqlsettings"
)

const (
	// Version is the version of the schemas that this release reads and writes.
	Version = 1

	// MaxQueue is the most claims that a name takes. The routines in the
	// servers' schemas have it too.
	MaxQueue = 10_000

	// Near is how many claims at the head of a queue a waiter looks at. The
	// routines have it too.
	Near = 16
)

// Dialect is what differs between databases.
type Dialect interface {
	// Check refuses a connection on which locking cannot work. It precedes the
	// first statement.
	Check(ctx context.Context, conn *sql.Conn) error

	// Create makes whatever is missing of the schema. Many may call it at once.
	Create(ctx context.Context, conn *sql.Conn) error

	// Lane returns 0 or 1. The names of one lane are batched together, and the
	// database should be able to take a batch of each at once.
	Lane(name string) int

	// Apply takes the steps in order, in one transaction, for the client.
	Apply(ctx context.Context, conn *sql.Conn, client string, steps []Step) (Outcome, error)

	// Query runs a statement that has no parameters, and sees only what is committed.
	Query(ctx context.Context, conn *sql.Conn, statement string) (*sql.Rows, error)

	// Bytes returns the literal for a binary string.
	Bytes(value string) string

	// Now returns an expression for the store's clock, in Unix microseconds.
	Now() string

	// Classify says what kind of fault an error of the database is.
	Classify(err error) Fault

	// Advice returns the remedy for an error of the database, if one is known.
	Advice(err error) string

	// Diagnose is [seam.Driver.Diagnose].
	Diagnose(ctx context.Context, conn *sql.Conn) (seam.Diagnosis, error)
}

// A Listener is a [Dialect] whose database can push grants to a client.
type Listener interface {
	// Listen passes on the grants that others make to the client, and calls
	// live once they are sure to arrive. It returns when ctx ends or they no
	// longer arrive; if they never will, it returns [ErrDeaf].
	Listen(ctx context.Context, client string, live func(), granted func(Grant)) error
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
			return nil, seam.Invalidf("the table prefix %q must be 1 to 40 of a-z, 0-9 and _, and not start with a digit", settings.Prefix)
		}
		return newDriver(db, settings, dialect(), env), nil
	})
}
