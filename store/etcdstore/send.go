package etcdstore

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/baton/baton/internal/seam"
)

// action is what a move asks of the server next.
type action uint8

const (
	undecided  action = iota
	put               // the key, unless it is there
	putIfEmpty        // the key, unless the queue has any
	check             // that the key is there
	remove            // the key
	withdraw          // a key that was put for a claim which is then refused
	finished
)

// maxPasses bounds the transactions of one step. Most take one.
const maxPasses = 8

var errEnded = errors.New("the claim ended before its join was repeated")

// move is a step on its way through one or more transactions.
type move struct {
	step   *seam.Step
	start  time.Time // no earlier than Submit
	passes int

	action action
	ticket *ticket
	beat   beat  // what the reported TTL rests on; zero if none is reported
	floor  int64 // a revision that the cluster had reached before the transaction
	first  int   // the index of its first operation there
	reads  bool  // it reads the whole queue

	result seam.Result
	err    error
}

func (m *move) finish(result seam.Result, err error) {
	m.action, m.result, m.err = finished, result, err
}

// finishEnded answers a step of a claim that has been refused or is gone.
func (m *move) finishEnded() {
	final := stateOf(m.step.Claim).final
	switch {
	case !m.joins():
		m.finish(seam.Result{State: seam.Gone}, nil)
	case final.State == seam.Busy:
		m.finish(final, nil)
	default:
		m.finish(seam.Result{}, errEnded)
	}
}

func (m *move) joins() bool { return m.step.Op == seam.Join || m.step.Op == seam.Try }

func (m *move) puts() bool { return m.action == put || m.action == putIfEmpty }

// send carries a batch of steps.
func (d *driver) send(ctx context.Context, steps []*seam.Step) {
	start := time.Now()
	moves := make([]*move, len(steps))
	for i, step := range steps {
		moves[i] = &move{step: step, start: start}
	}
	d.run(ctx, moves)
}

// run finishes the moves.
func (d *driver) run(ctx context.Context, moves []*move) {
	d.mu.Lock()
	for _, m := range moves {
		if err := d.prepare(ctx, m); err != nil {
			m.finish(seam.Result{}, err)
		}
	}
	moves, done := unfinished(moves)
	rounds := split(moves)
	d.unlock(done...)
	d.commitAll(ctx, rounds)
}

func unfinished(moves []*move) (rest, done []*move) {
	for _, m := range moves {
		if m.action == finished {
			done = append(done, m)
		} else {
			rest = append(rest, m)
		}
	}
	return rest, done
}

// prepare decides what the move does next, and sees that it has a ticket and a
// recent beat if it needs them. It releases mu while it calls the server.
func (d *driver) prepare(ctx context.Context, m *move) error {
	for ; m.passes < maxPasses; m.passes++ {
		var err error
		switch stale, ready := d.decide(m); {
		case ready:
			m.passes++
			return nil
		case stale != nil:
			d.unlock()
			err = d.keepAlive(ctx, stale)
		default:
			d.unlock()
			err = d.grant(ctx, m.step.Claim.TTL)
		}
		if d.mu.Lock(); err != nil {
			return err
		}
	}
	if m.action == withdraw {
		return nil
	}
	return d.errorf("the claim could not be placed in %d attempts", maxPasses)
}

// decide sets the move's action. If the move is not ready, it needs a
// keep-alive of the stale session, or a new session if that is nil.
func (d *driver) decide(m *move) (stale *session, ready bool) {
	c, op := m.step.Claim, m.step.Op
	st := stateOf(c)
	t := st.ticket
	switch {
	case m.action == withdraw:
		return nil, true
	case op == seam.Leave && t == nil:
		m.finish(seam.Result{State: seam.Left}, nil)
		return nil, true
	case op == seam.Leave:
		m.action, m.ticket = remove, t
		return nil, true
	case st.ended():
		m.finishEnded()
		return nil, true
	case !m.joins() && t == nil:
		m.finish(seam.Result{State: seam.Gone}, nil)
		return nil, true
	case !m.joins() || t != nil && t.revision != 0 && !t.dropped:
		m.action, m.ticket, m.beat = check, t, beat{}
		if op == seam.Poll || t.line.session.over() {
			return nil, true
		}
		return m.takeBeat(t.line.session, renewFresh)
	}
	return d.decideJoin(m, t)
}

// decideJoin is decide for a claim whose key has not been seen in the store.
func (d *driver) decideJoin(m *move, t *ticket) (stale *session, ready bool) {
	c := m.step.Claim
	if t == nil || t.dropped || t.line.session.over() {
		s := d.current[seconds(c.TTL)]
		if !s.open() {
			return nil, false
		}
		if _, fresh := m.takeBeat(s, joinFresh); !fresh {
			return s, false
		}
		// The new ticket comes first, so that it gets another key.
		old := t
		if t = s.issue(d.keys.queue(c.Name), c); old != nil {
			old.line.session.littered = true
			old.drop(false)
		}
	}
	m.ticket = t
	if m.action != put && m.step.Op == seam.Try {
		m.action = putIfEmpty
	} else {
		m.action = put
	}
	return m.takeBeat(t.line.session, joinFresh)
}

// takeBeat rests the move on the session's beat, if that is within the given
// fraction of the TTL. Otherwise it returns the session.
func (m *move) takeBeat(s *session, divisor time.Duration) (stale *session, ready bool) {
	age := s.beat.age(m.start)
	if age > s.ttl/divisor {
		return s, false
	}
	if m.beat = s.beat; age > s.ttl/joinAhead {
		signal(s.due)
	}
	return nil, true
}

// split divides moves among transactions. All keys that one transaction puts
// have the same revision, so it puts at most one in each queue. etcd also
// refuses one that puts and deletes the same key.
func split(moves []*move) [][]*move {
	var deletes, puts, checks []*move
	next := map[string]int{} // the first round still open to a queue or a key
	for _, m := range moves {
		switch {
		case m.puts():
			puts = append(puts, m)
		case m.action == check:
			checks = append(checks, m)
		default:
			deletes = append(deletes, m)
			next[m.ticket.key] = 1
		}
	}
	// Deletes go first and checks last, so that a read of a queue shows the
	// transaction's outcome: a mirror takes it for all of that revision.
	rounds := [][]*move{deletes}
	for _, m := range puts {
		round := max(next[m.ticket.line.queue], next[m.ticket.key])
		next[m.ticket.line.queue] = round + 1
		if round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[round] = append(rounds[round], m)
	}
	rounds[0] = append(rounds[0], checks...)
	return slices.DeleteFunc(rounds, func(round []*move) bool { return len(round) == 0 })
}

// commitAll sends the transactions together, so that they share a disk write.
func (d *driver) commitAll(ctx context.Context, rounds [][]*move) {
	if len(rounds) == 0 {
		return
	}
	var wg sync.WaitGroup
	for _, round := range rounds[1:] {
		wg.Go(func() { d.commit(ctx, round) })
	}
	d.commit(ctx, rounds[0])
	wg.Wait()
}

// commit sends one transaction, and then finishes its moves.
func (d *driver) commit(ctx context.Context, moves []*move) {
	var ops []clientv3.Op
	read := map[*line]bool{}
	d.mu.Lock()
	for _, m := range moves {
		m.first, m.floor = len(ops), m.ticket.line.session.revision
		ops = m.appendOps(ops, read)
	}
	d.mu.Unlock()

	reply, err := d.txn(ctx, ops...)
	if len(moves) > 1 && refused(err) {
		// The refusal may be meant for only one of them.
		d.commitAll(ctx, slices.Collect(slices.Chunk(moves, 1)))
		return
	}
	d.mu.Lock()
	for _, m := range moves {
		if err != nil {
			d.fail(m, err)
		} else {
			d.settle(m, reply)
		}
	}
	moves, done := unfinished(moves)
	if d.unlock(done...); len(moves) > 0 {
		d.run(ctx, moves)
	}
}

// refused reports whether etcd turned a transaction down for what it holds.
func refused(err error) bool {
	return errors.Is(err, rpctypes.ErrLeaseNotFound) || errors.Is(err, rpctypes.ErrPermissionDenied) ||
		errors.Is(err, rpctypes.ErrNoSpace) || errors.Is(err, rpctypes.ErrTooManyOps)
}
