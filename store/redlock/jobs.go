package redlock

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/store/internal/redisnode"
)

// Mark needs a majority that holds the claim. Any later claim's majority shares
// a node with it, and so cannot mark the same tick.
func (d *driver) Mark(ctx context.Context, of *seam.Claim) (seam.MarkResult, error) {
	var storedID string
	d.mu.Lock()
	if c, _ := of.Data.(*claim); c != nil && c.won {
		storedID = c.attempt.stored.ID
	}
	d.mu.Unlock()
	if storedID == "" {
		return seam.NotHeld, nil
	}
	a := askToWrite(ctx, d, len(d.nodes), func(ctx context.Context, i int, awaited func() bool) (seam.MarkResult, error) {
		return d.nodes[i].MarkAs(ctx, of, storedID, awaited)
	}, func(a answers[seam.MarkResult]) bool {
		// A node that is slow to answer can still end the doubt of others.
		result := d.markResult(a.values)
		return a.ok >= d.quorum && result != 0 && result != seam.InDoubt
	})
	if result := d.markResult(a.values); result != 0 {
		return result, nil
	}
	return 0, d.noMajority(a.errs)
}

// markResult returns 0 while the nodes have not decided. A node that is in doubt of
// the tick sets its mark, and does not count towards the majority that lets it run.
func (d *driver) markResult(results []seam.MarkResult) seam.MarkResult {
	votes := map[seam.MarkResult]int{}
	for _, result := range results {
		votes[result]++
	}
	switch {
	case votes[seam.Marked] >= d.quorum:
		return seam.Marked
	case votes[seam.Passed] > 0:
		return seam.Passed
	case votes[seam.Marked]+votes[seam.InDoubt] >= d.quorum:
		return seam.InDoubt
	case votes[seam.NotHeld] > d.spare():
		return seam.NotHeld
	}
	return 0
}

// askToWrite is [ask] for a call that writes a job. Close waits for such calls. Each
// gets the function awaited, which reports true until askToWrite has returned.
func askToWrite[T any](ctx context.Context, d *driver, enough int,
	call func(ctx context.Context, node int, awaited func() bool) (T, error), decided func(answers[T]) bool,
) answers[T] {
	var returned atomic.Bool
	defer returned.Store(true)
	return ask(ctx, d, enough, func(ctx context.Context, i int) (T, error) {
		d.nodes[i].changes.Add(1)
		defer d.nodes[i].changes.Add(-1)
		return call(ctx, i, func() bool { return !returned.Load() })
	}, decided)
}

// Forget needs every node, as a mark on any one of them counts. A reader can copy the
// log from a node that still has it to one that has dropped it, so Forget goes on
// until it finds nothing. The nodes then refuse the copies of earlier writes that arrive late.
func (d *driver) Forget(ctx context.Context, name string) error {
	for {
		a := ask(ctx, d, len(d.nodes), func(ctx context.Context, i int) (bool, error) { return d.nodes[i].DropJob(ctx, name) }, nil)
		for i, err := range a.errs {
			if err != nil {
				return fmt.Errorf("forgetting needs every Redlock node, and %s failed: %w", d.nodes[i].label, err)
			}
		}
		if !slices.Contains(a.values, true) {
			return nil
		}
	}
}

// ReadJob writes nothing if the nodes agree on the log. Otherwise it has them agree,
// since a caller must not build on a log that may yet lose to another.
func (d *driver) ReadJob(ctx context.Context, name string) (seam.Job, error) {
	a, err := d.readCopies(ctx, []string{name}, d.working())
	if err != nil {
		return seam.Job{}, err
	}
	job, settled := d.mergeJob(name, a)
	if job.Err != nil {
		return seam.Job{}, job.Err
	}
	if settled || job.Runs.Version == 0 {
		return job, nil
	}
	switch chosen, err := d.agree(ctx, name, &proposal{}); {
	case err == nil:
		job.Runs = chosen.RunLog
	case !errors.Is(err, seam.ErrDenied): // a user who may only read builds on nothing
		return seam.Job{}, err
	}
	return job, nil
}

// ListJobs never writes, so it can show a log whose write has not been decided.
func (d *driver) ListJobs(ctx context.Context, prefix string) iter.Seq2[seam.Job, error] {
	return redisnode.Jobs(ctx, func(yield func([]string, error) bool) {
		nodes, err := d.nodesToScan(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		for _, i := range nodes {
			for names, err := range d.nodes[i].JobNames(ctx, prefix) {
				if !yield(names, err) {
					return
				}
			}
		}
	}, d.readJobs)
}

func (d *driver) readJobs(ctx context.Context, names []string) (map[string]seam.Job, error) {
	a, err := d.readCopies(ctx, names, d.quorum)
	if err != nil {
		return nil, err
	}
	jobs := make(map[string]seam.Job, len(names))
	for _, name := range names {
		jobs[name], _ = d.mergeJob(name, a)
	}
	return jobs, nil
}

type jobAnswers = answers[map[string]redisnode.JobCopy]

// readCopies returns as soon as the log of every job is settled, and otherwise a
// moment after enough nodes have answered.
func (d *driver) readCopies(ctx context.Context, names []string, enough int) (jobAnswers, error) {
	a := ask(ctx, d, enough, func(ctx context.Context, i int) (map[string]redisnode.JobCopy, error) {
		return d.nodes[i].ReadCopies(ctx, names)
	}, func(a jobAnswers) bool {
		return !slices.ContainsFunc(names, func(name string) bool {
			_, settled := d.mergeJob(name, a)
			return !settled
		})
	})
	if a.ok < d.quorum {
		return a, d.noMajority(a.errs)
	}
	return a, nil
}

// mergeJob returns the highest mark, and the run log that [driver.newest] picks.
func (d *driver) mergeJob(name string, a jobAnswers) (job seam.Job, settled bool) {
	var logs []redisnode.LogCopy
	var damage error
	for _, jobs := range a.values {
		if one, answered := jobs[name]; one.Err != nil {
			damage = one.Err
		} else if answered {
			logs = append(logs, one.Log)
			if one.Mark.Tick > job.Mark.Tick {
				job.Mark = one.Mark
			}
		}
	}
	log, settled := d.newest(logs)
	job.Name, job.Runs = name, log.RunLog
	if len(logs) < d.quorum {
		job.Err = damage
	}
	return job, settled
}
