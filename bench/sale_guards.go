package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/storeurl"
	"github.com/baton/baton/rowlock"
)

// The guards' names, by which the targets find their figures.
const (
	combinerName    = "Baton's combiner"
	pessimisticName = "rowlock.Pessimistic"
)

// placeOrder sells one unit to a buyer.
type placeOrder func(ctx context.Context, buyer string) error

// guards are the ways to keep a sale from overselling. Each sells its own item.
var guards = []struct {
	name    string
	connect func(*shop) placeOrder
}{
	{combinerName, (*shop).combined},
	{"Baton's mutex", (*shop).locked},
	{pessimisticName, (*shop).pessimistic},
	{redsyncName, (*shop).redsync},
	{"conditional UPDATE", (*shop).conditional},
}

var errSoldOut = errors.New("sold out")

// shop is one client of the sale.
type shop struct {
	*trial
	db   *sql.DB
	dial storeurl.Dialer
	item int
}

func (s *shop) lockName() string { return fmt.Sprint(s.record.Measure, "/", s.item) }

// sell reads the stock, writes what is left, and adds an order for each buyer.
// Without a guard around it, it oversells.
func (s *shop) sell(ctx context.Context, tx *sql.Tx, buyers ...string) error {
	var remaining int
	if err := tx.QueryRowContext(ctx, `SELECT remaining FROM stock WHERE item = $1`, s.item).Scan(&remaining); err != nil {
		return err
	}
	if remaining < len(buyers) {
		return errSoldOut
	}
	if _, err := tx.ExecContext(ctx, `UPDATE stock SET remaining = $2 WHERE item = $1`, s.item, remaining-len(buyers)); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, `INSERT INTO orders (item, buyer) SELECT $1, unnest($2::text[])`, s.item, buyers)
	return err
}

func (s *shop) transact(ctx context.Context, fn func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// fencedSeller returns a function that sells in one transaction, after checking the fence.
func (s *shop) fencedSeller() func(context.Context, *baton.Lease, ...string) error {
	fence, err := rowlock.NewFence(s.ctx, s.db, rowlock.Postgres)
	s.check(err)
	return func(ctx context.Context, lease *baton.Lease, buyers ...string) error {
		return s.transact(ctx, func(tx *sql.Tx) error {
			if err := fence.Check(ctx, tx, lease.Name(), lease.Token()); err != nil {
				return err
			}
			return s.sell(ctx, tx, buyers...)
		})
	}
}

func (s *shop) combined() placeOrder {
	sell, name := s.fencedSeller(), s.lockName()
	combiner := baton.NewCombiner(s.open(s.scope, s.dial), func(ctx context.Context, lease *baton.Lease, buyers []string) ([]struct{}, error) {
		return make([]struct{}, len(buyers)), sell(ctx, lease, buyers...)
	})
	return func(ctx context.Context, buyer string) error {
		_, err := combiner.Do(ctx, name, buyer)
		return err
	}
}

func (s *shop) locked() placeOrder {
	sell, mutex := s.fencedSeller(), s.open(s.scope, s.dial).Mutex(s.lockName())
	return func(ctx context.Context, buyer string) error {
		return mutex.Do(ctx, func(ctx context.Context, lease *baton.Lease) error { return sell(ctx, lease, buyer) })
	}
}

func (s *shop) pessimistic() placeOrder {
	rows, err := rowlock.New(s.db, rowlock.Table{Dialect: rowlock.Postgres, Name: "stock", Key: "item"})
	s.check(err)
	return func(ctx context.Context, buyer string) error {
		return rows.Pessimistic(ctx, s.item, func(ctx context.Context, tx *sql.Tx) error { return s.sell(ctx, tx, buyer) })
	}
}

// redsync has no token, and so checks no fence.
func (s *shop) redsync() placeOrder {
	// This is the mean of redsync's default. At the pause of the other shapes, so
	// many buyers would poll that they starve the holder of CPU.
	const pause = 150 * time.Millisecond
	acquire, err := redsyncPeer(redsyncName, pause, s.redisAddr).connect(s.scope, s.dial)(s.lockName())
	s.check(err)
	return func(ctx context.Context, buyer string) error {
		lease, err := acquire(ctx)
		if err != nil {
			return err
		}
		err = s.transact(ctx, func(tx *sql.Tx) error { return s.sell(ctx, tx, buyer) })
		return errors.Join(err, lease.Release(ctx))
	}
}

// conditional needs no lock, because the whole order is one statement.
func (s *shop) conditional() placeOrder {
	const statement = `
		WITH sold AS (UPDATE stock SET remaining = remaining - 1 WHERE item = $1 AND remaining > 0 RETURNING item)
		INSERT INTO orders (item, buyer) SELECT item, $2 FROM sold`
	return func(ctx context.Context, buyer string) error {
		_, err := s.db.ExecContext(ctx, statement, s.item, buyer)
		return err
	}
}
