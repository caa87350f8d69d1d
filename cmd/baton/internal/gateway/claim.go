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

// claim is one caller's acquire, and then its lease. A lease is released only
// when the claim's context ends, so [claim.stop] is the only way in which the
// gateway frees a name.
type claim struct {
	terms
	id      string
	table   *table
	created time.Time
	cancel  context.CancelFunc // ends the context of run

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

// run acquires the lease, and sees to it that the claim is finished once ctx has ended.
func (c *claim) run(ctx context.Context) {
	ctx = context.WithValue(ctx, claimKey{}, c)
	if !c.tick.IsZero() {
		c.table.finish(c, c.runTick(ctx))
		return
	}
	lease, err := c.lock().Acquire(ctx)
	if err != nil {
		c.table.finish(c, err)
		return
	}
	c.offer(lease)
	// A goroutine that waited here would double the memory of a held claim.
	context.AfterFunc(ctx, func() { c.table.finish(c, lease.Release(ctx)) })
}

func (c *claim) lock() *baton.Lock {
	switch c.mode {
	case modeSemaphore:
		return c.table.locks.Semaphore(c.name, c.limit, append(c.options(), baton.WithWeight(c.weight))...)
	case modeShared:
		return c.table.locks.Shared(c.name, c.options()...)
	}
	return c.table.locks.Mutex(c.name, c.options()...)
}

func (c *claim) options() []baton.Option {
	opts := []baton.Option{baton.WithTTL(c.ttl)}
	if c.owner != "" {
		opts = append(opts, baton.WithOwner(c.owner))
	}
	if c.try {
		opts = append(opts, baton.WithWait(0))
	}
	return opts
}

// offer lets the caller's requests see the lease, and wakes them again when it ends.
//
// A lease that is lost does not stop the claim. Its release would remove what
// the store has left of the claim, perhaps before the caller has heard.
func (c *claim) offer(lease *baton.Lease) {
	c.update(func() {
		c.lease = lease
		c.table.grants++
	})
	context.AfterFunc(lease.Context(), func() { c.update(func() {}) })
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
	c.cancel()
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
