package baton

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/baton/baton/internal/core/engine"
	"github.com/baton/baton/internal/core/jobs"
	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/format/runlog"
)

// defaultLateness is how long after its next tick a job becomes overdue.
const defaultLateness = time.Minute

// JobState is the state of a job or the outcome of a run. Later releases may add states.
type JobState string

// The first five are the outcomes of a run. A job has the outcome of its newest
// run as its state, unless one of the others applies.
const (
	// JobRunning says that the run's claim still holds the name.
	JobRunning JobState = runlog.Running
	// JobSucceeded says that the run's function returned nil.
	JobSucceeded JobState = runlog.Succeeded
	// JobFailed says that the run's function returned an error, panicked, or outlasted [WithMaxHold].
	JobFailed JobState = runlog.Failed
	// JobDied says that the run's claim went before the run reported its end.
	JobDied JobState = runlog.Died
	// JobUnknown says that the tick may or may not have run: the store has lost
	// data, or the tick has a mark and no record, or the record cannot be read.
	JobUnknown JobState = runlog.Unknown
	// JobScheduled says that a scheduler is waiting for the job's first tick.
	JobScheduled JobState = "scheduled"
	// JobOverdue says that nothing is running, and the job's next tick has passed.
	JobOverdue JobState = "overdue"
	// JobPaused says that the job's ticks are skipped; see [Client.Pause].
	JobPaused JobState = "paused"
)

// Job is what the store keeps for a name that [Client.Once] is used on.
type Job struct {
	Name string

	// State allows the next tick to be a minute late; see [Job.StateAfter].
	State JobState

	// Each of these is zero if there is none.
	LastTick    time.Time // the mark: no tick up to this one will run
	LastSuccess time.Time // when the latest successful run ended
	NextTick    time.Time // from [WithNextTick], or from a scheduler
	Pause       *Pause

	// Runs has the last 20 runs, newest first.
	Runs []Run

	resumed    time.Time // when a pause ended that covered NextTick
	unreadable bool
	restored   bool // the store lost Pause, and a runner put it back
}

// Run is one machine's work on a tick. Its times are by the runner's clock.
// Other clients wrote its Owner, Error and Output, so treat them as untrusted text.
type Run struct {
	Tick     time.Time
	Owner    string
	Started  time.Time
	Ended    time.Time // zero unless it has succeeded or failed
	Outcome  JobState
	Error    string // the first 256 bytes of the function's error
	Attempts int    // 1 and the number of retries; 0 if that is not on record
	Output   string // the last 2 KiB that a failed command wrote, with --keep-output
	Rerun    bool   // [Client.Rerun] caused it
}

// Pause says why a job is paused. Treat By and Reason as untrusted text.
type Pause struct {
	By, Reason string
	Since      time.Time
	Until      time.Time // zero if it lasts until [Client.Unpause]
}

// StateAfter returns the job's state if it counts as overdue once its next tick
// is more than late in the past.
func (j Job) StateAfter(late time.Duration) JobState {
	switch state := j.newestOutcome(); {
	case j.Pause != nil:
		return JobPaused
	case state != JobRunning && j.isLate(late):
		return JobOverdue
	default:
		return state
	}
}

// Trouble returns why the job needs attention, or "" if it does not. A job is in
// trouble while its last finished run did not succeed or is not on record, while its
// next tick is more than late in the past, while its mark is in the future, and while
// its record cannot be read. A paused job is not, unless a runner has restored its
// pause after the store lost it.
func (j Job) Trouble(late time.Duration) string {
	last := JobSucceeded
	if i := slices.IndexFunc(j.Runs, func(r Run) bool { return r.Outcome != JobRunning }); i >= 0 {
		last = j.Runs[i].Outcome
	}
	switch state := j.StateAfter(late); {
	case state == JobPaused && j.restored:
		return "its pause was restored after the store lost data; pause it again, or unpause it"
	case state == JobPaused:
		return ""
	case j.unreadable:
		return "its record cannot be read"
	case time.Until(j.LastTick) > jobs.MaxSkew:
		return "its mark is in the future"
	case state == JobOverdue:
		return "it is overdue"
	case j.isLate(late):
		return "it is still running past its next tick"
	case last == JobUnknown, state == JobUnknown:
		return "its last tick may not have run"
	case last != JobSucceeded:
		return "its last run " + string(last)
	}
	return ""
}

func (j Job) newestOutcome() JobState {
	switch {
	case len(j.Runs) > 0 && !j.Runs[0].Tick.Before(j.LastTick):
		return j.Runs[0].Outcome
	case j.unreadable || !j.LastTick.IsZero():
		return JobUnknown
	case !j.NextTick.IsZero():
		return JobScheduled
	}
	return ""
}

func (j Job) isLate(late time.Duration) bool {
	return !j.NextTick.IsZero() && time.Since(j.NextTick) > late && time.Since(j.resumed) > late
}

// Job returns the job of a name. Its State is empty if the store knows no such job.
func (c *Client) Job(ctx context.Context, name string) (Job, error) {
	start := time.Now()
	record, err := c.jobs.Read(ctx, name)
	if seam.IsPermanent(err) {
		return newJob(name, jobs.Record{Damage: err}), err
	}
	if err != nil {
		return Job{Name: name}, err
	}
	job, err := c.jobOf(ctx, name, record)
	if err != nil && errors.Is(err, ctx.Err()) && !errors.Is(err, ErrUnavailable) && time.Since(start) >= engine.FirstCallHungAfter {
		// The last read had no time to count as hanging, because earlier ones used it up.
		err = failure("read the job", withContextError(ctx, engine.StoreError(engine.ErrNoAnswer)), name)
	}
	return job, err
}

// Jobs yields each job whose name starts with prefix, in no set order. The prefix
// is literal, and may be empty. It reads in pages, so it is no snapshot.
//
// An error that comes with a named Job is about that job alone, such as a damaged
// record, and the listing goes on. After any other error it ends.
func (c *Client) Jobs(ctx context.Context, prefix string) iter.Seq2[Job, error] {
	return func(yield func(Job, error) bool) {
		err := listStore(ctx, c, prefix, c.driver.ListJobs, func(stored seam.Job) bool {
			job, err := c.jobOf(ctx, stored.Name, jobs.Decode(stored))
			if err == nil && job.State == "" { // all that it had was a pause
				return true
			}
			return yield(job, err) && job.Name != ""
		})
		if err != nil {
			yield(Job{}, failure("list the jobs under", err, prefix))
		}
	}
}

// jobOf returns the job of a record. If the store fails, the Job has no name.
func (c *Client) jobOf(ctx context.Context, name string, record jobs.Record) (Job, error) {
	record, err := c.jobs.Settle(ctx, name, record)
	switch {
	case err != nil:
		return Job{}, err
	case record.Damage != nil:
		err = failure("read the job", record.Damage, name)
	}
	return newJob(name, record), err
}

func newJob(name string, r jobs.Record) Job {
	j := Job{Name: name, LastTick: fromMillis(r.Mark.Tick), LastSuccess: fromMillis(r.LastSuccess), unreadable: r.Damage != nil}
	if r.NextTick > r.Mark.Tick || !r.Unrecorded() { // otherwise a runner took that tick and left no record
		j.NextTick = fromMillis(r.NextTick)
	}
	if p, now := r.Pause, time.Now().UnixMilli(); p.Active(now) {
		j.Pause = &Pause{By: p.By, Reason: p.Reason, Since: fromMillis(p.Since), Until: fromMillis(p.Until)}
		j.restored = p.Restored
	} else if p.Skips(r.NextTick, now) {
		j.resumed = fromMillis(p.Until)
	}
	for _, run := range r.Runs {
		j.Runs = append(j.Runs, runOf(run))
	}
	j.State = j.StateAfter(defaultLateness)
	return j
}

func runOf(r runlog.Run) Run {
	return Run{
		Tick: fromMillis(r.Tick), Owner: r.Owner, Started: fromMillis(r.Started), Ended: fromMillis(r.Ended),
		Outcome: JobState(r.Outcome), Error: r.Error, Attempts: r.Attempts, Output: r.Output, Rerun: r.Rerun != "",
	}
}
