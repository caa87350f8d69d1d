package conformance

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/core/jobs"
	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/testkit/faultdriver"
)

var jobChecks = []check{
	{"RunsAreRecordedUntilForgotten", runsAreRecorded},
	{"SkippedTickWritesNoRecord", skipWritesNothing},
	{"DeadRunnerIsReportedAndCannotOverwriteANewerRun", deadRunner},
	{"TickRunsThoughItsRecordCannotBeWritten", recordFails},
	{"PauseHoldsWhileRunsAreRecorded", pauseHolds},
	{"RerunIsTakenByOneScheduler", rerunIsTakenOnce},
}

// record returns the job of the name, after checking that its newest runs have
// these outcomes, and that its state is the first of them.
func (p *peer) record(outcomes ...baton.JobState) baton.Job {
	p.f.Helper()
	job, err := p.Job(p.f.ctx, name)
	p.f.ok(err)
	if job.State != outcomes[0] || !slices.EqualFunc(job.Runs, outcomes, func(r baton.Run, want baton.JobState) bool { return r.Outcome == want }) {
		p.f.Fatalf("the job is %+v; want runs with the outcomes %q", job, outcomes)
	}
	return job
}

// awaitRunning waits for the record of a run that has started.
func (p *peer) awaitRunning() {
	p.f.Helper()
	p.f.eventually("the run is on record", func() bool {
		job, err := p.Job(p.f.ctx, name)
		p.f.ok(err)
		return job.State == baton.JobRunning && job.Runs[0].Attempts == 1 // before that, only its claim shows it
	})
}

func runsAreRecorded(f *fixture) {
	a, b, operator := f.peer("a"), f.peer("b"), f.peer("operator")
	a.once(name, tick, true)
	first := operator.record(baton.JobSucceeded)
	if run := first.Runs[0]; run.Owner != "a" || !run.Tick.Equal(tick) || run.Ended.Before(run.Started) || !first.LastSuccess.Equal(run.Ended) {
		f.Fatalf("the job is %+v; want a's run of %v as its last success", first, tick)
	}

	next := time.Now().Add(time.Hour).Truncate(time.Millisecond)
	second := b.job(tick.Add(time.Second), baton.WithNextTick(next))
	f.await("the job starts", second.started)
	operator.awaitRunning()
	second.finish <- errors.New("exit status 3")
	f.await("the job ends", second.done)
	job := operator.record(baton.JobFailed, baton.JobSucceeded)
	if run := job.Runs[0]; run.Owner != "b" || run.Error != "exit status 3" || !job.LastSuccess.Equal(first.LastSuccess) || !job.NextTick.Equal(next) {
		f.Fatalf("the job is %+v; want b's failure, the earlier success and the next tick %v", job, next)
	}
	operator.listsJobs(baton.JobFailed)

	f.ok(operator.Forget(f.ctx, name))
	operator.listsJobs()
	f.clean()
	a.once(name, tick, true)
	operator.record(baton.JobSucceeded)
}

// listsJobs checks the states of all the jobs that Jobs yields.
func (p *peer) listsJobs(want ...baton.JobState) {
	p.f.Helper()
	var got []baton.JobState
	for job, err := range p.Jobs(p.f.ctx, "") {
		p.f.ok(err)
		got = append(got, job.State)
	}
	if !slices.Equal(got, want) {
		p.f.Fatalf("Jobs yields the states %q; want %q", got, want)
	}
}

func skipWritesNothing(f *fixture) {
	a, b := f.peer("a"), f.peer("b")
	a.once(name, tick, true)
	b.once(name, tick, false, baton.WithNextTick(time.Now().Add(time.Hour)))
	b.once(name, tick.Add(-time.Hour), false, baton.WithAtLeastOnce())
	f.ok(b.Close())
	if writes := b.faults.Count(faultdriver.OpWriteRuns); writes > 0 {
		f.Fatalf("a caller that skipped wrote the record %d times", writes)
	}
	a.record(baton.JobSucceeded)
}

func deadRunner(f *fixture) {
	a, b := f.peer("a"), f.peer("b")
	// The runner is not told of its eviction, as if it had been paused past its TTL.
	a.faults.Deafen()
	late := a.job(tick)
	f.await("the job starts", late.started)
	b.awaitRunning()
	f.ok(b.Evict(f.ctx, name, b.inspect(name).Claims[0].ID))
	b.record(baton.JobDied)
	b.once(name, tick.Add(time.Second), true)
	newer := b.record(baton.JobSucceeded, baton.JobDied).Runs[0]

	late.finish <- errors.New("too late")
	f.await("the late runner ends", late.done)
	job, err := b.Job(f.ctx, name)
	if f.ok(err); job.State != baton.JobSucceeded || len(job.Runs) != 2 || job.Runs[0] != newer {
		f.Fatalf("after a late writer the job is %+v; want %+v as the newest of two runs", job, newer)
	}
}

func recordFails(f *fixture) {
	a, b := f.peer("a"), f.peer("b")
	a.faults.Intercept(func(op seam.Op, _ *seam.Claim) faultdriver.Action {
		if op == faultdriver.OpWriteRuns {
			return faultdriver.DropRequest
		}
		return faultdriver.Pass
	})
	a.once(name, tick, true)
	b.once(name, tick, false)
	b.listsJobs(baton.JobUnknown)
}

func pauseHolds(f *fixture) {
	a, b, operator := f.peer("a"), f.peer("b"), f.peer("operator")
	running := a.job(tick)
	f.await("the job starts", running.started)
	operator.awaitRunning()
	running.finish <- nil // its end and the pause race for the log
	f.ok(operator.Pause(f.ctx, name, 0, "migration"))
	f.await("the job ends", running.done)
	b.once(name, tick.Add(time.Second), false)
	job, err := b.Job(f.ctx, name)
	if f.ok(err); job.Pause == nil || job.Pause.By != "operator" || job.Runs[0].Outcome != baton.JobSucceeded {
		f.Fatalf("the job is %+v; want it paused after a success", job)
	}
	f.ok(operator.Unpause(f.ctx, name))
	b.once(name, tick.Add(time.Second), true)
}

func rerunIsTakenOnce(f *fixture) {
	schedulers, operator := []*peer{f.peer("a"), f.peer("b"), f.peer("c")}, f.peer("operator")
	schedulers[0].once(name, tick, true)
	var rerunErr error
	asked := make(chan struct{})
	go func() {
		defer close(asked)
		_, rerunErr = operator.Rerun(f.ctx, name, nil)
	}()
	var requests []jobs.Request
	f.eventually("a scheduler sees the request", func() bool {
		var err error
		requests, err = jobs.Of(schedulers[0].Client).Reruns(f.ctx, name)
		f.ok(err)
		return len(requests) > 0
	})
	var runs atomic.Int64
	take := func(p *peer) error {
		_, err := p.Once(jobs.WithTerms(f.ctx, jobs.Terms{Rerun: requests[0].ID}), name, requests[0].Tick, func(context.Context, *baton.Lease) error {
			runs.Add(1)
			return nil
		})
		return err
	}
	var racing sync.WaitGroup
	for _, p := range schedulers {
		racing.Go(func() { _ = take(p) }) // any of them may find the name busy
	}
	racing.Wait()
	f.eventually("a latecomer gets the name", func() bool { return take(schedulers[0]) == nil })
	f.await("the rerun is reported", asked)
	if f.ok(rerunErr); runs.Load() != 1 {
		f.Fatalf("the request ran %d times", runs.Load())
	}
	operator.record(baton.JobSucceeded, baton.JobSucceeded)
	f.clean()
}
