//go:build unix

package client

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"
)

// warmNames is how many of the many names are often contended.
const warmNames = 16

// onManyNames makes one short acquire, mostly of a name that is free. It skips
// the fenced counter, which would cost more than the lock.
func (c *caller) onManyNames() {
	i := c.dice.IntN(len(c.spread))
	// A short wait keeps callers from gathering behind a dead client's names.
	r := request{names: c.spread[i : i+1], wait: time.Millisecond + c.upTo(10*time.Millisecond)}
	switch roll := c.dice.IntN(100); {
	case roll < 40:
		r.wait, r.byHand = 0, true
	case roll < 46:
		r.mode = reader
	case roll < 48:
		c.cancelled(r, c.brief)
		return
	case roll < 50:
		c.onWarmName(r)
		return
	}
	c.do(context.Background(), r, c.brief)
}

func (c *caller) onWarmName(r request) {
	warm := c.spread[:warmNames]
	r.names, r.wait = []string{c.oneOf(warm)}, 10*r.wait
	switch c.dice.IntN(4) {
	case 0:
		r.mode = reader
	case 1:
		r.mode = c.permits()
	case 2:
		r.names = c.several(warm)
	}
	c.do(context.Background(), r, func(l lease) error {
		time.Sleep(c.upTo(4 * time.Millisecond))
		return c.brief(l)
	})
}

func (c *caller) brief(l lease) error {
	runtime.Gosched() // so that the leases of one batch are live together
	c.watch(l, true)
	return nil
}

// keep holds one of the many names for up to two TTLs, so that renewals have to
// get through the load.
func (c *caller) keep() {
	r := request{names: []string{c.oneOf(c.spread[warmNames:])}, wait: c.wait()}
	c.do(context.Background(), r, func(l lease) error {
		c.count(l, c.upTo(2*TTL))
		return nil
	})
}

// inCrowd waits for the one name that most callers want.
func (c *caller) inCrowd() {
	r := request{names: []string{CrowdName}, wait: TTL/4 + c.upTo(TTL/2)}
	c.do(context.Background(), r, func(l lease) error {
		c.count(l, 0)
		return nil
	})
}

// sweep takes each of this client's share of the many names once more. Some
// stores drop a dead client's claim only when its name is next used.
func (p *process) sweep() {
	const together = 32
	var callers sync.WaitGroup
	orders, names := p.orders.Load(), p.spread
	if p.Batches && len(names) > 0 {
		// Even with no fault, a request can reach one gateway after its release has reached
		// another. Its claim then stays in the store, so the few busy names are taken once more too.
		names = slices.Concat(names, p.Load.Names())
	}
	for first := range together {
		c := p.newCaller()
		callers.Go(func() {
			for i := first*orders.Shares + orders.Share; i < len(names); i += together * orders.Shares {
				r := request{names: names[i : i+1], wait: LongestWait}
				for !c.do(context.Background(), r, c.brief) {
					c.backOff()
				}
			}
		})
	}
	if p.locks != nil {
		callers.Go(p.newCaller().sweepOperated)
	}
	callers.Wait()
}

// uncombined stands in for the call of a combiner where there is none.
func (c *caller) uncombined() {
	time.Sleep(c.upTo(TTL / 4))
	c.do(context.Background(), request{names: []string{BatchName}, wait: c.wait()}, func(l lease) error {
		c.count(l, 0)
		return nil
	})
}
