package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/workload"
)

const (
	crowdClients = 4
	crowdRounds  = 3

	// The crowd's clients also hold otherLeases leases on other names. Their TTL
	// is shorter than a round, so they are lost unless renewals get through.
	otherLeases   = 20
	otherLeaseTTL = 3 * time.Second

	// probePause is the time between two acquires of a free name.
	probePause = 100 * time.Millisecond

	// controlLabel ends the label of a row whose crowd does not call Baton.
	controlLabel = ", control"
)

// crowds lets ever more callers ask for one name. The first row is the rate to
// keep up: a few callers, who ask again as soon as they are served.
func (t *trial) crowds() {
	period := time.Second
	if t.record.Store == "redis" { // it serves so many that 5,000 a second would be no crowd
		period /= 5
	}
	period = sized(t.config, period, t.duration/2)
	measure := func(c *crowd, d time.Duration) {
		label := workload.FormatNumber(float64(c.callers))
		if c.bystanders > 0 {
			label = workload.FormatNumber(float64(c.bystanders)) + controlLabel
		}
		t.record.add(label, t.runCrowd(c, d))
	}
	few := sized(t.config, 64, 8)
	sizes := sized(t.config, []int{5000, 20_000}, []int{300})
	for range min(t.rounds, crowdRounds) {
		measure(&crowd{callers: few}, 3*t.duration)
		for _, callers := range sizes {
			measure(&crowd{callers: callers, period: period}, 5*t.duration)
		}
		if t.record.Store == "redis" { // at its pace, the callers' own timers take much of a small machine
			measure(&crowd{callers: few, bystanders: slices.Max(sizes), bystanderPeriod: period}, 5*t.duration)
		}
	}
	t.profile(func(d time.Duration) { t.runCrowd(&crowd{callers: slices.Max(sizes), period: period}, d) })
}

// crowd is one round of callers on one name.
type crowd struct {
	callers int

	// period is how often each caller asks, and how long it waits. If it is 0, a
	// caller waits until it is served and then asks again at once.
	period time.Duration

	// Bystanders act as callers with bystanderPeriod would, but only wait for their
	// context to end. They show what a crowd costs the machine without any lock.
	bystanders      int
	bystanderPeriod time.Duration

	holders                                  atomic.Int32
	stopped, overlapped                      atomic.Bool
	grants, busy, unavailable, otherFailures atomic.Int64
}

func (t *trial) runCrowd(c *crowd, d time.Duration) (got figures) {
	t.check(within(t.ctx, func(s *scope) {
		name := rand.Text()[:6] + "-crowd"
		var clients []*baton.Client
		for range crowdClients {
			clients = append(clients, t.open(s, direct))
		}
		latecomer := t.open(s, direct).Mutex(name)
		_, err := timeAcquire(s.ctx, latecomer) // which opens its connections
		s.check(err)
		var others []*baton.Lease
		for i := range otherLeases {
			lease, err := clients[i%crowdClients].Mutex(fmt.Sprint(name, "-other-", i), baton.WithTTL(otherLeaseTTL)).Acquire(s.ctx)
			s.check(err)
			others = append(others, lease)
		}

		got, err = c.run(s.ctx, clients, name, d)
		s.check(err)
		got[freeAfterwards], err = timeAcquire(s.ctx, latecomer)
		s.check(err)
		got[lost] = 0
		for _, lease := range others {
			if err := lease.Release(s.ctx); errors.Is(err, baton.ErrLost) {
				got[lost]++
			}
		}
	}))
	return got
}

// run lets the callers ask for d, and returns when their last attempts have ended.
// Grants count from the end of the first period, by when every caller has begun.
func (c *crowd) run(ctx context.Context, clients []*baton.Client, name string, d time.Duration) (figures, error) {
	start := time.Now()
	var running sync.WaitGroup
	for i := range c.callers {
		lock := clients[i%len(clients)].Mutex(name)
		running.Go(func() { c.call(lock, start.Add(c.period*time.Duration(i)/time.Duration(c.callers))) })
	}
	for i := range c.bystanders {
		running.Go(func() { c.standBy(start.Add(c.bystanderPeriod * time.Duration(i) / time.Duration(c.bystanders))) })
	}
	var probes []float64
	running.Go(func() { probes = c.probe(ctx, clients, name+"-free") })

	err := sleep(ctx, c.period)
	before, from := c.grants.Load(), time.Now()
	err = errors.Join(err, sleep(ctx, max(d-c.period, d/2)))
	perSecond := float64(c.grants.Load()-before) / time.Since(from).Seconds()
	c.stopped.Store(true)
	running.Wait()
	if c.overlapped.Load() {
		err = errors.Join(err, workload.ErrOverlap)
	}
	return figures{
		rate: perSecond, freeNameP50: median(probes), freeNameLongest: slices.Max(probes),
		busyErrors: float64(c.busy.Load()), unavailableErrors: float64(c.unavailable.Load()), otherErrors: float64(c.otherFailures.Load()),
	}, err
}

// call is one caller, who first asks at the given time, and stops when told to.
func (c *crowd) call(lock *baton.Lock, next time.Time) {
	for {
		time.Sleep(time.Until(next))
		if c.stopped.Load() {
			return
		}
		next = time.Now().Add(c.period)
		c.count(c.attempt(lock, next))
	}
}

// standBy is one bystander, who starts at the given time, and stops when told to.
func (c *crowd) standBy(first time.Time) {
	time.Sleep(time.Until(first))
	for !c.stopped.Load() {
		ctx, cancel := context.WithTimeout(context.Background(), c.bystanderPeriod)
		<-ctx.Done()
		cancel()
	}
}

// attempt takes and releases the lock. Its context has no parent, since all the
// callers would contend for that parent's mutex.
func (c *crowd) attempt(lock *baton.Lock, deadline time.Time) error {
	if c.period == 0 {
		deadline = deadline.Add(3 * ttl)
	}
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	lease, err := lock.Acquire(ctx)
	if err != nil {
		return err
	}
	if c.holders.Add(1) > 1 {
		c.overlapped.Store(true)
	}
	c.grants.Add(1)
	c.holders.Add(-1)
	return lease.Release(context.Background())
}

func (c *crowd) count(err error) {
	switch {
	case err == nil:
	case errors.Is(err, baton.ErrUnavailable):
		c.unavailable.Add(1)
	case errors.Is(err, baton.ErrBusy):
		c.busy.Add(1)
	default:
		c.otherFailures.Add(1)
	}
}

// probe takes a free name on each of the crowd's clients in turn, until the crowd
// stops. It returns the waits in nanoseconds, of which there is at least one.
func (c *crowd) probe(ctx context.Context, clients []*baton.Client, name string) (waits []float64) {
	for i := 0; i == 0 || !c.stopped.Load(); i++ {
		wait, err := timeAcquire(ctx, clients[i%len(clients)].Mutex(name))
		c.count(err)
		waits = append(waits, wait)
		time.Sleep(probePause)
	}
	return waits
}

// timeAcquire takes and releases a lock, and returns the nanoseconds until the
// acquire returned.
func timeAcquire(ctx context.Context, lock *baton.Lock) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*ttl)
	defer cancel()
	start := time.Now()
	lease, err := lock.Acquire(ctx)
	wait := float64(time.Since(start))
	if err != nil {
		return wait, err
	}
	return wait, lease.Release(ctx)
}
