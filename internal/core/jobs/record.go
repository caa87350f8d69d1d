package jobs

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/baton/baton/internal/core/engine"
	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/core/storecall"
	"github.com/baton/baton/internal/format/runlog"
)

const (
	// startRecordWait is how long a job's start waits for its record. The write
	// goes on in the background after that.
	startRecordWait = time.Second

	// The end of a run is recorded within one TTL or not at all, but no TTL makes
	// that time shorter or longer than these.
	shortestEndWait = 5 * time.Second
	longestEndWait  = 15 * time.Second

	// fewErrors is after how many errors a record that can be done without is given up.
	fewErrors = 2 * engine.MinAttempts
)

var errAborted = errors.New("the function panicked or ended its goroutine")

// recorder is the part of a [Turn] that keeps the record of its run.
type recorder struct {
	values  context.Context // has the caller's values, and never ends
	started time.Time
	ended   time.Time // zero unless the function was called
	err     error     // the function's
	notes   notes

	// stopStart lets the attempts to record the start go on for grace, and then ends them.
	// It is nil if there are none.
	stopStart func(grace time.Duration)
	startErr  error // why the start is not on record; valid after stopStart
}

// Ending is how a run ended.
type Ending struct {
	Run  runlog.Run
	Took time.Duration
	Err  error // the function's
}

// recordStart records that the tick is running. It waits for that only briefly.
func (t *Turn) recordStart(ctx context.Context) {
	if !t.started.IsZero() { // taking a request has recorded it
		return
	}
	t.started = time.Now()
	entry, done := t.entry(runlog.Running), make(chan struct{})
	writeCtx, cancel := context.WithCancelCause(t.values)
	t.stopStart = func(grace time.Duration) {
		if grace > 0 {
			select {
			case <-done:
			case <-time.After(grace):
				cancel(context.DeadlineExceeded) // with this cause, the failure is logged
			}
		}
		cancel(nil)
		<-done
	}
	go func() {
		defer close(done)
		if t.startErr = t.write(writeCtx, entry, fewErrors); t.startErr != nil && !errors.Is(context.Cause(writeCtx), context.Canceled) {
			t.recordFailed("baton: the run could not be recorded", t.startErr)
		}
	}()
	select {
	case <-done:
	case <-time.After(min(startRecordWait, t.TTL/10)):
	case <-ctx.Done():
	}
}

// recordDoubt records a tick that was not started, because it may have run.
func (t *Turn) recordDoubt() {
	t.started = time.Now()
	entry := t.entry(runlog.Unknown)
	entry.Attempts, entry.Error = 0, ErrInDoubt.Error()
	t.writeEnd(entry)
}

// call runs the job's function.
func (t *Turn) call(ctx context.Context, fn func(context.Context) error) error {
	t.err = errAborted
	defer func() { t.ended = time.Now() }()
	t.err = fn(context.WithValue(ctx, notesKey{}, &t.notes))
	return t.err
}

// End records how the run ended. It returns nil if the function was never called.
//
// A run that reached its longest hold has failed. A run that lost its lease in any
// other way writes nothing, and shows as having died.
func (t *Turn) End() *Ending {
	if t.stopStart != nil {
		var grace time.Duration
		if errors.Is(t.err, runlog.ErrDied) && t.Lease.Loss() == nil {
			grace = min(t.TTL/3, shortestEndWait) // no end is written, so the start is the run's only record
		}
		t.stopStart(grace)
	}
	if t.ended.IsZero() {
		return nil
	}
	entry, loss := t.entry(runlog.Succeeded), t.Lease.Loss()
	entry.Ended = t.ended.UnixMilli()
	switch {
	case errors.Is(t.err, runlog.ErrDied), loss != nil && !errors.Is(loss, engine.ErrMaxHold):
		entry.Outcome, entry.Ended = runlog.Died, 0
	case loss != nil && errors.Is(t.err, context.Canceled):
		entry.Outcome, entry.Error = runlog.Failed, loss.Error() // it says more than the context's error
	case loss != nil || t.err != nil:
		entry.Outcome, entry.Error = runlog.Failed, runlog.Line(cmp.Or(t.err, loss).Error())
	}
	if entry.Outcome == runlog.Failed {
		entry.Output = runlog.Tail(t.notes.output)
	}
	if entry.Outcome != runlog.Died && !seam.IsPermanent(t.startErr) {
		t.writeEnd(entry)
	}
	return &Ending{Run: entry, Took: t.ended.Sub(t.started), Err: t.err}
}

func (t *Turn) entry(outcome string) runlog.Run {
	run := runlog.Run{
		Claim: t.Claim.ID, Tick: t.Time.UnixMilli(), Owner: t.Claim.Owner,
		Started: t.started.UnixMilli(), Outcome: outcome, Attempts: max(1, t.notes.attempts),
	}
	if t.IsRerun() {
		run.Rerun = cmp.Or(t.Rerun, t.Claim.ID)
	}
	return run
}

func (t *Turn) writeEnd(entry runlog.Run) {
	ctx, cancel := context.WithTimeout(t.values, min(max(t.TTL, shortestEndWait), longestEndWait))
	defer cancel()
	maxErrors := math.MaxInt // a run whose start is on record would show as having died
	if t.startErr != nil {
		maxErrors = fewErrors
	}
	if err := t.write(ctx, entry, maxErrors); err != nil {
		t.recordFailed("baton: the end of the run could not be recorded", err)
	}
}

func (t *Turn) recordFailed(message string, err error) {
	t.Warn(message, err)
	if t.RecordFailed != nil {
		t.RecordFailed(err)
	}
}

// write puts the entry in the job's log. A damaged log is replaced.
func (t *Turn) write(ctx context.Context, entry runlog.Run, maxErrors int) error {
	_, err := storecall.Retry(ctx, t.Book.Calls, max(t.TTL, shortestEndWait), maxErrors, func(ctx context.Context) (Record, error) {
		return t.Book.updateOnce(ctx, t.Name, func(r *Record) (bool, error) { return true, t.add(r, entry) })
	})
	return err
}

// add puts the entry in a record that has just been read. Without the mutex it
// can only complete an entry that is there, since a later run may have begun.
func (t *Turn) add(r *Record, entry runlog.Run) error {
	if r.Find(entry.Claim) == nil {
		if err := t.Lease.Err(); errors.Is(err, engine.ErrLost) || errors.Is(err, engine.ErrReleased) {
			return seam.Permanent(err)
		}
		if !t.IsRerun() {
			advance(&r.Log, t.Next, t.Schedule)
		}
	}
	r.Record(entry)
	return nil
}
