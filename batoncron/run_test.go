package batoncron_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/baton/baton"
	"github.com/baton/baton/batoncron"
	"github.com/baton/baton/internal/seam"
	"github.com/baton/baton/store/memstore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fleet is several machines with one store. A bubble's clock starts at
// midnight UTC on 1 January 2000.
type fleet struct {
	t     *testing.T
	store baton.Store
	down  atomic.Bool

	mu   sync.Mutex
	runs []string
	log  strings.Builder
}

// flaky is a driver whose steps fail while its fleet's store is down.
type flaky struct {
	seam.Driver
	down *atomic.Bool
}

func (d flaky) Submit(step *seam.Step) {
	if d.down.Load() {
		go step.Done(seam.Result{}, errors.New("connection refused"))
		return
	}
	d.Driver.Submit(step)
}

func inFleet(t *testing.T, test func(*testing.T, *fleet)) {
	synctest.Test(t, func(t *testing.T) {
		f, shared := &fleet{t: t}, memstore.New()
		f.store = seam.NewStore(func(env seam.Env) (seam.Driver, error) {
			driver, err := seam.Open(shared, env)
			return flaky{driver, &f.down}, err
		})
		test(t, f)
	})
}

func (f *fleet) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.Write(line)
}

func (f *fleet) client() *baton.Client {
	locks, err := baton.New(f.store)
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { _ = locks.Close() })
	return locks
}

// job records each run, and then does work, which is told the run's number.
func (f *fleet) job(spec, zone string, work func(n int) error, opts ...baton.Option) batoncron.Job {
	return batoncron.Job{
		Name: "job", Schedule: parse(f.t, spec, zone), Options: opts, Logger: slog.New(slog.NewTextHandler(f, nil)),
		Func: func(_ context.Context, _ *baton.Lease, tick time.Time) error {
			if time.Now().Before(tick) {
				f.t.Errorf("%v ran early", tick)
			}
			f.mu.Lock()
			f.runs = append(f.runs, tick.Format("15:04MST"))
			n := len(f.runs)
			f.mu.Unlock()
			return work(n)
		},
	}
}

// run has so many machines run a job for a while.
func (f *fleet) run(machines int, d time.Duration, job batoncron.Job) {
	ctx, cancel := context.WithTimeout(f.t.Context(), d)
	defer cancel()
	var wg sync.WaitGroup
	for range machines {
		locks := f.client()
		wg.Go(func() {
			if err := batoncron.Run(ctx, locks, job); !errors.Is(err, context.DeadlineExceeded) {
				f.t.Errorf("Run returned %v", err)
			}
		})
	}
	wg.Wait()
}

func (f *fleet) expect(runs string, logged ...string) {
	f.t.Helper()
	if got := strings.Join(f.runs, " "); got != runs {
		f.t.Errorf("ran %q, want %q", got, runs)
	}
	for _, want := range logged {
		if !strings.Contains(f.log.String(), want) {
			f.t.Errorf("the log lacks %q:\n%s", want, &f.log)
		}
	}
}

func succeed(int) error { return nil }

func failFirst(n int) error {
	if n == 1 {
		return errors.New("disk full")
	}
	return nil
}

func TestEachTickRunsOnOneMachine(t *testing.T) {
	inFleet(t, func(_ *testing.T, f *fleet) {
		f.run(5, 200*time.Second, f.job("* * * * *", "", succeed))
		f.expect("00:01UTC 00:02UTC 00:03UTC", "tick done", "tick taken by another")
	})
}

func TestClockChangesNeitherSkipNorDoubleARun(t *testing.T) {
	for _, c := range []struct {
		spec, from string
		hours      int
		runs       string
	}{
		{"30 2 * * *", "2026-03-07T00:00:00-05:00", 60, "02:30EST 03:00EDT 02:30EDT"},
		{"30 1 * * *", "2026-10-31T00:00:00-04:00", 60, "01:30EDT 01:30EDT 01:30EST"},
		{"@hourly", "2026-03-08T00:30:00-05:00", 3, "01:00EST 03:00EDT 04:00EDT"},
		{"@hourly", "2026-11-01T00:30:00-04:00", 3, "01:00EDT 01:00EST 02:00EST"},
	} {
		inFleet(t, func(t *testing.T, f *fleet) {
			time.Sleep(time.Until(at(t, c.from)))
			f.run(2, time.Duration(c.hours)*time.Hour, f.job(c.spec, "America/New_York", succeed))
			f.expect(c.runs)
		})
	}
}

func TestFailedRunCostsItsTickOnly(t *testing.T) {
	inFleet(t, func(_ *testing.T, f *fleet) {
		f.run(3, 150*time.Second, f.job("* * * * *", "", failFirst))
		f.expect("00:01UTC 00:02UTC", "tick failed", "disk full")
	})
}

func TestAtLeastOnceRepeatsAFailedRunElsewhere(t *testing.T) {
	inFleet(t, func(_ *testing.T, f *fleet) {
		f.run(3, 150*time.Second, f.job("* * * * *", "", failFirst, baton.WithAtLeastOnce()))
		f.expect("00:01UTC 00:01UTC 00:02UTC")
	})
}

func TestTicksDuringALongRunAreSkipped(t *testing.T) {
	inFleet(t, func(_ *testing.T, f *fleet) {
		f.run(2, 270*time.Second, f.job("* * * * *", "", func(n int) error {
			if n == 1 {
				time.Sleep(150 * time.Second)
			}
			return nil
		}))
		f.expect("00:01UTC 00:04UTC", "ticks missed", "still running")
	})
}

func TestScheduleOutlastsAnOutage(t *testing.T) {
	inFleet(t, func(_ *testing.T, f *fleet) {
		time.AfterFunc(90*time.Second, func() { f.down.Store(true) })
		time.AfterFunc(185*time.Second, func() { f.down.Store(false) }) // within a TTL of the third tick
		f.run(2, 270*time.Second, f.job("* * * * *", "", succeed))
		f.expect("00:01UTC 00:03UTC 00:04UTC", "store unavailable")
	})
}

func TestMarkInTheFutureIsReported(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		nothing := func(context.Context, *baton.Lease) error { return nil }
		if _, err := f.client().Once(t.Context(), "job", time.Now().Add(time.Hour), nothing); err != nil {
			t.Fatal(err)
		}
		f.run(1, 90*time.Second, f.job("* * * * *", "", succeed))
		f.expect("", "baton forget")
	})
}

func TestRunWaitsForTheRunInProgress(t *testing.T) {
	inFleet(t, func(_ *testing.T, f *fleet) {
		f.run(1, 70*time.Second, f.job("* * * * *", "", func(int) error {
			time.Sleep(30 * time.Second)
			return nil
		}, baton.WithAtLeastOnce()))
		f.expect("00:01UTC", "tick done", "took=30s")
	})
}

func TestRunEndsWhenItsClientIsClosed(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		locks := f.client()
		time.AfterFunc(time.Second, func() { _ = locks.Close() })
		if err := batoncron.Run(t.Context(), locks, f.job("@hourly", "", succeed)); !errors.Is(err, baton.ErrClosed) {
			t.Errorf("got %v", err)
		}
	})
}

func TestBadJobIsRefusedBeforeItsFirstTick(t *testing.T) {
	for name, spoil := range map[string]func(*batoncron.Job){
		"name":          func(j *batoncron.Job) { j.Name = "" },
		"option":        func(j *batoncron.Job) { j.Options = []baton.Option{baton.WithWeight(2)} },
		"no func":       func(j *batoncron.Job) { j.Func = nil },
		"no schedule":   func(j *batoncron.Job) { j.Schedule = nil },
		"zero schedule": func(j *batoncron.Job) { j.Schedule = new(batoncron.Schedule) },
	} {
		inFleet(t, func(t *testing.T, f *fleet) {
			job, start := f.job("@daily", "", succeed), time.Now()
			spoil(&job)
			if err := batoncron.Run(t.Context(), f.client(), job); !errors.Is(err, baton.ErrInvalid) || time.Since(start) > 0 {
				t.Errorf("%s: got %v after %v", name, err, time.Since(start))
			}
		})
	}
}
