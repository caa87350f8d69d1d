package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"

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

	// combiner passes the orders that wait for an item to sellBatch together.
	combiner *baton.Combiner[order, bool]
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
	"combiner":    (*shop).combined,
}

// runner runs one step of a sale in a transaction. Each guard has its own.
type runner func(context.Context, rowlock.TxFunc) error

// sell reads the stock, takes the payment and writes the stock. Two sellers
// that read the same number sell the same unit.
func (s *shop) sell(ctx context.Context, o order, do runner) error {
	remaining, err := s.readStock(ctx, o.item, do)
	if err != nil {
		return err
	}
	if remaining == 0 {
		return errSoldOut
	}
	o.pay()
	return s.writeStock(ctx, o.item, remaining-1, 1, do)
}

func (s *shop) readStock(ctx context.Context, item int64, do runner) (remaining int, err error) {
	err = do(ctx, func(ctx context.Context, tx *sql.Tx) error {
		return tx.QueryRowContext(ctx, s.db.bind("SELECT remaining FROM baton_flashsale WHERE item = $1"), item).Scan(&remaining)
	})
	return remaining, err
}

func (s *shop) writeStock(ctx context.Context, item int64, remaining, sold int, do runner) error {
	return do(ctx, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, s.db.bind("UPDATE baton_flashsale SET remaining = $1, sold = sold + $2 WHERE item = $3"), remaining, sold, item)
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

// optimistic lets all sellers try at once, and those who lose start again. A real
// payment could not go here, because no rollback undoes it.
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
		return s.sell(ignoringLease(ctx), o, s.db.transact)
	})
}

// fenced is like locked, but the database refuses a seller whose lease has passed
// to another.
func (s *shop) fenced(ctx context.Context, o order) error {
	return s.locks.Mutex(lockName(o.item)).Do(ctx, func(ctx context.Context, lease *baton.Lease) error {
		return s.sell(ignoringLease(ctx), o, s.behindFence(lease))
	})
}

// behindFence checks the fence first in every transaction. The check before the
// write refuses this seller if a later one has had the lock. The check before the
// read shuts out earlier sellers, whose late write could otherwise follow the read.
func (s *shop) behindFence(lease *baton.Lease) runner {
	return func(ctx context.Context, step rowlock.TxFunc) error {
		return s.db.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
			if err := s.fence.Check(ctx, tx, lease.Name(), lease.Token()); err != nil {
				return err
			}
			return step(ctx, tx)
		})
	}
}

// combined is as safe as fenced, and sells faster because one lease, one read and
// one write serve all the orders that wait in this process.
func (s *shop) combined(ctx context.Context, o order) error {
	sold, err := s.combiner.Do(ctx, lockName(o.item), o)
	if err == nil && !sold {
		return errSoldOut
	}
	return err
}

// sellBatch serves orders for one item while the stock lasts, and reports for each
// whether it was served. An error would fail them all, so "sold out" is not one.
func (s *shop) sellBatch(ctx context.Context, lease *baton.Lease, orders []order) (sold []bool, err error) {
	ctx, item, do := ignoringLease(ctx), orders[0].item, s.behindFence(lease)
	remaining, err := s.readStock(ctx, item, do)
	if err != nil {
		return nil, err
	}
	sold = make([]bool, len(orders))
	served := orders[:min(len(orders), remaining)]
	if len(served) == 0 {
		return sold, nil
	}
	var payments sync.WaitGroup
	for i, o := range served {
		sold[i] = true
		payments.Go(o.pay)
	}
	payments.Wait()
	return sold, s.writeStock(ctx, item, remaining-len(served), len(served), do)
}

// ignoringLease is for this demonstration only. A lease's context ends with the
// lease, which stops most late writes. It cannot stop a seller that is paused just
// after it last looked at the context, and ignoring the context makes that case
// certain.
func ignoringLease(ctx context.Context) context.Context { return context.WithoutCancel(ctx) }

func lockName(item int64) string { return fmt.Sprint("flashsale/", item) }
