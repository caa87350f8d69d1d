// Package batoncron runs a job on a schedule, on one machine for each tick.
//
// Every instance of a service calls [Run] with the same name and schedule. At
// each tick they all call [baton.Client.Once], and one of them does the work.
package batoncron

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/seam"
)

const (
	// clockPoll bounds each sleep, as a timer notices neither a suspend nor a
	// step of the clock.
	clockPoll = 10 * time.Second

	// lateLimit is how late a process may wake, and still run the tick.
	lateLimit = time.Minute
)

// Job is work that is done on a schedule.
type Job struct {
	// Name is the name of the lock, and of the mark of the last tick.
	Name string

	// Schedule comes from [Parse].
	Schedule *Schedule

	// Func does the work of a tick. Its context ends when Run's or the lease does.
	Func func(ctx context.Context, lease *baton.Lease, tick time.Time) error

	// Options are those of [baton.Client.Once], such as [baton.WithAtLeastOnce].
	Options []baton.Option

	// Logger gets the outcome of each tick. Nil means [slog.Default], so that
	// a failed run is not lost from sight.
	Logger *slog.Logger
}

// Run takes part in each tick of a job, from the next one on. A failed run or
// a store outage is logged, and costs that tick at most. Ticks that pass during
// a run, or while the process is paused, are skipped.
//
// Run returns the error of ctx once that has ended and Func has returned. It
// returns [baton.ErrInvalid] at once for a bad job, and [baton.ErrClosed] at the
// first tick after the client is closed.
func Run(ctx context.Context, locks *baton.Client, job Job) error {
	if err := job.check(ctx, locks); err != nil {
		return err
	}
	log := cmp.Or(job.Logger, slog.Default()).With("name", job.Name)
	due := job.Schedule.Next(time.Now())
	log.InfoContext(ctx, "scheduled", "next", due)
	for ctx.Err() == nil {
		now := time.Now()
		if now.Before(due) {
			due = job.Schedule.Next(now) // earlier, if the clock was set back
			sleep(ctx, min(due.Sub(now), clockPoll))
			continue
		}
		if tick := job.Schedule.Latest(now); now.Sub(tick) <= lateLimit {
			if tick.After(due) {
				log.WarnContext(ctx, "ticks missed", "from", due, "next", tick)
			}
			if err := job.runTick(ctx, locks, log.With("tick", tick), tick); err != nil {
				return err
			}
			due = job.Schedule.Next(tick)
		}
		if next := job.Schedule.Next(time.Now()); next.After(due) {
			log.WarnContext(ctx, "ticks missed", "from", due, "next", next)
			due = next
		}
	}
	return ctx.Err()
}

// check finds a bad name or option now, rather than at a tick that may be days off.
func (j Job) check(ctx context.Context, locks *baton.Client) error {
	if locks == nil || j.Func == nil || j.Schedule == nil || j.Schedule.zone == nil {
		return seam.Invalidf("Run needs a client, a Func, and a Schedule from Parse")
	}
	ended, cancel := context.WithCancel(ctx)
	cancel() // Once checks its arguments, and then stops short of the store
	_, err := locks.Once(ended, j.Name, time.Now(), func(context.Context, *baton.Lease) error { return nil }, j.Options...)
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// runTick logs the outcome of a tick, and returns an error only if no later
// tick can run.
func (j Job) runTick(ctx context.Context, locks *baton.Client, log *slog.Logger, tick time.Time) error {
	var took time.Duration
	ran, err := locks.Once(ctx, j.Name, tick, func(ctx context.Context, lease *baton.Lease) error {
		log.InfoContext(ctx, "tick started", "token", lease.Token())
		defer func(start time.Time) { took = time.Since(start).Round(time.Millisecond) }(time.Now())
		return j.Func(ctx, lease, tick)
	}, j.Options...)
	switch {
	case ran && err == nil:
		log.InfoContext(ctx, "tick done", "took", took)
	case ran:
		log.ErrorContext(ctx, "tick failed", "took", took, "error", err)
	case errors.Is(err, baton.ErrClosed):
		return err
	case ctx.Err() != nil:
	case errors.Is(err, baton.ErrBusy):
		log.WarnContext(ctx, "tick skipped", "error", err)
	case err != nil:
		log.ErrorContext(ctx, "tick skipped", "error", err)
	default:
		status, _ := locks.Inspect(ctx, j.Name) // the tick is settled, whatever this says
		if mark := status.LastTick; mark.After(tick) && mark.After(time.Now()) {
			log.WarnContext(ctx, "tick skipped, as the mark is in the future; 'baton forget' or Client.Forget drops it", "mark", mark)
		} else {
			log.InfoContext(ctx, "tick taken by another")
		}
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
