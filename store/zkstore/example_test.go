package zkstore_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/baton/baton"
	"github.com/baton/baton/store/zkstore"
)

func ExampleNew() {
	locks, err := baton.New(zkstore.New(
		[]string{"zk1:2181", "zk2:2181", "zk3:2181"},
		zkstore.WithRoot("/shop/locks"),
		zkstore.WithDigest("shop", os.Getenv("ZK_PASSWORD")),
	))
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()

	// This excludes Curator's InterProcessMutex on /shop/locks/stock too.
	err = locks.Mutex("stock").Do(context.Background(), func(_ context.Context, lease *baton.Lease) error {
		fmt.Println("holding with token", lease.Token())
		return nil
	})
	if err != nil {
		log.Print(err)
	}
}
