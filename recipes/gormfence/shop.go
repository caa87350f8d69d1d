// Package gormfence checks Baton's fence in a GORM transaction, with or without
// prepared statements.
package gormfence

import (
	"context"

	"gorm.io/gorm"

	"github.com/baton/baton"
	"github.com/baton/baton/rowlock"
)

// NewFence returns the fence of GORM's database.
func NewFence(ctx context.Context, db *gorm.DB, opts ...rowlock.Option) (*rowlock.Fence, error) {
	pool, err := db.DB()
	if err != nil {
		return nil, err
	}
	return rowlock.NewFence(ctx, pool, rowlock.Postgres, opts...)
}

type stock struct{ ID, Units int }

func (stock) TableName() string { return "stock" }

// Sell takes one unit of an item from the stock, unless the lease is stale.
func Sell(ctx context.Context, db *gorm.DB, fence *rowlock.Fence, lease *baton.Lease, item int) error {
	return db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
		if err := fence.CheckAll(ctx, rowlock.SQLTx(tx.Statement.ConnPool), lease.Tokens()); err != nil {
			return err
		}
		var row stock
		if err := tx.First(&row, item).Error; err != nil {
			return err
		}
		return tx.Model(&row).Update("units", row.Units-1).Error
	})
}
