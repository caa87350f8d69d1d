package batoncron

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"github.com/baton/baton"
)

const (
	// outagePause is the time between attempts to read a job from a store that is down.
	outagePause = time.Second

	// mostCounted bounds the count of missed ticks, which takes a step for each.
	mostCounted = 10_000
)

// handleMissed asks the store which ticks no machine has taken, logs them, and
// runs the latest if the job catches up. If the store does not answer, it
// leaves checkMissed set, so that it is called again until the next tick is due.
func (s *scheduler) handleMissed(ctx context.Context) error {
	untilDue, cancel := context.WithDeadline(ctx, s.due)
	defer cancel()
	latest := s.Schedule.Latest(s.due.Add(-time.Millisecond))
	record, err := s.locks.Job(untilDue, s.Name)
	switch {
	case errors.Is(err, baton.ErrClosed):
		return err
	case untilDue.Err() != nil:
		return nil
	case errors.Is(err, baton.ErrUnavailable):
		if !s.outageLogged {
			s.log.add(slog.LevelWarn, "cannot check for missed ticks; retrying", "error", err)
		}
		s.outageLogged = true
		sleep(untilDue, outagePause)
		return nil
	case err != nil:
		s.log.add(slog.LevelError, "cannot check for missed ticks", "error", err)
	}
	s.checkMissed, s.outageLogged = false, false
	if record.LastTick.IsZero() || !record.LastTick.Before(latest) {
		return nil
	}
	s.logMissed(record, latest)
	if !s.CatchUp {
		return nil
	}
	s.log.add(slog.LevelInfo, "catching up", "tick", latest)
	err = s.runTick(ctx, latest)
	if s.checkMissed { // the store could be read but not written, so pause before trying again
		sleep(untilDue, outagePause)
	}
	return err
}

// logMissed names the ticks up to latest that came after the job's last run.
func (s *scheduler) logMissed(record baton.Job, latest time.Time) {
	last := record.LastTick
	// With WithAtLeastOnce, a tick that is running or has failed is ahead of the mark.
	if len(record.Runs) > 0 && record.Runs[0].Tick.After(last) {
		last = record.Runs[0].Tick
	}
	first, n := s.Schedule.Next(last), 0
	for tick := first; !tick.After(latest) && n <= mostCounted; tick = s.Schedule.Next(tick) {
		n++
	}
	count := strconv.Itoa(n)
	if n > mostCounted {
		count = "over " + strconv.Itoa(mostCounted)
	}
	if n > 0 {
		s.log.add(slog.LevelWarn, "ticks missed since the last run", "count", count, "from", first, "to", latest)
	}
}
