package baton_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/core/jobs"
	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/testkit/faultdriver"
)

func fail(context.Context, *baton.Lease) error { return errors.New("disk full") }

// once checks whether a tick runs.
func (w *world) once(p *process, tick time.Time, want bool, opts ...baton.Option) {
	w.Helper()
	ran, err := p.Once(w.ctx, "job", tick, nothing, opts...)
	w.ok(err)
	equal(w, "whether it ran", ran, want)
}

func (w *world) trouble(p *process, want string) {
	w.Helper()
	equal(w, "the trouble", w.job(p).Trouble(time.Minute), want)
}

// processWith returns a process whose driver is wrapped.
func (w *world) processWith(wrap func(seam.Driver) seam.Driver) *process {
	store := w.store
	defer func() { w.store = store }()
	w.store = seam.NewStore(func(env seam.Env) (seam.Driver, error) {
		driver, err := seam.Open(store, env)
		return wrap(driver), err
	})
	return w.process()
}

func TestRerunHereSeesTheNewestTickAndMendsTheJob(t *testing.T) {
	for _, mode := range []baton.Option{{}, baton.WithAtLeastOnce()} {
		simulate(t, func(w *world) {
			a, tick := w.process(), time.Now()
			work := func(_ context.Context, _ *baton.Lease, got time.Time) error {
				equal(w, "whether it is the same tick", got.Equal(tick), true)
				w.busy(a.Mutex("job"))
				return nil
			}
			for _, fn := range []baton.TickFunc{work, nil} {
				_, err := a.Rerun(w.ctx, "job", fn)
				w.is(err, baton.ErrInvalid)
			}
			_, _ = a.Once(w.ctx, "job", tick, fail, mode, baton.WithNextTick(tick.Add(time.Hour)))
			before := w.job(a)
			time.Sleep(time.Minute)
			run, err := a.Rerun(w.ctx, "job", work, mode, baton.WithNextTick(tick.Add(2*time.Hour)))
			w.ok(err)
			after := w.job(a)
			equal(w, "the runs", fmt.Sprint(after.Runs), fmt.Sprint([]baton.Run{run, before.Runs[0]}))
			equal(w, "the mark and the next tick", fmt.Sprint(after.LastTick, after.NextTick), fmt.Sprint(before.LastTick, before.NextTick))
			w.trouble(a, "")
			w.once(a, tick, false, mode)
		})
	}
}

func TestRequestIsTakenOnceThoughTheReplyToThatIsLost(t *testing.T) {
	simulate(t, func(w *world) {
		a, b, tick := w.process(), w.process(), time.Now()
		w.once(a, tick, true)
		var asking sync.WaitGroup
		defer asking.Wait()
		asking.Go(func() {
			if _, err := w.process().Rerun(w.ctx, "job", nil); err != nil {
				w.Error(err)
			}
		})
		request, err := jobs.Of(a.Client).AwaitRerun(w.ctx, "job")
		w.ok(err)
		a.Intercept(func(op seam.Op, _ *seam.Claim) faultdriver.Action {
			if op == faultdriver.OpWriteRuns && a.Count(op) == 3 {
				return faultdriver.DropReply
			}
			return faultdriver.Pass
		})
		for i, p := range []*process{a, b, a} {
			ran, err := p.Once(jobs.WithTerms(w.ctx, jobs.Terms{Rerun: request.ID}), "job", request.Tick, nothing)
			w.ok(err)
			equal(w, "whether it ran", ran, i == 0)
		}
		equal(w, "the count of runs", len(w.job(a).Runs), 2)
	})
}

func TestRequestEndsWhenALaterTickStarts(t *testing.T) {
	simulate(t, func(w *world) {
		a, start := w.process(), time.Now()
		w.once(a, start, true)
		time.AfterFunc(time.Second, func() { _, _ = a.Once(w.ctx, "job", time.Now(), nothing) })
		_, err := w.process().Rerun(w.ctx, "job", nil)
		equal(w, "whether it says why", err != nil && strings.Contains(err.Error(), "a later tick"), true)
		w.between(start, time.Second, 2*time.Second)
	})
}

func TestPauseSkipsTicksWhileARunGoesOnAndEndsByItself(t *testing.T) {
	for _, mode := range []baton.Option{{}, baton.WithAtLeastOnce()} {
		simulate(t, func(w *world) {
			a, b, operator, start := w.process(), w.process(), w.process(baton.WithOwner("ana")), time.Now()
			w.run(a, start, 10*time.Minute, mode, baton.WithNextTick(start.Add(time.Minute)))
			w.ok(operator.Pause(w.ctx, "job", time.Hour, "migration"))
			time.Sleep(5 * time.Minute)
			w.once(b, time.Now(), false, mode, baton.WithWait(time.Hour))
			w.between(start, 5*time.Minute, 5*time.Minute)
			w.trouble(b, "")

			time.Sleep(10 * time.Minute)
			skipped := time.Now()
			w.once(b, skipped, false, mode, baton.WithNextTick(start.Add(2*time.Hour)))
			job := w.job(b)
			equal(w, "the job", fmt.Sprint(job.State, " ", job.Runs[0].Outcome, " ", job.Pause.By, " ", job.Pause.Reason, " ", job.Pause.Until.Sub(start)),
				"paused succeeded ana migration 1h0m0s")

			time.Sleep(time.Hour)
			equal(w, "the state", w.job(b).State, baton.JobSucceeded)
			w.once(b, skipped, false, mode)
			w.once(b, time.Now(), true, mode)
		})
	}
}

func TestPauseStopsATickThatIsAboutToBeTriedAgain(t *testing.T) {
	simulate(t, func(w *world) {
		a, operator, tick := w.process(), w.process(), time.Now()
		_, _ = a.Once(w.ctx, "job", tick, fail, baton.WithAtLeastOnce())
		time.AfterFunc(100*time.Millisecond, func() { _ = operator.Pause(w.ctx, "job", 0, "") })
		w.once(a, tick, false, baton.WithAtLeastOnce())
	})
}

// slowWrites is a driver whose writes of a run log are on their way for a moment.
type slowWrites struct{ seam.Driver }

func (d slowWrites) WriteRuns(ctx context.Context, name string, log seam.RunLog) (bool, error) {
	time.Sleep(100 * time.Millisecond)
	return d.Driver.WriteRuns(ctx, name, log)
}

func TestPauseAndARunsRecordDoNotOverwriteEachOther(t *testing.T) {
	for _, at := range []time.Duration{50 * time.Millisecond, 150 * time.Millisecond} {
		simulate(t, func(w *world) {
			a, operator := w.processWith(func(d seam.Driver) seam.Driver { return slowWrites{d} }), w.process()
			time.AfterFunc(at, func() { _ = operator.Pause(w.ctx, "job", 0, "") })
			w.once(a, time.Now(), true)
			job := w.job(operator)
			equal(w, "the job", fmt.Sprint(job.State, " ", job.Runs[0].Outcome), "paused succeeded")
		})
	}
}

func TestPauseOfANameThatNeverRanLeavesNoJobBehind(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.process()
		w.is(a.Pause(w.ctx, "job", -time.Second, ""), baton.ErrInvalid)
		w.is(a.Pause(w.ctx, "job", 0, "two\nlines"), baton.ErrInvalid)
		w.ok(a.Pause(w.ctx, "job", 0, ""))
		w.once(a, time.Now(), false)
		w.ok(a.Unpause(w.ctx, "job"))
		for job, err := range a.Jobs(w.ctx, "") {
			w.Errorf("got %+v, %v", job, err)
		}
	})
}

func TestJobIsInTroubleWhileItHangsOrItsLastFinishedRunFailed(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.process()
		_, _ = a.Once(w.ctx, "job", time.Now().Add(-time.Second), fail)
		w.run(a, time.Now(), time.Second)
		equal(w, "the state", w.job(a).State, baton.JobRunning)
		w.trouble(a, "its last run failed")
		time.Sleep(time.Minute)
		w.run(a, time.Now(), time.Hour, baton.WithNextTick(time.Now().Add(time.Second)))
		time.Sleep(time.Minute)
		w.trouble(a, "")
		time.Sleep(2 * time.Second)
		w.trouble(a, "it is still running past its next tick")
	})
}

func TestMarkInTheFutureFailsTheTicksThatItStops(t *testing.T) {
	for _, mode := range []baton.Option{{}, baton.WithAtLeastOnce()} {
		simulate(t, func(w *world) {
			a := w.process()
			w.once(a, time.Now().Add(20*time.Hour), true)
			_, err := a.Once(w.ctx, "job", time.Now(), nothing, mode)
			equal(w, "whether it says why", err != nil && strings.Contains(err.Error(), "in the future"), true)
			w.trouble(a, "its mark is in the future")
		})
	}
}

func TestTickRunByHandKeepsTheNextTick(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.process()
		w.once(a, time.Now(), true, baton.WithNextTick(time.Now().Add(time.Hour)))
		time.Sleep(time.Hour + time.Second)
		w.once(a, time.Now(), true)
		time.Sleep(time.Hour)
		w.trouble(a, "it is overdue")
	})
}

func TestRunThatOutlastsItsLongestHoldHasFailed(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.process()
		w.run(a, time.Now(), time.Hour, baton.WithMaxHold(time.Minute))
		time.Sleep(2 * time.Minute)
		run := w.job(a).Runs[0]
		equal(w, "the run", fmt.Sprint(run.Outcome, ": ", run.Error), "failed: it was held for longer than WithMaxHold allows")
	})
}

func TestEndOfARunIsRecordedAfterTheStoreHasRefusedItForAWhile(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.process()
		_, err := a.Once(w.ctx, "job", time.Now(), func(context.Context, *baton.Lease) error {
			a.Refuse()
			time.AfterFunc(12*time.Second, a.Heal)
			return nil
		})
		w.ok(err)
		equal(w, "the state", w.job(w.process()).State, baton.JobSucceeded)
	})
}

// doubting is a driver whose store has lost data, so that any tick may have run.
type doubting struct{ seam.Driver }

func (d doubting) Mark(ctx context.Context, claim *seam.Claim) (seam.MarkResult, error) {
	result, err := d.Driver.Mark(ctx, claim)
	if result == seam.Marked {
		result = seam.InDoubt
	}
	return result, err
}

func TestTickInDoubtFailsAloudUntilSomebodyRunsIt(t *testing.T) {
	for _, byRerun := range []bool{true, false} {
		simulate(t, func(w *world) {
			a, tick := w.processWith(func(d seam.Driver) seam.Driver { return doubting{d} }), time.Now()
			ran, err := a.Once(w.ctx, "job", tick, nothing)
			w.is(err, jobs.ErrInDoubt)
			equal(w, "whether it ran", ran, false)
			equal(w, "the outcome", w.job(a).Runs[0].Outcome, baton.JobUnknown)
			w.trouble(a, "its last tick may not have run")
			if byRerun {
				_, err = a.Rerun(w.ctx, "job", func(context.Context, *baton.Lease, time.Time) error { return nil })
				w.ok(err)
			}
			w.once(a, tick, !byRerun, baton.WithAtLeastOnce())
			w.once(a, tick, false, baton.WithAtLeastOnce())
			w.trouble(a, "")
		})
	}
}

func TestTickThatLeftNoRecordIsTrouble(t *testing.T) {
	for _, scheduled := range []bool{true, false} {
		simulate(t, func(w *world) {
			a := w.process()
			if scheduled {
				_, err := jobs.Of(a.Client).Announce(w.ctx, "job", jobs.Plan{Next: time.Now(), Schedule: "@daily"})
				w.ok(err)
			}
			a.Intercept(drop(faultdriver.OpWriteRuns))
			_, err := a.Once(w.ctx, "job", time.Now(), func(context.Context, *baton.Lease) error {
				equal(w, "the state", w.job(a).State, baton.JobRunning)
				return nil
			})
			w.ok(err)
			equal(w, "the state", w.job(a).State, baton.JobUnknown)
			w.trouble(a, "its last tick may not have run")
		})
	}
}
