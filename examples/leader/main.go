// Leader is a worker of which only one copy works at a time.
//
// Start it in two terminals, and stop the one that leads. The other takes over:
// at once after Ctrl-C, and within the TTL after kill -9.
//
//	go run ./examples/leader [-store URL]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/batonurl"
)

func main() {
	store := flag.String("store", "local", "the store's URL")
	flag.Parse()
	if err := run(*store); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run(store string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	locks, err := batonurl.Open(ctx, store, baton.WithTTL(3*time.Second))
	if err != nil {
		return err
	}
	defer locks.Close()

	fmt.Printf("process %d stands\n", os.Getpid())
	return locks.Lead(ctx, "examples/leader", work)
}

// work runs while this process leads. Its context ends before another can.
func work(ctx context.Context, lease *baton.Lease) error {
	for ctx.Err() == nil {
		fmt.Printf("process %d works, in term %d\n", os.Getpid(), lease.Token())
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
	fmt.Printf("process %d stops: %v\n", os.Getpid(), context.Cause(ctx))
	return nil
}
