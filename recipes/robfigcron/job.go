// Package robfigcron runs each tick of a robfig/cron job on one machine.
package robfigcron

import (
	"context"
	"log/slog"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/baton/baton"
	"github.com/baton/baton/batoncron"
)

// Add adds a job to the scheduler, which every machine should do alike.
//
// The scheduler does not tell a job which tick it was started for, and the
// present time differs from machine to machine. So the job works its tick out
// from the schedule, which also drives the scheduler.
func Add(ctx context.Context, scheduler *cron.Cron, locks *baton.Client, name string, schedule *batoncron.Schedule, work baton.Func) cron.EntryID {
	return scheduler.Schedule(schedule, cron.FuncJob(func() {
		tick := schedule.Latest(time.Now())
		if _, err := locks.Once(ctx, name, tick, work, baton.WithNextTick(schedule.Next(tick))); err != nil {
			slog.ErrorContext(ctx, "job failed", "job", name, "tick", tick, "error", err)
		}
	}))
}
