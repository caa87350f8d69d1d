package baton_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/store/memstore"
)

// open returns a client on a store in memory. A program would give baton.New
// another store, or call batonurl.Open.
func open(opts ...baton.Option) (context.Context, *baton.Client) {
	locks, err := baton.New(memstore.New(), opts...)
	if err != nil {
		log.Fatal(err)
	}
	return context.Background(), locks
}

func Example() {
	locks, err := baton.New(memstore.New())
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()

	stock, sold := 3, 0
	var buyers sync.WaitGroup
	for range 10 {
		buyers.Go(func() {
			err := locks.Mutex("stock/42").Do(context.Background(), func(context.Context, *baton.Lease) error {
				if stock > 0 {
					stock--
					sold++
				}
				return nil
			})
			if err != nil {
				log.Print(err)
			}
		})
	}
	buyers.Wait()
	fmt.Println("sold", sold)
	// Output: sold 3
}

func ExampleLock_Acquire() {
	ctx, locks := open()
	defer locks.Close()

	lease, err := locks.Mutex("report", baton.WithWait(5*time.Second)).Acquire(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("token", lease.Token(), "is valid:", lease.Err() == nil)

	// Work under lease.Context(), which ends if the lease is lost.

	if err := lease.Release(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(context.Cause(lease.Context()))
	// Output:
	// token 1 is valid: true
	// lease released
}

func ExampleLock_TryAcquire() {
	ctx, locks := open()
	defer locks.Close()

	for range 2 {
		switch _, err := locks.Mutex("backup").TryAcquire(ctx); {
		case errors.Is(err, baton.ErrBusy):
			fmt.Println("a backup is running")
		case err != nil:
			log.Fatal(err)
		default:
			fmt.Println("backing up")
		}
	}
	// Output:
	// backing up
	// a backup is running
}

func ExampleClient_Shared() {
	ctx, locks := open()
	defer locks.Close()

	_, first := locks.Shared("config").TryAcquire(ctx)
	_, second := locks.Shared("config").TryAcquire(ctx)
	_, writer := locks.Mutex("config").TryAcquire(ctx)
	fmt.Println(first, second, writer)
	// Output: <nil> <nil> baton: acquire "config": lock is busy
}

func ExampleClient_Semaphore() {
	ctx, locks := open()
	defer locks.Close()

	for _, permits := range []int{3, 2, 1} {
		_, err := locks.Semaphore("gpus", 4, baton.WithWeight(permits)).TryAcquire(ctx)
		fmt.Println(permits, "granted:", err == nil)
	}
	// Output:
	// 3 granted: true
	// 2 granted: false
	// 1 granted: true
}

func ExampleClient_All() {
	ctx, locks := open()
	defer locks.Close()

	err := locks.All([]string{"account/7", "account/3"}).Do(ctx, func(_ context.Context, lease *baton.Lease) error {
		fmt.Println(lease.Tokens())
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: map[account/3:1 account/7:2]
}

func ExampleClient_Once() {
	ctx, locks := open()
	defer locks.Close()

	tick := time.Now().Truncate(time.Hour) // the same on every machine
	report := func(context.Context, *baton.Lease) error { return nil }
	fmt.Println(locks.Once(ctx, "report", tick, report))
	fmt.Println(locks.Once(ctx, "report", tick, report))

	if err := locks.Forget(ctx, "report"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(locks.Once(ctx, "report", tick, report))
	// Output:
	// true <nil>
	// false <nil>
	// true <nil>
}

func ExampleWithAtLeastOnce() {
	ctx, locks := open()
	defer locks.Close()

	tick := time.Now().Truncate(time.Hour)
	for _, result := range []error{errors.New("disk full"), nil, nil} {
		fmt.Println(locks.Once(ctx, "report", tick, func(context.Context, *baton.Lease) error {
			return result
		}, baton.WithAtLeastOnce()))
	}
	// Output:
	// true disk full
	// true <nil>
	// false <nil>
}

func ExampleClient_Lead() {
	ctx, locks := open()
	defer locks.Close()

	ctx, shutDown := context.WithCancel(ctx)
	err := locks.Lead(ctx, "mailer", func(ctx context.Context, lease *baton.Lease) error {
		fmt.Println("leading in term", lease.Token())
		shutDown()
		<-ctx.Done() // also ends if another must take over
		return nil
	})
	fmt.Println(err)
	// Output:
	// leading in term 1
	// <nil>
}

func ExampleWithReentry() {
	ctx, locks := open()
	defer locks.Close()

	lock := locks.Mutex("order/9", baton.WithReentry())
	err := lock.Do(ctx, func(ctx context.Context, outer *baton.Lease) error {
		return lock.Do(ctx, func(_ context.Context, inner *baton.Lease) error {
			fmt.Println("same claim:", inner.Token() == outer.Token())
			return nil
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: same claim: true
}

func ExampleWithMaxHold() {
	ctx, locks := open()
	defer locks.Close()

	err := locks.Mutex("import", baton.WithMaxHold(10*time.Millisecond)).Do(ctx, func(ctx context.Context, _ *baton.Lease) error {
		<-ctx.Done() // work that is stuck
		return nil
	})
	fmt.Println(errors.Is(err, baton.ErrLost))
	// Output: true
}

func ExampleWithObserver() {
	ctx, locks := open(baton.WithObserver(func(e baton.Event) { fmt.Println(e.Kind, e.Names) }))
	defer locks.Close()

	if err := locks.Mutex("stock/42").Do(ctx, func(context.Context, *baton.Lease) error { return nil }); err != nil {
		log.Fatal(err)
	}
	// Output:
	// acquired [stock/42]
	// released [stock/42]
}

func ExampleClient_List() {
	ctx, locks := open(baton.WithOwner("web-1"))
	defer locks.Close()
	if _, err := locks.All([]string{"stock/42", "user/7"}).Acquire(ctx); err != nil {
		log.Fatal(err)
	}

	for status, err := range locks.List(ctx, "stock/") {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(status.Name, "is held by", status.Claims[0].Owner)
	}
	// Output: stock/42 is held by web-1
}

func ExampleClient_Evict() {
	ctx, locks := open()
	defer locks.Close()
	stuck, err := locks.Mutex("backup").Acquire(ctx)
	if err != nil {
		log.Fatal(err)
	}

	status, err := locks.Inspect(ctx, "backup")
	if err != nil {
		log.Fatal(err)
	}
	if err := locks.Evict(ctx, "backup", status.Claims[0].ID); err != nil {
		log.Fatal(err)
	}
	<-stuck.Context().Done()
	fmt.Println(stuck.Err())
	// Output: lease lost
}

func ExampleCombiner() {
	ctx, locks := open()
	defer locks.Close()

	stock := 3
	sell := baton.NewCombiner(locks, func(_ context.Context, _ *baton.Lease, quantities []int) ([]bool, error) {
		// A real shop would check the fence, and then read and write the stock once.
		sold := make([]bool, len(quantities))
		for i, quantity := range quantities {
			if sold[i] = quantity <= stock; sold[i] {
				stock -= quantity
			}
		}
		return sold, nil
	})

	var buyers sync.WaitGroup
	for range 100 {
		buyers.Go(func() {
			if sold, err := sell.Do(ctx, "stock/42", 1); err == nil && sold {
				fmt.Println("sold one")
			}
		})
	}
	buyers.Wait()
	// Output:
	// sold one
	// sold one
	// sold one
}

func ExampleLease_Detach() {
	ctx, locks := open()
	defer locks.Close()

	lease, err := locks.Mutex("deploy", baton.WithTTL(72*time.Hour)).Acquire(ctx)
	if err != nil {
		log.Fatal(err)
	}
	handle, err := lease.Detach(ctx)
	if err != nil {
		log.Fatal(err)
	}

	// Any process with a client of the same store can do the rest.
	resumed, err := locks.Resume(ctx, handle)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(resumed.Token() == lease.Token(), resumed.Release(ctx))
	_, err = locks.Resume(ctx, handle)
	fmt.Println(errors.Is(err, baton.ErrLost))
	// Output:
	// true <nil>
	// true
}

func ExampleClient_Jobs() {
	ctx, locks := open()
	defer locks.Close()

	_, _ = locks.Once(ctx, "backup", time.Now().Truncate(time.Hour), func(context.Context, *baton.Lease) error {
		return errors.New("the disk is full")
	})
	for job, err := range locks.Jobs(ctx, "") {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(job.Name, job.State, "because", job.Runs[0].Error)
	}
	// Output: backup failed because the disk is full
}

func ExampleClient_Watch() {
	ctx, locks := open(baton.WithOwner("10.0.0.7:8080"))
	defer locks.Close()
	if _, err := locks.Mutex("leader").Acquire(ctx); err != nil {
		log.Fatal(err)
	}

	for status, err := range locks.Watch(ctx, "leader") {
		if err != nil {
			log.Fatal(err)
		}
		if len(status.Claims) > 0 && status.Claims[0].Held {
			fmt.Println("the leader is at", status.Claims[0].Owner)
			break // a follower would go on watching
		}
	}
	// Output: the leader is at 10.0.0.7:8080
}
