// Package rowlock guards rows of PostgreSQL, MySQL, MariaDB and SQLite.
//
// [Rows] runs a transaction that has one row to itself, either by locking the
// row or by checking its version. It needs no lock store. A [Fence] is for data
// that a Baton lock guards: it has the database refuse a holder that was paused
// past its lease.
//
// The package works through [database/sql] and links no driver. A fence can
// also be checked in a transaction of pgx, GORM or sqlx; see [Tx]. A bad argument
// gives an error that matches baton.ErrInvalid.
package rowlock
