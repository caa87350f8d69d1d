package main

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/baton/baton"
)

const name = "examples/leader"

// candidate is one copy's part in the election.
type candidate struct {
	locks    *baton.Client
	lease    atomic.Pointer[baton.Lease] // of the latest term, which may have ended
	leader   atomic.Value                // the leader's address, or "" if there is none
	stepDown chan struct{}
}

// stand takes part in the election until ctx ends. Lead stands again by itself
// after a lost lease, but returns when its function does. Calling it again joins
// the back of the queue, so another copy gets its turn first.
func (c *candidate) stand(ctx context.Context) error {
	for ctx.Err() == nil {
		if err := c.locks.Lead(ctx, name, c.lead); err != nil {
			return err
		}
	}
	return nil
}

// lead runs while this copy leads. Its context ends before another copy can lead.
func (c *candidate) lead(ctx context.Context, lease *baton.Lease) error {
	c.lease.Store(lease)
	for {
		fmt.Println("working, in term", lease.Token())
		select {
		case <-time.After(time.Second):
		case <-c.stepDown:
			fmt.Println("stepping down")
			return nil
		case <-ctx.Done():
			fmt.Println("stopping:", context.Cause(ctx))
			return nil
		}
	}
}

// follow keeps track of the leader's address. That can be a moment out of date,
// so it suits sending requests on, but never deciding that this copy leads.
func (c *candidate) follow(ctx context.Context) error {
	for status, err := range c.locks.Watch(ctx, name) {
		if err != nil {
			return err
		}
		address := ""
		if len(status.Claims) > 0 && status.Claims[0].Held {
			address = status.Claims[0].Owner
		}
		c.leader.Store(address)
	}
	return nil
}

// leading asks the lease, which knows that it has ended even just after a pause.
func (c *candidate) leading() bool {
	lease := c.lease.Load()
	return lease != nil && lease.Err() == nil
}

func (c *candidate) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /leader", func(w http.ResponseWriter, _ *http.Request) {
		if address, _ := c.leader.Load().(string); address != "" {
			fmt.Fprintln(w, address)
		} else {
			http.Error(w, "there is no leader", http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("GET /ready", func(w http.ResponseWriter, _ *http.Request) {
		if !c.leading() {
			http.Error(w, "this copy does not lead", http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("POST /step-down", func(w http.ResponseWriter, _ *http.Request) {
		if lease := c.lease.Load(); lease != nil {
			select {
			case c.stepDown <- struct{}{}:
				return
			case <-lease.Context().Done():
			}
		}
		http.Error(w, "this copy does not lead", http.StatusConflict)
	})
	return mux
}
