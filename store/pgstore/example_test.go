package pgstore_test

import (
	"context"
	"database/sql"
	"log"

	"github.com/baton/baton"
	"github.com/baton/baton/store/pgstore"
)

func Example() {
	db, err := sql.Open("pgx", "postgres://app@127.0.0.1:5432/shop")
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	locks, err := baton.New(pgstore.New(db))
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()
	err = locks.Mutex("invoices").Do(context.Background(), func(ctx context.Context, _ *baton.Lease) error {
		_, err := db.ExecContext(ctx, "CALL send_invoices()")
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
}
