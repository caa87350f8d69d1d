package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/baton/baton"
	"github.com/baton/baton/rowlock"
)

var errSoldOut = errors.New("sold out")

// shop is what one seller has to sell with.
type shop struct {
	db    *database
	rows  *rowlock.Rows
	locks *baton.Client
	fence *rowlock.Fence
}

// order is one customer's attempt to buy one unit of an item.
type order struct {
	item int64
	pay  func() // the slow step between the read and the write
}

// guards are the ways to take an order.
var guards = map[string]func(*shop, context.Context, order) error{
	"none":        (*shop).unguarded,
	"pessimistic": (*shop).pessimistic,
	"optimistic":  (*shop).optimistic,
	"lock":        (*shop).locked,
	"lock+fence":  (*shop).fenced,
}

// sell reads the stock, takes the payment and writes the stock. Two sellers
// that read the same number sell the same unit. The guard supplies do, which
// runs a step in a transaction.
func (s *shop) sell(ctx context.Context, o order, do func(context.Context, rowlock.TxFunc) error) error {
	var remaining int
	err := do(ctx, func(ctx context.Context, tx *sql.Tx) error {
		return tx.QueryRowContext(ctx, s.db.bind("SELECT remaining FROM baton_flashsale WHERE item = $1"), o.item).Scan(&remaining)
	})
	if err != nil {
		return err
	}
	if remaining == 0 {
		return errSoldOut
	}
	o.pay()
	return do(ctx, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, s.db.bind("UPDATE baton_flashsale SET remaining = $1, sold = sold + 1 WHERE item = $2"), remaining-1, o.item)
		return err
	})
}

// unguarded oversells.
func (s *shop) unguarded(ctx context.Context, o order) error {
	return s.sell(ctx, o, s.db.transact)
}

// pessimistic makes the other sellers wait for the item's row.
func (s *shop) pessimistic(ctx context.Context, o order) error {
	return s.rows.Pessimistic(ctx, o.item, s.sellAtOnce(o))
}

// optimistic lets all sellers try, and those who come second start again. So a
// real payment, which no rollback undoes, would have no place in it.
func (s *shop) optimistic(ctx context.Context, o order) error {
	return s.rows.Optimistic(ctx, o.item, s.sellAtOnce(o))
}

// sellAtOnce runs both steps in the transaction that it is given.
func (s *shop) sellAtOnce(o order) rowlock.TxFunc {
	return func(ctx context.Context, tx *sql.Tx) error {
		return s.sell(ctx, o, func(ctx context.Context, step rowlock.TxFunc) error { return step(ctx, tx) })
	}
}

// locked keeps no transaction open during the payment. It is right unless a
// seller is paused for longer than its lease.
func (s *shop) locked(ctx context.Context, o order) error {
	return s.locks.Mutex(lockName(o.item)).Do(ctx, func(ctx context.Context, _ *baton.Lease) error {
		return s.sell(heedless(ctx), o, s.db.transact)
	})
}

// fenced is locked, with the fence checked first in both transactions. The
// check before the write refuses this seller if it has a successor. The check
// before the read shuts out its predecessors, whose late write could otherwise
// land after the read.
func (s *shop) fenced(ctx context.Context, o order) error {
	return s.locks.Mutex(lockName(o.item)).Do(ctx, func(ctx context.Context, lease *baton.Lease) error {
		return s.sell(heedless(ctx), o, func(ctx context.Context, step rowlock.TxFunc) error {
			return s.db.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
				if err := s.fence.Check(ctx, tx, lease.Name(), lease.Token()); err != nil {
					return err
				}
				return step(ctx, tx)
			})
		})
	})
}

// heedless is for this demonstration only. A lease's context ends with the
// lease, which stops most late writes, but not one that is paused just after
// its last look at the context. Ignoring the context makes that case certain.
func heedless(ctx context.Context) context.Context { return context.WithoutCancel(ctx) }

func lockName(item int64) string { return fmt.Sprint("flashsale/", item) }
