package redlock_test

import (
	"context"
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton"
	"github.com/baton/baton/store/redlock"
)

func Example() {
	var nodes []redis.UniversalClient
	for _, addr := range []string{"127.0.0.1:7001", "127.0.0.1:7002", "127.0.0.1:7003"} {
		node := redis.NewClient(&redis.Options{Addr: addr, ContextTimeoutEnabled: true})
		defer node.Close()
		nodes = append(nodes, node)
	}
	locks, err := baton.New(redlock.New(nodes))
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()

	err = locks.Mutex("report").Do(context.Background(), func(_ context.Context, lease *baton.Lease) error {
		log.Print("holding with token ", lease.Token())
		return nil
	})
	if err != nil {
		log.Print(err)
	}
}
