package main

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/workload"
)

// waitersPerClient keeps the whole queue in the store. A client keeps only 64
// waiters of a name there, and would queue the others in its own memory.
const waitersPerClient = 50

// handOver times a release up to the next waiter's grant, behind a short queue and
// a long one. Both are dealt over the same number of clients.
func (t *trial) handOver() {
	short, long := sized(t.config, 100, 5), sized(t.config, 1000, 20)
	if t.record.Store == "redis" {
		long *= 10
	}
	clients := max(long/waitersPerClient, workload.Hot.Clients)
	for range min(t.rounds, 3) {
		got := figures{shortQueue: float64(short), longQueue: float64(long)}
		t.withQueue(clients, short, func(q *queue) { got[shortHandOver] = q.timeHandOvers(t.duration) })
		t.withQueue(clients, long, func(q *queue) { got[longHandOver] = q.timeHandOvers(t.duration) })
		t.record.add(batonName, got)
	}
	if t.profiles != "" {
		t.withQueue(clients, long, func(q *queue) { t.profile(func(d time.Duration) { q.timeHandOvers(d) }) })
	}
}

// queue is a held name with waiters, who are dealt over several clients.
type queue struct {
	*scope
	locks   []*baton.Lock
	holder  *baton.Lease
	joined  int
	waiting chan struct{} // receives a value when a waiter learns that it has to wait
	grants  chan grant

	life    context.Context
	waiters sync.WaitGroup
}

type grant struct {
	lease *baton.Lease
	at    time.Time
	err   error
}

// onWaiting is the context key of what to call when an acquire has to wait.
type onWaiting struct{}

func (t *trial) withQueue(clients, length int, f func(*queue)) {
	t.check(within(t.ctx, func(s *scope) {
		life, end := context.WithCancel(s.ctx)
		q := &queue{scope: s, life: life, waiting: make(chan struct{}, length), grants: make(chan grant, length)}
		s.Cleanup(q.waiters.Wait)
		name := rand.Text()[:6] + "-queue"
		for range clients {
			q.locks = append(q.locks, t.open(s, direct, baton.WithObserver(func(e baton.Event) {
				if e.Kind == baton.EventWaiting {
					if report, ok := e.Context.Value(onWaiting{}).(func()); ok {
						report()
					}
				}
			})).Mutex(name))
		}
		s.Cleanup(end)
		var err error
		q.holder, err = q.locks[0].Acquire(s.ctx)
		s.check(err)
		for q.joined < length {
			q.join(min(length-q.joined, 250))
		}
		f(q)
	}))
}

// join adds n waiters, and returns when they all wait.
func (q *queue) join(n int) {
	for range n {
		q.joined++
		lock := q.locks[q.joined%len(q.locks)]
		ctx := context.WithValue(q.life, onWaiting{}, sync.OnceFunc(func() { q.waiting <- struct{}{} }))
		q.waiters.Go(func() {
			lease, err := lock.Acquire(ctx)
			q.grants <- grant{lease, time.Now(), err}
		})
	}
	for range n {
		select {
		case <-q.waiting:
		case g := <-q.grants:
			q.check(g.err)
			q.check(errors.Join(workload.ErrOverlap, q.holder.Err()))
		}
	}
}

// timeHandOvers returns the median in nanoseconds. Between hand-overs, and off
// the clock, a new waiter brings the queue back to its length.
func (q *queue) timeHandOvers(d time.Duration) float64 {
	const fewest = 5
	var costs []float64
	for end := time.Now().Add(d); len(costs) < fewest || time.Now().Before(end); q.join(1) {
		start := time.Now()
		q.check(q.holder.Release(q.ctx))
		select {
		case g := <-q.grants:
			q.check(g.err)
			q.holder, costs = g.lease, append(costs, float64(g.at.Sub(start)))
		case <-time.After(2 * ttl):
			q.Fatalf("no waiter was granted the name within %v of its release", 2*ttl)
		}
	}
	return median(costs)
}
