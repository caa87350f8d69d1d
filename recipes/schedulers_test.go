package recipes_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/google/uuid"
	"github.com/robfig/cron/v3"

	"github.com/baton/baton"
	"github.com/baton/baton/batoncron"
	"github.com/baton/baton/batontest"
	"github.com/baton/baton/recipes/gocronjob"
	"github.com/baton/baton/recipes/robfigcron"
)

// machine starts a scheduler with the job "report", which stops when the test
// ends. The scheduler starts each run after a delay, as a busy machine would.
type machine func(t *testing.T, locks *baton.Client, schedule *batoncron.Schedule, delay time.Duration, work baton.Func)

func robfigMachine(t *testing.T, locks *baton.Client, schedule *batoncron.Schedule, delay time.Duration, work baton.Func) {
	scheduler := cron.New(cron.WithChain(func(job cron.Job) cron.Job {
		return cron.FuncJob(func() { time.Sleep(delay); job.Run() })
	}))
	robfigcron.Add(t.Context(), scheduler, locks, "report", schedule, work)
	scheduler.Start()
	t.Cleanup(func() { <-scheduler.Stop().Done() })
}

func gocronMachine(t *testing.T, locks *baton.Client, schedule *batoncron.Schedule, delay time.Duration, work baton.Func) {
	scheduler, err := gocron.NewScheduler()
	must(t, err)
	late := gocron.WithEventListeners(gocron.BeforeJobRuns(func(uuid.UUID, string) { time.Sleep(delay) }))
	_, err = gocronjob.Add(scheduler, locks, "report", schedule, work, late)
	must(t, err)
	scheduler.Start()
	t.Cleanup(func() { must(t, scheduler.Shutdown()) })
}

func TestThreeMachinesRunEachTickOnce(t *testing.T) {
	for name, start := range map[string]machine{"robfig": robfigMachine, "gocron": gocronMachine} {
		for _, spec := range []string{"* * * * *", "@every 1m"} {
			t.Run(name+" "+spec, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { testFourTicks(t, start, spec) })
			})
		}
	}
}

func testFourTicks(t *testing.T, start machine, spec string) {
	schedule, err := batoncron.Parse(spec, "")
	must(t, err)
	store, midnight := batontest.New(t), time.Now()
	var mu sync.Mutex
	var runs []time.Duration
	for _, delay := range []time.Duration{0, time.Second, 20 * time.Second} {
		time.Sleep(7 * time.Second) // the machines do not start together
		start(t, store.Client(), schedule, delay, func(context.Context, *baton.Lease) error {
			mu.Lock()
			defer mu.Unlock()
			runs = append(runs, time.Since(midnight))
			return nil
		})
	}
	time.Sleep(4*time.Minute + 10*time.Second)

	mu.Lock()
	defer mu.Unlock()
	if want := []time.Duration{time.Minute, 2 * time.Minute, 3 * time.Minute, 4 * time.Minute}; !slices.Equal(runs, want) {
		t.Errorf("the job ran at %v, want %v", runs, want)
	}
	job, err := store.Client().Job(t.Context(), "report")
	must(t, err)
	if !job.LastTick.Equal(midnight.Add(4*time.Minute)) || !job.NextTick.Equal(midnight.Add(5*time.Minute)) {
		t.Errorf("the last tick is %v and the next %v", job.LastTick, job.NextTick)
	}
}
