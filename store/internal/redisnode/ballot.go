package redisnode

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/baton/baton/internal/core/seam"
)

// The nodes of a Redlock agree on a run log by ballots, which package redlock runs.
// This file and jobs.lua are one node's part in that.

// ballotFormat starts a run log that is stored with its ballots. A client that knows
// no ballots cannot read such a log, and so does not overwrite it.
const ballotFormat = "baton2"

// LogCopy is one node's copy of a run log.
type LogCopy struct {
	seam.RunLog
	Writers []string // the ids of the latest writes that led to the log, newest first

	Promised int64 // the highest ballot that the node has promised
	Accepted int64 // the ballot that brought the log; 0 if none did

	// Current is set if the node accepted the log in its present epoch, and so has
	// not forgotten a later one.
	Current bool
}

// JobCopy is what one node has of a job.
type JobCopy struct {
	Mark seam.Mark
	Log  LogCopy
	Err  error // set if either is malformed
}

// Promise is a node's answer to a ballot.
type Promise struct {
	LogCopy
	Given bool // false if the node has promised the same ballot or a higher one
	epoch int64
}

// ReadCopies is ReadJobs for a node of a Redlock.
func (n *Node) ReadCopies(ctx context.Context, names []string) (map[string]JobCopy, error) {
	return readJobs(ctx, n, names, func(job seam.Job, stored any, epoch int64) JobCopy {
		log, err := n.parseCopy(stored, epoch)
		return JobCopy{Mark: job.Mark, Log: log, Err: cmp.Or(job.Err, err)}
	})
}

// Promise asks the node to accept no lower ballot for the run log of a name. For awaited,
// see [Node.runAfterForget].
func (n *Node) Promise(ctx context.Context, name string, ballot int64, awaited func() bool) (Promise, error) {
	c, given, err := n.runAfterForget(ctx, awaited, func(forgotten int64) *call { return n.logCall(ctx, name, "promise", ballot, forgotten) })
	if err != nil || given < 0 {
		return Promise{}, err
	}
	answer, _ := c.answers()[0].([]any)
	if len(answer) != 2 {
		return Promise{}, n.fail(n.cfg.Client, errBadReply)
	}
	log, err := n.parseCopy(answer[1], c.status.epoch)
	return Promise{LogCopy: log, Given: given == 1, epoch: c.status.epoch}, err
}

// Accept stores a log under a promise that the node has given, and reports whether it
// did. The node refuses if it has forgotten that promise, or given a later one.
func (n *Node) Accept(ctx context.Context, name string, p Promise, log LogCopy) (bool, error) {
	c := n.logCall(ctx, name, "accept", p.Promised, p.epoch, strings.Join(log.Writers, ","), log.Version, log.Data)
	accepted, err := n.run(ctx, confirmed, c)
	return err == nil && accepted == 1, err
}

// parseCopy reads a run log of either format, as [valueOr] returns it.
func (n *Node) parseCopy(stored any, epoch int64) (LogCopy, error) {
	text, _ := stored.(string)
	f := strings.SplitN(text, " ", 7)
	if len(f) < 7 || f[0] != ballotFormat {
		log, err := parseRuns(stored)
		return LogCopy{RunLog: log}, err
	}
	var log LogCopy
	var acceptedIn int64
	for i, field := range map[int]*int64{1: &log.Promised, 2: &log.Accepted, 3: &acceptedIn, 5: &log.Version} {
		number, err := strconv.ParseUint(f[i], 10, 53)
		if err != nil || len(f[6]) > seam.MaxRunLog {
			return LogCopy{}, errBadRuns
		}
		*field = int64(number)
	}
	log.Writers, log.Data = strings.FieldsFunc(f[4], func(r rune) bool { return r == ',' }), []byte(f[6])
	log.Current = log.Accepted > 0 && (n.guard == 0 || acceptedIn == epoch)
	return log, nil
}
