package gateway

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/core/jobs"
	"github.com/baton/baton/internal/core/remote"
	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/format/runlog"
)

// This file is a claim's side of the library. It runs on the claim's own goroutines.

// errNeverStarted is recorded for a run whose tick was marked for a caller that then gave up.
var errNeverStarted = errors.New("the caller gave up before it was told to start the run")

// reportedFailure returns the error of a run whose caller says that it failed.
func reportedFailure(text string) error {
	return errors.New(cmp.Or(strings.ToValidUTF8(text, "?"), "the caller reported a failure"))
}

// claimKey finds the claim in the context of its acquire.
type claimKey struct{}

// acquire takes the lease, or finishes the claim.
func (c *claim) acquire(ctx context.Context) {
	ctx = context.WithValue(ctx, claimKey{}, c)
	if !c.pinned() {
		ctx = remote.With(ctx, c.remote)
	}
	if c.isRun() {
		c.table.finish(c, c.awaitTick(ctx))
		return
	}
	var lease *baton.Lease
	err := c.rideOutOutage(ctx, func(opts []baton.Option) (err error) {
		lease, err = c.lock(c.table.locks, opts).Acquire(ctx)
		return err
	})
	if err != nil {
		c.table.finish(c, err)
		return
	}
	c.offer(lease) // a goroutine that waited here would double the memory of a held claim
}

// release gives up the lease of a stopped claim. That of a run is released by Once.
func (c *claim) release() { c.table.finish(c, c.lease.Release(context.Background())) }

// rideOutOutage calls acquire with the claim's options. The library gives up on a
// store after the TTL that it was given, so a claim with a longer one tries again.
func (c *claim) rideOutOutage(ctx context.Context, acquire func([]baton.Option) error) error {
	ttl := c.ttl
	if !c.pinned() {
		ttl = min(ttl, unconfirmedTTL)
	}
	for left, wait := c.ttl, c.wait; ; {
		opts := c.options(ttl)
		if wait != noWait {
			opts = append(opts, baton.WithWait(wait))
		}
		if c.pinned() && c.maxHold > 0 {
			opts = append(opts, baton.WithMaxHold(c.maxHold))
		}
		start := time.Now()
		err := acquire(opts)
		if left -= ttl; left <= 0 || ctx.Err() != nil || !errors.Is(err, baton.ErrUnavailable) {
			return err
		}
		if wait != noWait {
			if wait -= time.Since(start); wait <= 0 {
				return err
			}
		}
	}
}

// options returns those that every call of the library for the claim has.
func (t *terms) options(ttl time.Duration) []baton.Option {
	opts := append(make([]baton.Option, 0, 4), baton.WithTTL(ttl))
	if t.owner != "" {
		opts = append(opts, baton.WithOwner(t.owner))
	}
	return opts
}

func (t *terms) lock(locks *baton.Client, opts []baton.Option) *baton.Lock {
	switch {
	case t.all:
		return locks.All(t.names(), opts...)
	case t.mode == modeSemaphore:
		return locks.Semaphore(t.name, t.limit, append(opts, baton.WithWeight(t.weight))...)
	case t.mode == modeShared:
		return locks.Shared(t.name, opts...)
	}
	return locks.Mutex(t.name, opts...)
}

// once calls Once for the claim's tick. It fills in the claim's part of the hooks.
func (t *terms) once(ctx context.Context, locks *baton.Client, hooks jobs.Terms, opts []baton.Option, fn baton.Func) (ran bool, err error) {
	hooks.Schedule, hooks.Rerun = t.run.schedule, t.run.rerun
	if !t.run.next.IsZero() {
		opts = append(opts, baton.WithNextTick(t.run.next))
	}
	if t.run.atLeastOnce {
		opts = append(opts, baton.WithAtLeastOnce())
	}
	return locks.Once(jobs.WithTerms(ctx, hooks), t.name, t.run.tick, fn, opts...)
}

// awaitTick calls Once. No tick is used up for a caller that has died while it waited,
// or no other machine would run it. So a pinned claim's tick begins only while a
// request is open, and that of any other when the caller has sent back its ticket.
func (c *claim) awaitTick(ctx context.Context) error {
	seam.Sleep(ctx, min(c.run.early, time.Until(c.run.tick)))
	hooks := jobs.Terms{BeforeTick: func(underLease context.Context) error {
		if c.pinned() {
			return c.awaitCaller(underLease)
		}
		c.offer(remote.LeaseOf(underLease).(*baton.Lease))
		<-ctx.Done()
		return errMoved
	}}
	return c.rideOutOutage(ctx, func(opts []baton.Option) error {
		_, err := c.once(ctx, c.table.locks, hooks, opts, func(_ context.Context, lease *baton.Lease) error {
			c.offer(lease)
			<-ctx.Done()
			return c.resultOfRun()
		})
		return err
	})
}

func (c *claim) awaitCaller(ctx context.Context) error {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	c.marking = true
	for c.requests == 0 {
		if err := c.table.sleep(ctx, &c.changed, time.Time{}); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// resultOfRun returns what Once is to record for the run of a stopped claim.
func (c *claim) resultOfRun() error {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	switch {
	case c.promised.IsZero():
		return errNeverStarted
	case errors.Is(c.stopReason, errDeleted):
		return c.runErr
	}
	return runlog.ErrDied
}

// offer lets the caller's requests see the lease.
//
// A lease that is lost does not stop the claim. Its release would remove what
// the store has left of the claim, perhaps before the caller has heard.
func (c *claim) offer(lease *baton.Lease) {
	now, sealed := time.Now(), ""
	if c.batched {
		t := ticket{Granted: now.UnixMilli(), Waited: now.Sub(c.created).Milliseconds()}
		if !c.pinned() {
			t.carry(c.shared, remote.Detached(lease))
		}
		sealed = t.seal(c.id, &c.terms)
	} else {
		context.AfterFunc(lease.Context(), func() { c.update(func() {}) }) // a blocked renewal reports the loss
	}
	c.update(func() {
		c.lease, c.leased, c.ticket = lease, now, sealed
		c.table.grants++
		if c.setTimer(); c.stopReason != nil && !c.isRun() {
			c.table.workers.start(c.release)
		}
	})
}

// noteWaiting is told by the library that the acquire with a context has to wait.
func noteWaiting(ctx context.Context, reason string) {
	if c, ok := ctx.Value(claimKey{}).(*claim); ok {
		c.update(func() { c.queued, c.waitReason = true, reason })
	}
}

// update changes the claim under the table's mutex, and wakes its requests.
func (c *claim) update(change func()) {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	change()
	c.notify()
}
