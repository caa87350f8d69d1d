package gateway

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/baton/baton"
)

// tickClaim returns a claim for a tick on the given day, which is before the bubble's clock.
func tickClaim(day int, try bool) string {
	return fmt.Sprintf(`{"name": "job", "tick": "1999-12-%02dT03:00:00Z", "try": %t, "block_ms": 1000}`, day, try)
}

func (f *fixture) expectLastRun(outcome baton.JobState, errorText string) {
	f.Helper()
	job, err := f.direct.Job(f.Context(), "job")
	f.check(err)
	if len(job.Runs) == 0 || job.Runs[0].Outcome != outcome || job.Runs[0].Error != errorText {
		f.Errorf("the runs are %+v, want the newest %s with the error %q", job.Runs, outcome, errorText)
	}
}

func TestTickRunsOnceAndItsResultIsRecorded(t *testing.T) {
	withGateway(t, Config{}, func(f *fixture) {
		f.expect(held, f.put("first", tickClaim(1, false)))
		f.expect(held, f.put("first", tickClaim(1, false)))
		f.expect(skipped, f.put("second", tickClaim(1, false)))
		f.expect(busy, f.put("try", tickClaim(2, true)))
		f.expect(waiting, f.put("next", tickClaim(2, false)))
		f.expect(released, f.delete("first"))
		f.expectLastRun(baton.JobSucceeded, "")

		f.expect(held, f.renew("next", time.Second))
		f.expect(released, f.send(http.MethodDelete, pathOf("next")+"?error=disk+full", ""))
		f.expect(released, f.delete("next"))
		f.expectLastRun(baton.JobFailed, "disk full")
		f.expect(skipped, f.put("late", tickClaim(2, true)))
	})
}

func TestRunWhoseCallerFallsSilentShowsAsDied(t *testing.T) {
	withGateway(t, Config{}, func(f *fixture) {
		grant := f.expect(held, f.put("first", tickClaim(1, false)))
		f.hold("job")
		if time.Now().Before(grant.validUntil()) {
			f.Error("the name was freed before the validity had passed")
		}
		f.expect(lost, f.delete("first"))
		f.expectLastRun(baton.JobDied, "")
	})
}

func TestWaiterThatHasDiedDoesNotUseUpItsTick(t *testing.T) {
	withGateway(t, Config{}, func(f *fixture) {
		f.expect(held, f.put("earlier", tickClaim(1, false)))
		f.expect(waiting, f.put("dead", tickClaim(2, false)))
		f.expect(released, f.delete("earlier"))
		r := f.put("alive", tickClaim(2, false))
		for r.State == waiting {
			r = f.renew("alive", time.Second)
		}
		f.expect(held, r)
	})
}
