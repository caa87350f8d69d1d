package baton

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/baton/baton/internal/seam"
)

// maxLead is how far ahead a tick may be. A mark in the future stops every
// tick before it, so a wrong date must not get as far as the store.
const maxLead = 24 * time.Hour

// errTickPassed ends the wait of a caller whose tick another has marked.
var errTickPassed = errors.New("the tick has run")

// Once runs fn under the mutex of name, unless the store's mark for the name is
// at or past tick, and reports whether fn ran. Every machine calls it with the
// scheduled time of a run, and one of them does the work. Ticks compare in
// milliseconds; one more than a day ahead is [ErrInvalid].
//
// By default the mark is set before fn, so a tick runs at most once, and the
// other callers return false and nil as soon as it is set. With
// [WithAtLeastOnce] it is set after fn succeeds, and the others wait in line to
// replace a runner that fails or dies.
//
// A caller that finds an earlier tick still running gets [ErrBusy], or waits if
// [WithWait] is given. That bounds the wait for another holder only: a failing
// store gives [ErrUnavailable] after one TTL. Errors are otherwise those of
// [Lock.Do].
func (c *Client) Once(ctx context.Context, name string, tick time.Time, fn Func, opts ...Option) (ran bool, err error) {
	l := c.newLock(inOnce, []string{name}, opts)
	if l.err == nil && (tick.UnixMilli() < 1 || time.Until(tick) > maxLead) {
		l.err = seam.Invalidf("the tick is %s; it must be after 1970 and at most a day ahead", tick.Format(time.RFC3339))
	}
	a := l.newAcquisition(ctx, forever)
	a.tick, a.check = tick.UnixMilli(), a.checkTick
	lease, err := a.runFor(fn)
	if errors.Is(err, errTickPassed) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	passed := false
	err = lease.do(ctx, func(ctx context.Context, lease *Lease) (err error) {
		if passed, err = lease.beginTick(ctx); passed || err != nil {
			return err
		}
		ran = true
		if err := fn(ctx, lease); err != nil || !l.atLeastOnce {
			return err
		}
		return lease.completeTick(ctx)
	})
	if passed {
		return false, nil // nothing was done under the lease, so its fate is of no interest
	}
	return ran, err
}

// checkTick decides whether a caller of Once should go on waiting.
func (a *acquisition) checkTick(k *claim) (again time.Duration, err error) {
	l, c := a.lock, a.lock.client
	waited := time.Since(a.start)
	again = min(max(waited/4, 2*time.Millisecond), seam.FallbackPoll)
	ctx, cancel := c.whileOpen(a.ctx)
	defer cancel(nil)
	q, err := callOnce(ctx, c, stepTimeout(l.ttl), func(ctx context.Context) (seam.Queue, error) {
		return c.driver.Read(ctx, l.names[0])
	})
	switch {
	case seam.IsPermanent(err):
		return 0, err
	case err != nil:
		return again, nil // the claim's own steps decide when to give up on the store
	case q.Mark.Tick >= a.tick:
		return 0, errTickPassed
	}
	// A holder of an earlier tick that another claim has marked is only passing through.
	earlier := slices.ContainsFunc(q.Entries, func(e seam.Entry) bool {
		return e.Held && e.Tick < a.tick && (e.Tick == 0 || e.Tick > q.Mark.Tick || e.ID == q.Mark.By)
	})
	mine := slices.ContainsFunc(q.Entries, func(e seam.Entry) bool { return e.Held && e.ID == k.ID })
	switch bounded := earlier || (l.atLeastOnce && l.wait != forever && !mine); {
	case !bounded:
		return again, nil
	case waited < l.wait:
		return min(again, l.wait-waited), nil
	case earlier:
		return 0, busy("an earlier tick or another holder is still running")
	}
	return 0, busy("another caller is running the tick")
}

// beginTick reports whether the lease's tick has run already. For a tick that
// runs at most once, false means that this claim has marked it.
func (l *Lease) beginTick(ctx context.Context) (passed bool, err error) {
	c, k := l.lock.client, l.claims[0]
	if l.lock.atLeastOnce {
		var q seam.Queue
		q, err = call(ctx, c, k.TTL, math.MaxInt, func(ctx context.Context) (seam.Queue, error) {
			return c.driver.Read(ctx, k.Name)
		})
		passed = q.Mark.Tick >= k.Tick
	} else {
		passed, err = l.mark(ctx)
	}
	if ended := l.Err(); ended != nil && !passed {
		err = ended
	}
	if err != nil {
		return false, failure("start the tick of", l.lock.subject(), err)
	}
	return passed, nil
}

// completeTick marks a tick whose work is done, even if the caller has gone.
func (l *Lease) completeTick(ctx context.Context) error {
	if errors.Is(l.Err(), ErrLost) {
		return nil // the release reports it
	}
	if _, err := l.mark(context.WithoutCancel(ctx)); err != nil {
		return failure("mark the tick of", l.lock.subject(), fmt.Errorf("it ran, and may run again: %w", err))
	}
	return nil
}

// mark moves the mark to the lease's tick, or reports that it had passed it.
func (l *Lease) mark(ctx context.Context) (passed bool, err error) {
	c, k := l.lock.client, l.claims[0]
	result, err := call(ctx, c, k.TTL, math.MaxInt, func(ctx context.Context) (seam.MarkResult, error) {
		return c.driver.Mark(ctx, &k.Claim)
	})
	if err != nil || result == seam.Marked || result == seam.Passed {
		return result == seam.Passed, err
	}
	now := c.lock()
	defer c.unlock()
	if k.phase == holding {
		k.lose(now, errVanished)
		k.advance(now)
	}
	return false, cmp.Or(l.err, ErrLost)
}

// Forget drops the mark that [Client.Once] keeps for name, so that any tick can
// run again. It does nothing if there is none.
func (c *Client) Forget(ctx context.Context, name string) error {
	_, err := administer(ctx, c, "forget", name, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, c.driver.Forget(ctx, name)
	})
	return err
}
