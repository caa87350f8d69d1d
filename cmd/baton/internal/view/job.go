package view

import (
	"time"

	"github.com/baton/baton"
)

// Job is a [baton.Job].
type Job struct {
	Name        string         `json:"name"`
	State       baton.JobState `json:"state"`
	LastTick    time.Time      `json:"last_tick,omitzero"`
	LastSuccess time.Time      `json:"last_success,omitzero"`
	NextTick    time.Time      `json:"next_tick,omitzero"`
	Runs        []Run          `json:"runs"`
}

// Run is a [baton.Run].
type Run struct {
	Tick    time.Time      `json:"tick"`
	Owner   string         `json:"owner"`
	Started time.Time      `json:"started"`
	Ended   time.Time      `json:"ended,omitzero"`
	Outcome baton.JobState `json:"outcome"`
	Error   string         `json:"error,omitempty"`
}

// OfJob returns the view of a job, with times in UTC.
func OfJob(j baton.Job) Job {
	runs := make([]Run, len(j.Runs))
	for i, r := range j.Runs {
		runs[i] = Run{r.Tick.UTC(), r.Owner, r.Started.UTC(), r.Ended.UTC(), r.Outcome, r.Error}
	}
	return Job{j.Name, j.State, j.LastTick.UTC(), j.LastSuccess.UTC(), j.NextTick.UTC(), runs}
}

// NeedsAttention reports whether a job in this state fails 'baton jobs --check',
// and is flagged on the web page.
func NeedsAttention(state baton.JobState) bool {
	return state == baton.JobFailed || state == baton.JobDied || state == baton.JobOverdue
}
