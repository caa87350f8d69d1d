package gateway

import (
	"context"
	"errors"
	"time"

	"github.com/baton/baton"
)

// These are reasons to stop a claim, as are errDraining and errNoAnswer.
var (
	errDeleted = errors.New("the caller deleted its claim")
	errSilent  = errors.New("the caller stopped renewing its claim at the gateway")
)

// claim is one caller's acquire, and then its lease. The goroutine of
// [claim.run] waits for the grant, keeps the lease until the claim is stopped,
// and releases it. Nothing else releases a lease, so [claim.stop] is the only
// way in which the gateway frees a name.
type claim struct {
	terms
	id      string
	table   *table
	created time.Time
	cancel  context.CancelFunc // ends the acquire
	stopped chan struct{}      // closed when stopReason is set

	// The table's mutex guards the rest.
	changed    chan struct{} // closed and replaced whenever there may be news
	queued     bool          // the store has said that the claim must wait
	marking    bool          // the name is granted, and Once is about to mark the tick
	lease      *baton.Lease
	requests   int         // how many are waiting for an answer
	lastHeard  time.Time   // when the latest request arrived
	promised   time.Time   // when the last validity that was given ends; zero if none was
	timer      *time.Timer // calls expire
	stopReason error
	runErr     error    // the caller's report of a failed run
	outcome    *outcome // set when the claim has ended
}

// claimKey finds the claim in the context of its acquire.
type claimKey struct{}

func claimOf(ctx context.Context) *claim { return ctx.Value(claimKey{}).(*claim) }

// run carries the claim from its acquire to its release.
func (c *claim) run(ctx context.Context) {
	defer c.cancel()
	err := c.acquireAndHold(context.WithValue(ctx, claimKey{}, c))
	c.table.finish(c, err)
}

func (c *claim) acquireAndHold(ctx context.Context) error {
	locks := c.table.locks
	opts := []baton.Option{baton.WithTTL(c.ttl)}
	if c.owner != "" {
		opts = append(opts, baton.WithOwner(c.owner))
	}
	if c.try {
		opts = append(opts, baton.WithWait(0))
	} else if !c.tick.IsZero() {
		opts = append(opts, baton.WithWait(untilStopped))
	}
	var lock *baton.Lock
	switch {
	case !c.tick.IsZero():
		_, err := locks.Once(ctx, c.name, c.tick, c.holdForRun, opts...)
		return err
	case c.mode == modeSemaphore:
		lock = locks.Semaphore(c.name, c.limit, append(opts, baton.WithWeight(c.weight))...)
	case c.mode == modeShared:
		lock = locks.Shared(c.name, opts...)
	default:
		lock = locks.Mutex(c.name, opts...)
	}
	lease, err := lock.Acquire(ctx)
	if err != nil {
		return err
	}
	c.hold(lease)
	return lease.Release(ctx)
}

// hold offers the lease to the caller, and returns when the claim is stopped.
// It waits for that even if the lease is lost, since a release would remove
// whatever the store has left of the claim before the caller has heard.
func (c *claim) hold(lease *baton.Lease) {
	c.update(func() {
		c.lease = lease
		c.table.grants++
	})
	select {
	case <-c.stopped:
	case <-lease.Context().Done():
		c.update(func() {}) // wakes the requests, which read the lease themselves
		<-c.stopped
	}
}

// observe takes the library's events.
func observe(e baton.Event) {
	if e.Kind == baton.EventWaiting {
		c := claimOf(e.Context)
		c.update(func() { c.queued = true })
	}
}

// update changes the claim under the table's mutex, and wakes its requests.
func (c *claim) update(change func()) {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	change()
	c.notify()
}

// expire stops the claim if its caller has fallen silent. A request that is
// still open sets the timer again when it ends.
func (c *claim) expire() {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	if c.requests == 0 && c.outcome == nil && !time.Now().Before(c.expiry()) {
		c.stop(errSilent)
	}
}

// The methods below need the table's mutex.

// expiry returns when the claim is to be stopped, unless its caller asks again.
func (c *claim) expiry() time.Time {
	if c.promised.IsZero() {
		return c.lastHeard.Add(longestSilence(c.ttl))
	}
	return c.promised.Add(grace(c.ttl))
}

// stop has the claim leave the store. No validity is given afterwards.
func (c *claim) stop(reason error) {
	if c.stopReason != nil {
		return
	}
	c.stopReason = reason
	close(c.stopped)
	if c.lease == nil {
		c.cancel()
	}
	c.notify()
}

func (c *claim) notify() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

// sleep unlocks the table until the claim changes, ctx ends, or it is time to
// wake. A zero time never comes.
func (c *claim) sleep(ctx context.Context, wake time.Time) error {
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	changed := c.changed
	c.table.mu.Unlock()
	defer c.table.mu.Lock()
	var due <-chan time.Time
	if !wake.IsZero() {
		timer := time.NewTimer(time.Until(wake))
		defer timer.Stop()
		due = timer.C
	}
	select {
	case <-changed:
	case <-due:
	case <-ctx.Done():
	}
	return ctx.Err()
}
