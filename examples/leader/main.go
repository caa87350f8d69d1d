// Leader is a service of which one copy leads at a time, while every copy knows
// the leader's address.
//
// Start it in two terminals. Each copy prints its own address, and serves:
//
//	GET  /leader     the leader's address, or 503 if there is none
//	GET  /ready      200 while this copy leads, else 503; for a load balancer
//	POST /step-down  hands the lead to the next copy, and stands again
//
// Stop the leader and the other takes over: at once after Ctrl-C, and within the
// TTL after kill -9.
//
//	go run ./examples/leader [-store URL] [-listen HOST:PORT]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton/baton"
	"github.com/baton/baton/batonurl"
)

func main() {
	store := flag.String("store", "local", "the store's URL")
	listen := flag.String("listen", "127.0.0.1:0", "the address at which the other copies reach this one")
	flag.Parse()
	if err := run(*store, *listen); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run(store, listen string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	defer listener.Close()

	// The owner label is how the other copies learn this one's address.
	address := "http://" + listener.Addr().String()
	locks, err := batonurl.Open(ctx, store, baton.WithTTL(3*time.Second), baton.WithOwner(address))
	if err != nil {
		return err
	}
	defer locks.Close()
	fmt.Println(address, "stands")

	c := &candidate{locks: locks, stepDown: make(chan struct{})}
	server := &http.Server{Handler: c.routes(), ReadHeaderTimeout: 10 * time.Second}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.stand(ctx) })
	group.Go(func() error { return c.follow(ctx) })
	group.Go(func() error {
		<-ctx.Done()
		return server.Close()
	})
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return group.Wait()
}
