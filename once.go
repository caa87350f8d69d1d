package baton

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/baton/baton/internal/core/jobs"
	"github.com/baton/baton/internal/core/seam"
)

// maxLead is how far ahead a tick may be. A mark in the future stops every
// tick before it, so a wrong date must not get as far as the store.
const maxLead = 24 * time.Hour

// Once runs fn under the mutex of name, unless the store's mark for the name is
// at or past tick or the job is paused, and reports whether fn ran. Every machine
// calls it with the scheduled time of a run, and one of them does the work. Ticks
// compare in milliseconds; one more than a day ahead is [ErrInvalid].
//
// By default the mark is set before fn, so a tick runs at most once, and the
// other callers return false and nil as soon as it is set. With
// [WithAtLeastOnce] it is set after fn succeeds, and the others wait in line to
// replace a runner that fails or dies.
//
// A caller that finds an earlier tick still running gets [ErrBusy], or waits if
// [WithWait] is given. That bounds the wait for another holder or a restart guard:
// a failing store gives [ErrUnavailable] after one TTL. Once also fails, without
// calling fn, if the store has lost data and the tick may have run, or if a mark
// more than a minute in the future stops it. Errors are otherwise those of [Lock.Do].
//
// Each run is recorded for [Client.Jobs], with fn's error. If the record cannot be
// written, that is logged and the run goes on. A run whose end is not recorded
// leaves its job in trouble; see [Job.Trouble].
func (c *Client) Once(ctx context.Context, name string, tick time.Time, fn Func, opts ...Option) (ran bool, err error) {
	l := c.newLock(inOnce, []string{name}, opts)
	l.err = cmp.Or(l.err, checkTicks(tick, l.nextTick))
	ctx, terms := jobs.TakeTerms(ctx)
	ending, err := l.runTick(ctx, l.newTick(tick, terms), fn)
	if terms.Done != nil {
		terms.Done(tick, ending != nil, err)
	}
	if ending == nil && errors.Is(err, jobs.ErrSkipped) {
		return false, nil
	}
	return ending != nil, err
}

func checkTicks(tick, next time.Time) error {
	switch {
	case tick.UnixMilli() < 1 || time.Until(tick) > maxLead:
		return seam.Invalidf("the tick is %s; it must be after 1970 and at most a day ahead", tick.Format(time.RFC3339))
	case !next.IsZero() && !next.After(tick):
		return seam.Invalidf("the next tick is %s; it must be after the tick, %s", next.Format(time.RFC3339), tick.Format(time.RFC3339))
	}
	return nil
}

// Forget drops all that the store keeps for the job of a name: its mark, its runs,
// its next tick and its pause. Any tick can then run again. It is for a job that is
// retired, or whose mark is in the future; see also [Client.Rerun].
func (c *Client) Forget(ctx context.Context, name string) error {
	_, err := administer(ctx, c, "forget", name, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, c.driver.Forget(ctx, name)
	})
	return err
}
