package redisstore_test

import (
	"context"
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton"
	"github.com/baton/baton/store/redisstore"
)

// The stock is kept in Redis too, behind a fence.
func Example() {
	rdb := redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"})
	defer rdb.Close()
	locks, err := baton.New(redisstore.New(rdb))
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()

	fence := redisstore.NewFence(rdb, "{stock/42}:fence")
	err = locks.Mutex("stock/42").Do(context.Background(), func(ctx context.Context, lease *baton.Lease) error {
		if err := fence.Check(ctx, lease.Token()); err != nil {
			return err
		}
		left, err := rdb.Get(ctx, "{stock/42}:left").Int()
		if err != nil || left == 0 {
			return err
		}
		return fence.Write(ctx, lease.Token(), func(pipe redis.Pipeliner) error {
			return pipe.Set(ctx, "{stock/42}:left", left-1, 0).Err()
		})
	})
	if err != nil {
		log.Print(err)
	}
}
