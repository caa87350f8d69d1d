package sqlitestore_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/baton/baton"
	"github.com/baton/baton/store/sqlitestore"
)

func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	db, err := sql.Open("sqlite", filepath.Join(dir, "locks.db"))
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	locks, err := baton.New(sqlitestore.New(db))
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()
	err = locks.Mutex("backup").Do(context.Background(), func(_ context.Context, lease *baton.Lease) error {
		fmt.Println("holding", lease.Name())
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: holding backup
}
