package redisnode

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/internal/core/seam"
)

// jobsPerRead bounds the reply to one read, as a run log can have 16 KiB.
const jobsPerRead = 200

var errBadRuns = seam.Permanent(errors.New("the run log of this name is malformed, or of a newer format; forget the name"))

// Mark implements [seam.Driver].
func (n *Node) Mark(ctx context.Context, claim *seam.Claim) (seam.MarkResult, error) {
	return n.MarkAs(ctx, claim, claim.ID, func() bool { return true })
}

// MarkAs is Mark for a claim that is stored under another id than its own. For
// awaited, see [Node.runAfterForget].
func (n *Node) MarkAs(ctx context.Context, claim *seam.Claim, storedID string, awaited func() bool) (seam.MarkResult, error) {
	name, seen := claim.Name, n.marks.get(claim.Name)
	keys := []any{n.layout.prefix + name, n.layout.keyOf(n.layout.queueKind, name), n.layout.keyOf(markKind, name)}
	c, answer, err := n.runAfterForget(ctx, awaited, func(forgotten int64) *call {
		return n.jobCall(ctx, n.sharedSlot(name), keys, "mark", storedID, claim.Tick, seen.tick, seen.epoch, forgotten)
	})
	switch {
	case err != nil:
		return 0, err
	case answer < 0:
		return seam.NotHeld, nil
	}
	result, known := markResults[answer]
	if !known {
		return 0, n.fail(n.cfg.Client, errBadReply)
	}
	if result == seam.Marked || result == seam.Passed {
		n.marks.note(name, claim.Tick, c.status.epoch)
	}
	return result, nil
}

// markResults translates the answers of jobs.lua.
var markResults = map[int64]seam.MarkResult{1: seam.Marked, 2: seam.Passed, 3: seam.NotHeld, 4: seam.InDoubt}

// runAfterForget makes a write that could bring a forgotten job back.
//
// Just after a Forget, a Redlock node refuses such a write, and answers with the time of the
// Forget as a negative number; see jobs.lua. If awaited reports that the caller still waits,
// the write is sent again with that time, which the node accepts. Otherwise the write may be
// older than the Forget, so it is dropped and the negative answer is returned.
func (n *Node) runAfterForget(ctx context.Context, awaited func() bool, write func(forgotten int64) *call) (c *call, answer int64, err error) {
	for {
		c = write(-answer)
		if answer, err = n.run(ctx, confirmed, c); err != nil || answer >= 0 || !awaited() {
			return c, answer, err
		}
	}
}

// Forget implements [seam.Driver].
func (n *Node) Forget(ctx context.Context, name string) error {
	_, err := n.DropJob(ctx, name)
	return err
}

// DropJob is Forget, and reports whether there was anything to drop.
func (n *Node) DropJob(ctx context.Context, name string) (bool, error) {
	keys := []any{n.layout.keyOf(markKind, name), n.layout.keyOf(runsKind, name)}
	dropped, err := n.run(ctx, primaryOnly, n.jobCall(ctx, n.sharedSlot(name), keys, "forget"))
	if err == nil {
		n.marks.forget(name)
	}
	return dropped > 0, err
}

// WriteRuns implements [seam.Driver].
func (n *Node) WriteRuns(ctx context.Context, name string, log seam.RunLog) (bool, error) {
	written, err := n.run(ctx, confirmed, n.logCall(ctx, name, "runs", log.Version, log.Data))
	return err == nil && written == 1, err
}

// logCall returns the call of a function of jobs.lua that writes a name's run log.
func (n *Node) logCall(ctx context.Context, name string, args ...any) *call {
	c := n.jobCall(ctx, n.sharedSlot(name), []any{n.layout.keyOf(runsKind, name)}, args...)
	c.once = true // a repeat would find its own write, and report that it lost
	return c
}

// ReadJob implements [seam.Driver].
func (n *Node) ReadJob(ctx context.Context, name string) (seam.Job, error) {
	jobs, err := n.ReadJobs(ctx, []string{name})
	if err = cmp.Or(err, jobs[name].Err); err != nil {
		return seam.Job{}, err
	}
	return jobs[name], nil
}

// ReadJobs reads the jobs of names, in one round trip for each server.
func (n *Node) ReadJobs(ctx context.Context, names []string) (map[string]seam.Job, error) {
	return readJobs(ctx, n, names, func(job seam.Job, log any, _ int64) seam.Job {
		runs, err := parseRuns(log)
		job.Runs, job.Err = runs, cmp.Or(job.Err, err)
		return job
	})
}

// readJobs reads the jobs of names. It passes complete each job with only its mark,
// the run log as [valueOr] returns it, and the server's epoch.
func readJobs[T any](ctx context.Context, n *Node, names []string, complete func(job seam.Job, log any, epoch int64) T) (map[string]T, error) {
	return readEach(ctx, n, names, func(pipe redis.Pipeliner, name string) parser[T] {
		markKey, runsKey := n.layout.keyOf(markKind, name), n.layout.keyOf(runsKind, name)
		mark, runs := pipe.Get(ctx, markKey), pipe.Get(ctx, runsKey)
		copies := pipe.HMGet(ctx, n.recordKey(n.sharedSlot(name)), jobField+markKey, jobField+runsKey, "epoch")
		return func(int64) (T, bool) {
			job := seam.Job{Name: name}
			job.Mark, job.Err = parseMark(valueOr(mark, field(copies, 0)))
			epoch, _ := strconv.ParseInt(field(copies, 2), 10, 64)
			return complete(job, valueOr(runs, field(copies, 1)), epoch), true
		}
	})
}

// parseRuns reads a run log as [valueOr] returns it.
func parseRuns(reply any) (seam.RunLog, error) {
	value, isString := reply.(string)
	if isString && value == "" {
		return seam.RunLog{}, nil
	}
	rest, known := strings.CutPrefix(value, version+" ")
	number, data, complete := strings.Cut(rest, " ")
	logVersion, err := strconv.ParseUint(number, 10, 53)
	if !known || !complete || err != nil || logVersion == 0 || len(data) > seam.MaxRunLog {
		return seam.RunLog{}, errBadRuns
	}
	return seam.RunLog{Version: int64(logVersion), Data: []byte(data)}, nil
}

// ListJobs implements [seam.Driver].
func (n *Node) ListJobs(ctx context.Context, prefix string) iter.Seq2[seam.Job, error] {
	return Jobs(ctx, n.JobNames(ctx, prefix), n.ReadJobs)
}

// Jobs reads the names in pages, and yields each one's job once.
func Jobs(ctx context.Context, pages iter.Seq2[[]string, error],
	read func(context.Context, []string) (map[string]seam.Job, error),
) iter.Seq2[seam.Job, error] {
	return func(yield func(seam.Job, error) bool) {
		for names, err := range distinct(pages, jobsPerRead) {
			var jobs map[string]seam.Job
			if err == nil {
				jobs, err = read(ctx, names)
			}
			if err != nil {
				yield(seam.Job{}, err)
				return
			}
			for _, job := range jobs {
				forgotten := job.Err == nil && job.Mark == (seam.Mark{}) && job.Runs.Version == 0
				if !forgotten && !yield(job, nil) {
					return
				}
			}
		}
	}
}

// distinct leaves out the names that came before, and yields at most size at a time.
func distinct(pages iter.Seq2[[]string, error], size int) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		seen := map[string]bool{}
		for page, err := range pages {
			if err != nil {
				yield(nil, err)
				return
			}
			page = slices.DeleteFunc(page, func(name string) bool {
				repeated := seen[name]
				seen[name] = true
				return repeated
			})
			for names := range slices.Chunk(page, size) {
				if !yield(names, nil) {
					return
				}
			}
		}
	}
}
