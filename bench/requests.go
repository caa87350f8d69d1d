package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/baton/baton/internal/workload"
)

// requests counts what each contender sends for a grant in each shape, and what
// the waiters of the hot shape send while the name stays held.
func (t *trial) requests() {
	contenders := t.contenders()
	counters := make([]counter, len(contenders))
	hot := make([]*workload.Load, len(contenders))
	for i, c := range contenders {
		counters[i].framing = t.framing
		for _, shape := range []workload.Shape{workload.Solo, workload.Spread} {
			t.check(within(t.ctx, func(s *scope) {
				(&trial{s, t.config, t.site, t.record}).perGrant(c, shape, &counter{framing: t.framing})
			}))
		}
		hot[i] = t.perGrant(c, workload.Hot, &counters[i])
	}

	// Counts do not depend on a quiet machine, so the contenders wait together.
	rates, errs := make([]float64, len(contenders)), make([]error, len(contenders))
	var waiting sync.WaitGroup
	for i := range contenders {
		waiting.Go(func() { rates[i], errs[i] = t.idleRate(hot[i].Mutexes(), &counters[i]) })
	}
	waiting.Wait()
	t.check(errors.Join(errs...))
	for i, c := range contenders {
		t.record.add(c.name, figures{perIdleWaiter: rates[i]})
	}
}

func (t *trial) perGrant(c contender, shape workload.Shape, sent *counter) *workload.Load {
	load := t.load(c, shape, sent.dial)
	t.round(c, load, t.duration/4)
	d := t.duration / 4
	if shape.OneName { // the queue takes a while to fill and to empty
		d = t.duration
	}
	before, grants := sent.requests.Load(), 0
	for grants == 0 {
		grants = t.round(c, load, d).Grants
	}
	t.record.add(c.name, figures{perGrant(shape): float64(sent.requests.Load()-before) / float64(grants)})
	return load
}

// idleRate holds the first mutex while the others wait, and returns the requests
// a second for each waiter. It watches for a third of the TTL, which takes in one
// renewal of each claim and session.
func (t *trial) idleRate(mutexes []workload.Mutex, sent *counter) (float64, error) {
	ctx, cancel := context.WithTimeout(t.ctx, 3*ttl)
	defer cancel()
	lasting := context.WithoutCancel(ctx)
	holder, err := mutexes[0](ctx)
	if err != nil {
		return 0, err
	}
	waiters := mutexes[1:]
	errs := make([]error, len(waiters))
	var waiting sync.WaitGroup
	for i, acquire := range waiters {
		waiting.Go(func() {
			lease, err := acquire(ctx)
			if err == nil {
				err = lease.Release(lasting)
			}
			errs[i] = err
		})
	}
	settled := sleep(ctx, sized(t.config, time.Second, t.duration))
	before, start := sent.requests.Load(), time.Now()
	watched := sleep(ctx, sized(t.config, ttl/3, t.duration))
	each := float64(sent.requests.Load()-before) / time.Since(start).Seconds() / float64(len(waiters))
	released := holder.Release(lasting)
	waiting.Wait()
	return each, errors.Join(append(errs, settled, watched, released)...)
}
