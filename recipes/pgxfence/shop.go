// Package pgxfence checks Baton's fence in a transaction of a pgx pool.
package pgxfence

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/baton/baton"
	"github.com/baton/baton/rowlock"
)

// NewFence returns the fence of the pool's database. The *sql.DB borrows the
// pool's connections, and keeps none while it is idle.
func NewFence(ctx context.Context, pool *pgxpool.Pool, opts ...rowlock.Option) (*rowlock.Fence, error) {
	return rowlock.NewFence(ctx, stdlib.OpenDBFromPool(pool), rowlock.Postgres, opts...)
}

// Sell takes one unit of an item from the stock, unless the lease is stale.
func Sell(ctx context.Context, pool *pgxpool.Pool, fence *rowlock.Fence, lease *baton.Lease, item int) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if err := fence.CheckAll(ctx, rowlock.PgxTx(tx), lease.Tokens()); err != nil {
			return err
		}
		var units int
		if err := tx.QueryRow(ctx, "SELECT units FROM stock WHERE id = $1", item).Scan(&units); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, "UPDATE stock SET units = $1 WHERE id = $2", units-1, item)
		return err
	})
}
