package rowlock_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"

	_ "modernc.org/sqlite"

	"github.com/baton/baton/rowlock"
)

// openShop returns a database in which item 42 has a stock of 1.
func openShop() *sql.DB {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		log.Fatal(err)
	}
	db.SetMaxOpenConns(1) // each connection would have a memory of its own
	_, err = db.Exec(`
		CREATE TABLE stock (id INTEGER PRIMARY KEY, units INTEGER NOT NULL, version INTEGER NOT NULL DEFAULT 0);
		INSERT INTO stock (id, units) VALUES (42, 1)`)
	if err != nil {
		log.Fatal(err)
	}
	return db
}

var stock = rowlock.Table{Dialect: rowlock.SQLite, Name: "stock", Key: "id", Version: "version"}

// sellOne reads and then writes, which is safe only while it has the row to itself.
func sellOne(ctx context.Context, tx *sql.Tx) error {
	var units int
	if err := tx.QueryRowContext(ctx, "SELECT units FROM stock WHERE id = 42").Scan(&units); err != nil {
		return err
	}
	if units == 0 {
		return errors.New("sold out")
	}
	_, err := tx.ExecContext(ctx, "UPDATE stock SET units = ? WHERE id = 42", units-1)
	return err
}

func ExampleRows_Pessimistic() {
	ctx, db := context.Background(), openShop()
	defer db.Close()

	rows, err := rowlock.New(db, stock)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(rows.Pessimistic(ctx, 42, sellOne))
	fmt.Println(rows.Pessimistic(ctx, 42, sellOne))
	// Output:
	// <nil>
	// sold out
}

func ExampleRows_Optimistic() {
	ctx, db := context.Background(), openShop()
	defer db.Close()

	rows, err := rowlock.New(db, stock, rowlock.WithAttempts(10))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(rows.Optimistic(ctx, 42, sellOne))
	fmt.Println(errors.Is(rows.Optimistic(ctx, 43, sellOne), sql.ErrNoRows))
	// Output:
	// <nil>
	// true
}

func ExampleRows_IfVersion() {
	ctx, db := context.Background(), openShop()
	defer db.Close()

	rows, err := rowlock.New(db, stock)
	if err != nil {
		log.Fatal(err)
	}

	// Two people load the same form, and each saves another number.
	var version int64
	if err := db.QueryRowContext(ctx, "SELECT version FROM stock WHERE id = 42").Scan(&version); err != nil {
		log.Fatal(err)
	}
	for _, units := range []int{10, 20} {
		fmt.Println(rows.IfVersion(ctx, 42, version, func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, "UPDATE stock SET units = ? WHERE id = 42", units)
			return err
		}))
	}
	// Output:
	// <nil>
	// rowlock: table "stock", id "42": conflict with another transaction: the version is 1, not 0
}

func ExampleFence() {
	ctx, db := context.Background(), openShop()
	defer db.Close()

	fence, err := rowlock.NewFence(ctx, db, rowlock.SQLite)
	if err != nil {
		log.Fatal(err)
	}

	// The token comes from lease.Token().
	sell := func(token int64) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if err := fence.Check(ctx, tx, "stock/42", token); err != nil {
			return err
		}
		if err := sellOne(ctx, tx); err != nil {
			return err
		}
		return tx.Commit()
	}

	// The holder of token 33 is paused past its lease, and wakes after the next one.
	fmt.Println(sell(34))
	fmt.Println(sell(33))
	// Output:
	// <nil>
	// rowlock: fence "stock/42": stale token: 33 is below 34
}
