// Package sqlxfence checks Baton's fence in a transaction of sqlx.
package sqlxfence

import (
	"context"

	"github.com/jmoiron/sqlx"

	"github.com/baton/baton"
	"github.com/baton/baton/rowlock"
)

// NewFence returns the fence of the database.
func NewFence(ctx context.Context, db *sqlx.DB, opts ...rowlock.Option) (*rowlock.Fence, error) {
	return rowlock.NewFence(ctx, db.DB, rowlock.Postgres, opts...)
}

// Sell takes one unit of an item from the stock, unless the lease is stale.
func Sell(ctx context.Context, db *sqlx.DB, fence *rowlock.Fence, lease *baton.Lease, item int) error {
	tx, err := db.BeginTxx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := fence.CheckAll(ctx, rowlock.SQLTx(tx), lease.Tokens()); err != nil {
		return err
	}
	var units int
	if err := tx.GetContext(ctx, &units, "SELECT units FROM stock WHERE id = $1", item); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "UPDATE stock SET units = $1 WHERE id = $2", units-1, item); err != nil {
		return err
	}
	return tx.Commit()
}
