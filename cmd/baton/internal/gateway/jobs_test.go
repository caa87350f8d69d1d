package gateway

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/testkit/faultdriver"
)

const aTick = `"name": "job", "tick": "1999-12-01T03:00:00Z"`

func (f *fixture) job() baton.Job {
	f.Helper()
	job, err := f.direct.Job(f.Context(), "job")
	f.check(err)
	return job
}

// begin takes the claim's tick, with each request at another gateway.
func (c *caller) begin(a, b *node) entryReply {
	c.f.Helper()
	c.ask(a, granted)
	return c.ask(b, held)
}

func TestRunGoesOnAcrossGatewaysAndIsRecorded(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, b *node) {
		c := f.caller("one", aTick)
		c.ask(a, granted)
		confirmation := c.entry()
		start := c.ask(b, held).sent
		f.check(f.direct.Pause(f.Context(), "job", 0, "")) // which stops no run in progress
		c.take(a.post(false, confirmation), held)
		f.caller("other", aTick).await(skipped, a)
		c.keep(40*time.Second, a, b)
		f.expectLastRun(baton.JobRunning, "")

		c.release(f.newNode(Config{}), released, `"error": "disk full"`)
		c.release(a, lost, `"error": "disk full"`)
		f.expectLastRun(baton.JobFailed, "disk full")
		if runs := f.job().Runs; len(runs) != 1 || !runs[0].Started.Equal(start) || !runs[0].Ended.Equal(time.Now()) {
			f.Errorf("the runs are %+v", runs)
		}
	})
}

func TestStartOfARunIsRecordedOnASlowStore(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, b *node) {
		c := f.caller("one", aTick+`, "ttl_ms": 30000`)
		c.ask(a, granted)
		// A run waits one second for its record. The first write fails only after that.
		b.faults.DelayReplies(1100 * time.Millisecond)
		var dropped atomic.Bool
		b.faults.Intercept(func(op seam.Op, _ *seam.Claim) faultdriver.Action {
			if op == faultdriver.OpWriteRuns && !dropped.Swap(true) {
				return faultdriver.DropRequest
			}
			return faultdriver.Pass
		})
		replies := b.post(false, c.entry())
		for replies[c.id].State == pending {
			replies = b.post(false, c.entry())
		}
		c.take(replies, held)
		time.Sleep(time.Minute) // the caller falls silent
		f.expectLastRun(baton.JobDied, "")
	})
}

func TestTickIsNotUsedUntilItsTicketComesBack(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, b *node) {
		f.caller("dead", aTick).ask(a, granted)
		alive := f.caller("alive", aTick)
		alive.await(granted, b)
		alive.ask(b, held)
		alive.release(b, released)
		f.expectLastRun(baton.JobSucceeded, "")

		late := f.caller("late", aTick)
		late.ask(a, granted)
		late.ask(b, skipped)
		late.release(b, released)
		f.expectClaims("job", 0)
	})
}

func TestLateRequestDoesNotEndARun(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, b *node) {
		c := f.caller("one", aTick)
		late := c.entry(`"wait_ms": 0`)
		c.begin(a, a)
		b.post(false, late)
		c.keep(time.Minute, a)
	})
}

func TestAnotherCallerReplacesAFailedRunThatMustHappenAtLeastOnce(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, b *node) {
		const terms = aTick + `, "at_least_once": true`
		first, second, third := f.caller("first", terms), f.caller("second", terms), f.caller("third", terms)
		first.begin(a, b)
		second.ask(b, waiting)
		first.release(a, released, `"error": "no"`)
		second.await(granted, b)
		time.Sleep(time.Second) // the pause after a failure
		second.ask(a, held)
		second.release(b, released)
		third.ask(a, granted)
		third.ask(b, skipped)
	})
}

func TestRunWhoseLeaseEndedIsNotRecordedAsASuccess(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, b *node) {
		c := f.caller("one", aTick+`, "at_least_once": true`)
		c.begin(a, b)
		c.release(a, released, `"lost": true`)
		f.expectLastRun(baton.JobDied, "")

		c = f.caller("two", c.terms+`, "max_hold_ms": 2000`)
		c.begin(a, b)
		time.Sleep(time.Until(c.validUntil()))
		c.release(a, released, `"lost": true`)
		f.expectLastRun(baton.JobFailed, errHeldTooLong.Error())
	})
}

func TestJobWithAScheduleBecomesOverdue(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, b *node) {
		// The caller's clock is a moment ahead of 09:00 in Tokyo, which is when the bubble starts.
		c := f.caller("one", `"name": "job", "schedule": "0 9 * * *", "tz": "Asia/Tokyo", "at": "1999-12-31T23:59:59.900Z"`)
		start := time.Now()
		if r := c.begin(a, b); !r.Tick.Equal(start) || !r.NextTick.Equal(start.Add(24*time.Hour)) {
			f.Errorf("the ticks are %v and %v", r.Tick, r.NextTick)
		}
		c.release(a, released)
		time.Sleep(25 * time.Hour)
		if job := f.job(); job.Trouble(time.Minute) == "" {
			f.Errorf("the job is in no trouble: %+v", job)
		}
	})
}

func TestSingleClaimTakesTheNextTickAndTheMaxHold(t *testing.T) {
	withGateway(t, Config{}, func(f *fixture) {
		r := f.expect(held, f.put("one", `{`+aTick+`, "next_tick": "1999-12-02T03:00:00Z", "max_hold_ms": 3000}`))
		if job := f.job(); r.ValidMillis != 3000 || !job.NextTick.Equal(r.NextTick) || r.NextTick.IsZero() {
			f.Errorf("got %s and the job %+v", r.body, job)
		}
	})
}

func (n *node) postJobs(jobs string) []jobAnswer {
	n.f.Helper()
	var body jobsAnswer
	n.f.check(json.Unmarshal([]byte(n.send(http.MethodPost, "/v1/jobs", `{"jobs": [`+jobs+`]}`).body), &body))
	return body.Jobs
}

func TestAnnouncedJobIsListedBeforeItsFirstRun(t *testing.T) {
	withTwoGatewaysOn(t, seam.Traits{}, func(f *fixture, a, _ *node) {
		answers := a.postJobs(`{"name": "job", "announce": true, "schedule": "@daily"}, {"name": "bad", "announce": true}`)
		if len(answers) != 1 || answers[0].Name != "bad" || answers[0].Kind != kindInvalid {
			f.Errorf("got %+v, want an error for the second job alone", answers)
		}
		if job := f.job(); job.State != baton.JobScheduled || !job.NextTick.Equal(time.Now().Add(24*time.Hour)) {
			f.Errorf("the job is %+v", job)
		}
	})
}

func TestRerunIsTakenByOneScheduler(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, b *node) {
		c := f.caller("one", aTick)
		tick := c.begin(a, b).Tick
		c.release(a, released, `"error": "no"`)
		outcome := inBackground(func() baton.JobState {
			run, _ := f.direct.Rerun(f.Context(), "job", nil)
			return run.Outcome
		})
		terms := fmt.Sprintf(`"name": "job", "rerun": %q`, a.postJobs(`{"name": "job"}`)[0].Rerun)
		first, second := f.caller("first", terms), f.caller("second", terms)
		if r := first.begin(b, a); !r.Tick.Equal(tick) {
			f.Errorf("the rerun has the tick %v, want %v", r.Tick, tick)
		}
		first.keep(20*time.Second, a, b)
		first.release(b, released)
		second.ask(a, granted)
		second.ask(b, skipped)
		if got := <-outcome; got != baton.JobSucceeded {
			f.Errorf("the operator is told %q", got)
		}
	})
}
