package redlock

// How the nodes agree on a run log.
//
// The log is a register under Paxos, as in CASPaxos. A client takes a ballot, and a
// majority promises to accept no lower one and shows its copies. The client then has
// that majority accept the newest of those, or its own log if that has a higher
// version. A log that a majority has accepted in one ballot is settled: every later
// ballot meets it, so only a higher version can replace it.
//
// Paxos assumes that nodes remember, and Redis may not. So a node accepts only under
// a promise that it still has. And a node that cannot show that its copy is current
// makes no majority until all the nodes that work have been heard.

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/store/internal/redisnode"
)

const (
	// keptWriters is how many of its latest writes a log names.
	keptWriters = 16

	// longestBackoff bounds the pause after a ballot that has lost to another.
	longestBackoff = 250 * time.Millisecond
)

var (
	errOutvoted = errors.New("other clients keep writing the job's record")
	errUntraced = errors.New("the job's record has changed too often to tell whether this write took effect")
)

// proposal is a client's wish to replace a log. The zero value only settles the log.
type proposal struct {
	seam.RunLog
	id      string
	offered bool  // it has been sent to the nodes, so another client may settle it
	lead    int64 // of its ballots over this machine's clock, in µs
}

// WriteRuns tells from the writers that the settled log names whether its own is, or was, that log.
func (d *driver) WriteRuns(ctx context.Context, name string, log seam.RunLog) (bool, error) {
	log.Data = bytes.Clone(log.Data) // the slower nodes are written after this returns
	p := &proposal{RunLog: log, id: strconv.FormatUint(rand.Uint64(), 36)}
	settled, err := d.agree(ctx, name, p)
	written := slices.Contains(settled.Writers, p.id)
	if !written && p.offered && settled.Version-log.Version >= keptWriters {
		return false, errUntraced
	}
	return written, err
}

// agree runs ballots until a log is settled that has at least the proposal's version.
func (d *driver) agree(ctx context.Context, name string, p *proposal) (redisnode.LogCopy, error) {
	for backoff := time.Duration(0); ; {
		start := time.Now()
		log, err := d.ballot(ctx, name, p)
		if !errors.Is(err, errOutvoted) {
			return log, err
		}
		backoff = min(2*max(backoff, time.Since(start), time.Millisecond), longestBackoff)
		if !seam.Sleep(ctx, rand.N(backoff)) {
			return log, err
		}
	}
}

// ballot makes one attempt of [driver.agree]. It returns errOutvoted if another is worth making.
func (d *driver) ballot(ctx context.Context, name string, p *proposal) (none redisnode.LogCopy, _ error) {
	a, awaitPromise := d.askForPromises(ctx, name, time.Now().UnixMicro()+p.lead)
	var copies []redisnode.LogCopy
	for _, promise := range a.values {
		copies = append(copies, promise.LogCopy)
		p.lead = max(p.lead, promise.Promised+1-time.Now().UnixMicro())
	}
	base, settled := d.newest(copies)
	switch {
	case settled && base.Version >= p.Version:
		return base, nil
	case refused(a):
		return none, errOutvoted
	case a.ok < d.quorum:
		return none, d.noMajority(a.errs)
	case ctx.Err() != nil: // the wait for the other nodes was cut short
		return none, ctx.Err()
	}
	log := base
	if p.Version > base.Version {
		log.RunLog, p.offered = p.RunLog, true
		log.Writers = append([]string{p.id}, base.Writers[:min(len(base.Writers), keptWriters-1)]...)
	}
	accepts := func(a answers[bool]) int { return count(a.values, func(accepted bool) bool { return accepted }) }
	votes := askToWrite(ctx, d, d.quorum, func(ctx context.Context, i int, _ func() bool) (bool, error) {
		// A node whose promise came late takes part, unless its copy would have changed the choice.
		promise, err := awaitPromise(i)
		if err != nil || !promise.Given || compareCopies(promise.LogCopy, base) > 0 {
			return false, err
		}
		return d.nodes[i].Accept(ctx, name, promise, log)
	}, func(a answers[bool]) bool { return accepts(a) >= d.quorum || a.ok-accepts(a) > d.spare() })
	switch {
	case accepts(votes) >= d.quorum:
		return log, nil
	case accepts(votes) < votes.ok:
		return none, errOutvoted
	}
	return none, d.noMajority(votes.errs)
}

type promises = answers[redisnode.Promise]

// askForPromises returns at a refusal, or once a majority with current copies has
// answered. The function that it returns waits for one node's answer, however late.
func (d *driver) askForPromises(ctx context.Context, name string, ballot int64) (promises, func(node int) (redisnode.Promise, error)) {
	type reply struct {
		promise redisnode.Promise
		err     error
		done    chan struct{}
	}
	replies := make([]reply, len(d.nodes))
	for i := range replies {
		replies[i].done = make(chan struct{})
	}
	a := askToWrite(ctx, d, d.working(), func(ctx context.Context, i int, awaited func() bool) (redisnode.Promise, error) {
		r := &replies[i]
		defer close(r.done)
		r.promise, r.err = d.nodes[i].Promise(ctx, name, ballot, awaited)
		return r.promise, r.err
	}, func(a promises) bool {
		return refused(a) || count(a.values, func(p redisnode.Promise) bool { return p.Current }) >= d.quorum
	})
	return a, func(i int) (redisnode.Promise, error) {
		<-replies[i].done
		return replies[i].promise, replies[i].err
	}
}

func refused(a promises) bool {
	return count(a.values, func(p redisnode.Promise) bool { return p.Given }) < a.ok
}

// newest returns the log that the copies show to be settled, or else the newest of them.
// Logs from before any ballot can differ within a version, and the commonest then wins.
func (d *driver) newest(copies []redisnode.LogCopy) (newest redisnode.LogCopy, settled bool) {
	most := 0
	for _, one := range copies {
		same := func(other redisnode.LogCopy) bool {
			return compareCopies(one, other) == 0 && bytes.Equal(one.Data, other.Data)
		}
		if count(copies, func(other redisnode.LogCopy) bool { return other.Current && same(other) }) >= d.quorum {
			return one, true
		}
		if n := count(copies, same); cmp.Or(compareCopies(one, newest), cmp.Compare(n, most)) > 0 {
			newest, most = one, n
		}
	}
	return newest, false
}

// compareCopies puts the version before the ballot. So a log that was out of reach
// while the others had forgotten it still wins over an older one when it returns.
func compareCopies(a, b redisnode.LogCopy) int {
	return cmp.Or(cmp.Compare(a.Version, b.Version), cmp.Compare(a.Accepted, b.Accepted))
}
