package baton

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/baton/baton/internal/core/engine"
	"github.com/baton/baton/internal/core/jobs"
	"github.com/baton/baton/internal/core/remote"
	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/core/storecall"
)

// cleanUpWait is how long a failed acquire waits for its claim to be removed.
const cleanUpWait = 100 * time.Millisecond

// acquisition is one call of an acquire. It runs on the caller's goroutine,
// which sleeps while the engine drives its claims.
type acquisition struct {
	engine.Acquisition
	lock  *Lock
	ctx   context.Context
	start time.Time
	news  signal
	lease *Lease // what it becomes; apart, so that a held lease does not keep the rest alive

	// onWait, if set, is called when the caller first has to wait. An error on the
	// channel that it returns ends the wait.
	onWait  func() <-chan error
	stopped <-chan error

	// onRefusal, if set, may replace an ErrBusy that the store gave without a wait.
	onRefusal func(error) error

	announced bool // an EventWaiting has been reported
	reason    string
}

// spareAcquisitions holds finished acquisitions for reuse. A crowd makes so many that
// collecting them as garbage would take much of the process's time.
var spareAcquisitions = sync.Pool{New: func() any { return new(acquisition) }}

func (l *Lock) newAcquisition(ctx context.Context, wait time.Duration) *acquisition {
	a := spareAcquisitions.Get().(*acquisition)
	a.lock, a.ctx, a.start = l, ctx, time.Now()
	if a.lease == nil {
		a.lease = new(Lease)
	}
	a.lease.lock, a.lease.values = l, ctx
	a.Request = engine.Request{
		Names: l.names, Mode: l.mode, Owner: l.owner, TTL: l.ttl,
		Try: wait == 0, Wait: wait, MaxHold: l.maxHold,
	}
	a.Deadline, _ = ctx.Deadline()
	if claim := remote.From(ctx); claim != nil {
		a.Movable, a.Resume, a.Tick = &claim.Movable, claim.Resume, claim.Tick
	}
	return a
}

// recycle takes the result of run for an acquisition that nothing else refers to.
func (a *acquisition) recycle(lease *Lease, err error) (*Lease, error) {
	var unused *Lease
	if err != nil {
		unused = a.lease
		*unused = Lease{}
	}
	*a = acquisition{lease: unused}
	spareAcquisitions.Put(a)
	return lease, err
}

// AcquisitionChanged implements [engine.Caller].
func (a *acquisition) AcquisitionChanged() { a.news.send() }

// runFor acquires a lease under which fn is to run.
func (a *acquisition) runFor(fn Func) (*Lease, error) {
	if fn == nil {
		return nil, a.failure(seam.Invalidf("the function is nil"))
	}
	a.KeepOnClose = true
	return a.run()
}

// run acquires a lease, and reports the outcome to the observers.
func (a *acquisition) run() (*Lease, error) {
	if a.lock.err != nil {
		return nil, a.failure(a.lock.err)
	}
	lease, err := a.reenter()
	if lease == nil && err == nil {
		lease, err = a.acquire()
	}
	if err == nil && a.Latch {
		lease, err = lease.unlessOverLimit(a.ctx)
	}
	switch {
	case errors.Is(err, jobs.ErrSkipped):
		a.observe(EventGaveUp, nil)
	case err != nil:
		err = a.failure(err)
		a.observe(EventGaveUp, err)
	case a.lock.client.report.observed():
		a.observeAcquired(lease)
	}
	return lease, err
}

func (a *acquisition) failure(err error) error {
	if a.Resume != nil {
		return failure("resume", err, a.Names...)
	}
	return failure("acquire", err, a.Names...)
}

// acquire waits until the engine has a lease or an error for the caller. A crowd
// contends for the client's mutex, so this takes it as seldom as it can.
func (a *acquisition) acquire() (*Lease, error) {
	c := a.lock.client
	if a.ctx.Err() != nil && !c.closed() {
		return nil, storecall.ContextError(a.ctx)
	}
	now := c.lock()
	c.engine.Start(now, &a.Acquisition, a)
	if a.ctx.Done() == nil {
		c.unlockAndSendInline(engine.Overdue(a.TTL))
		now = c.lock()
	}
	for stop := error(nil); ; now = c.lock() {
		// A lease that is ready is taken even by a caller that wants to stop. In a
		// crowd, every grant goes to the caller that is closest to its deadline.
		taken, err := a.Take(now, &a.lease.state, (*leaseEvents)(a.lease))
		switch {
		case taken:
			a.lease.since = now.Steady
			c.unlock()
			return a.lease, nil
		case err != nil || stop != nil:
			return nil, a.explain(stop, a.giveUp(now))
		}
		stop = a.wait()
	}
}

var errContextEnded = errors.New("the caller's context has ended")

// wait releases the client's mutex, and sleeps until the engine has news. It
// returns why the caller wants to stop, if it does.
func (a *acquisition) wait() (stop error) {
	news := a.news.channel()
	name, reason, waited := a.Waiting()
	a.lock.client.unlock()
	if waited && (!a.announced || reason != a.reason) {
		a.announce(name, reason)
	}
	select {
	case <-news:
		return nil
	case stop = <-a.stopped:
		return stop
	case <-a.ctx.Done():
		return errContextEnded
	}
}

// giveUp ends the acquisition, releases the client's mutex, and returns what was
// in the caller's way. If the store is answering, it gives the claims a moment to
// go, so that they are not in the way of the caller's next move.
func (a *acquisition) giveUp(now engine.Time) (obstacle error) {
	obstacle = a.Cancel(now)
	removals := a.PendingRemovals()
	a.lock.client.unlock()
	if len(removals) == 0 || errors.Is(obstacle, ErrUnavailable) {
		return obstacle
	}
	if a.Try {
		ctx, cancel := context.WithTimeout(a.ctx, engine.MaxReleaseWait-cleanUpWait)
		defer cancel()
		awaitAll(removals, ctx.Done())
	}
	awaitAll(removals, time.After(cleanUpWait))
	return obstacle
}

// explain returns the error of an acquire that has given up.
func (a *acquisition) explain(stop, obstacle error) error {
	switch {
	case errors.Is(stop, errContextEnded):
		return withContextError(a.ctx, obstacle)
	case stop != nil:
		return stop
	case a.onRefusal != nil && errors.Is(obstacle, ErrBusy):
		return a.onRefusal(obstacle)
	}
	return obstacle
}

// obstacle returns what keeps the caller waiting, or nil if that is not yet known.
// Set waitedBefore if the caller had to wait for the name before this acquire began.
func (a *acquisition) obstacle(waitedBefore bool) error {
	c := a.lock.client
	now := c.lock()
	defer c.unlock()
	if waitedBefore {
		return a.ObstacleAfterWait(now)
	}
	return a.Obstacle(now)
}

// announce reports that the caller has to wait, or has a new reason to.
func (a *acquisition) announce(name, reason string) {
	reported := false
	defer func() {
		if !reported { // an observer or the logger has panicked
			_ = a.giveUp(a.lock.client.lock())
		}
	}()
	report := &a.lock.client.report
	var guard error
	if reason != "" {
		if obstacle := a.obstacle(false); errors.Is(obstacle, engine.ErrGuarded) {
			guard = obstacle // the client logs a guard once for all its callers
		} else {
			report.log(a.ctx, slog.LevelInfo, "baton: waiting", "name", name, "reason", reason)
		}
	}
	if !a.announced {
		if outer, _ := a.ancestor(name); outer != nil && outer.Err() == nil {
			report.log(a.ctx, slog.LevelWarn, "baton: waiting for a name that its own context holds; WithReentry would share it", "name", name)
		}
		if a.onWait != nil {
			a.stopped = a.onWait()
		}
	}
	a.reason = reason
	if waiting := a.lock.client.engine.Tuning.Waiting; waiting != nil {
		waiting(a.ctx, reason)
	}
	a.observe(EventWaiting, guard)
	a.announced, reported = true, true
}

func (a *acquisition) observe(kind EventKind, err error) {
	if report := &a.lock.client.report; report.observed() {
		report.observe(a.ctx, Event{
			Kind: kind, Names: a.Names, Context: a.ctx,
			Elapsed: time.Since(a.start), Waited: a.announced, Reason: a.reason, Err: err,
		})
	}
}

// observeAcquired reports the lease. If an observer panics, the caller will never
// see the lease, so it is released.
func (a *acquisition) observeAcquired(lease *Lease) {
	c := a.lock.client
	c.lock()
	e := lease.event(EventAcquired, nil)
	c.unlock()
	e.Elapsed, e.Waited = lease.since.Sub(a.start), a.announced
	reported := false
	defer func() {
		if !reported {
			_, _ = lease.release(a.ctx, engine.MaxReleaseWait)
		}
	}()
	c.report.observe(a.ctx, e)
	reported = true
}
