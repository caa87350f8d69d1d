package batonurl_test

import (
	"context"
	"fmt"
	"log"

	"github.com/baton/baton"
	"github.com/baton/baton/batonurl"
)

func ExampleOpen() {
	ctx := context.Background()
	locks, err := batonurl.Open(ctx, "mem:", baton.WithOwner("web-1")) // or "redis://127.0.0.1:6379"
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()

	fmt.Println(locks.Mutex("stock/42").Do(ctx, func(_ context.Context, lease *baton.Lease) error {
		fmt.Println("holding", lease.Name())
		return nil
	}))
	// Output:
	// holding stock/42
	// <nil>
}
