// Package gocronjob runs each tick of a gocron job on one machine.
//
// It does not use gocron's Locker, which is told the job's name but not its tick.
// A machine that fires after a short job has ended finds that lock free, and runs
// the job again.
package gocronjob

import (
	"context"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/baton/baton"
	"github.com/baton/baton/batoncron"
)

// Add adds a job to the scheduler, which every machine should do alike. The job
// works its tick out from the schedule, which also drives the scheduler. Its
// errors go to gocron's listeners, which opts can add.
func Add(scheduler gocron.Scheduler, locks *baton.Client, name string, schedule *batoncron.Schedule, work baton.Func, opts ...gocron.JobOption) (gocron.Job, error) {
	task := gocron.NewTask(func(ctx context.Context) error {
		tick := schedule.Latest(time.Now())
		_, err := locks.Once(ctx, name, tick, work, baton.WithNextTick(schedule.Next(tick)))
		return err
	})
	opts = append([]gocron.JobOption{gocron.WithName(name), gocron.WithCronImplementation(parsed{schedule})}, opts...)
	return scheduler.NewJob(gocron.CronJob("", false), task, opts...)
}

// parsed is a [gocron.Cron] that already has its schedule, and ignores the crontab.
type parsed struct{ *batoncron.Schedule }

func (parsed) IsValid(string, *time.Location, time.Time) error { return nil }
