package zkstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"

	"github.com/baton/baton/internal/seam"
)

// maxQueue keeps a listing within the 1 MiB that Java clients accept.
const maxQueue = 10_000

var (
	errUnproven = errors.New("the session has been quiet for too long to tell how long it will last")
	errVanished = errors.New("the claim's node is gone")
)

// action is what a task needs next.
type action uint8

const (
	answer     action = iota // nothing: its result is known
	recoverOwn               // look for the node of an unanswered create
	locate                   // list the queue to see whether the claim holds
	removeDir                // delete the parent, if it is empty

	// The rest are operations of a transaction.
	create
	check
	remove
)

// task is a step in progress. One goroutine at a time works on it.
type task struct {
	*seam.Step
	c       *claim
	next    action
	ops     []any
	result  seam.Result
	err     error
	proven  bool // a transaction of this task has set result.TTL
	placed  bool // the queue has been listed for it
	swept   bool // an empty parent has been removed for it
	refused bool // it answers Busy once its node is gone
	done    bool
}

func (t *task) finish(result seam.Result, err error) {
	t.done = true
	t.Done(result, err)
}

// each calls f for all the items, side by side so that their requests share
// round trips, and returns the first error.
func each[T any](items []T, f func(int, T) error) error {
	if len(items) == 1 {
		return f(0, items[0])
	}
	var group errgroup.Group
	group.SetLimit(64)
	for i, item := range items {
		group.Go(func() error { return f(i, item) })
	}
	return group.Wait()
}

// send carries out a batch of steps in rounds. Most take one, and share one
// transaction.
func (s *session) send(ctx context.Context, steps []*seam.Step) {
	tasks := make([]*task, len(steps))
	s.mu.Lock()
	for i, step := range steps {
		tasks[i] = &task{Step: step, c: step.Claim.Data.(*claim)}
	}
	s.mu.Unlock()
	for len(tasks) > 0 {
		s.round(ctx, tasks)
		tasks = slices.DeleteFunc(tasks, func(t *task) bool { return t.done })
	}
}

// round takes the earliest task of each claim one action further.
func (s *session) round(ctx context.Context, tasks []*task) {
	var known, pending []*task
	seen := make(map[*claim]bool)
	s.mu.Lock()
	for _, t := range tasks {
		if seen[t.c] {
			continue
		}
		seen[t.c] = true
		// A claim of an ended session is gone for certain once this one works.
		if t.next = s.plan(t); t.next == answer && (t.Op == seam.Leave || t.c.session == s && s.ctx.Err() == nil) {
			known = append(known, t)
		} else {
			pending = append(pending, t)
		}
	}
	s.mu.Unlock()
	for _, t := range known {
		s.conclude(t)
	}
	if len(pending) == 0 {
		return
	}
	err := s.await(ctx)
	if err == nil && ctx.Err() != nil {
		err = s.describe(errors.New("the step took too long"))
	}
	if err != nil {
		s.fail(pending, err)
		return
	}
	_ = each(group(pending), func(_ int, tasks []*task) error {
		s.fail(tasks, s.describe(s.act(tasks)))
		return nil
	})
}

// plan decides what a task needs next. The mutex is held.
func (s *session) plan(t *task) action {
	c := t.c
	switch {
	case t.Op == seam.Leave || t.refused:
		return s.planLeave(t)
	case joins(t.Step) && (c.ended() || c.leaving || c.session != s):
		t.err = describe(strings.Join(s.servers, ","), errVanished)
		return answer
	case !joins(t.Step) && (c.ended() || c.path == ""):
		t.result = seam.Result{State: seam.Gone}
		return answer
	case c.fault != nil:
		t.err = c.fault
		return answer
	case c.creating:
		return recoverOwn
	case c.path == "":
		return s.prepare(t, create)
	case !t.proven && (t.Op != seam.Poll || !s.connected): // watches keep the answer to a Poll current
		return s.prepare(t, check)
	case c.held:
		t.result.State, t.result.Token, c.answered = seam.Held, c.token, true
		return answer
	case joins(t.Step) && c.rank > maxQueue:
		t.refused, t.result.Reason = true, fmt.Sprintf("the queue is full: ZooKeeper takes %d claims of one name", maxQueue)
		return s.planLeave(t)
	case joins(t.Step) && !t.placed && s.mayHold(t):
		return locate
	case t.Op == seam.Try:
		t.refused = true
		return s.planLeave(t)
	}
	t.result.State, c.answered = seam.Waiting, true
	return answer
}

// mayHold reports whether a claim that is not known to be first could hold.
func (s *session) mayHold(t *task) bool {
	c, l := t.c, s.lines[t.c.dir]
	switch {
	case c.rank == 0:
		return true
	case !c.Shared:
		return false
	}
	// Behind a waiter it waits too, and their line will see to it.
	return t.Op == seam.Try || l == nil || len(l.waiters) == 0 || l.waiters[0].token >= c.token
}

func (s *session) planLeave(t *task) action {
	c := t.c
	switch {
	case s.ctx.Err() != nil:
	case c.stranded && c.path != "":
		return s.prepare(t, remove)
	case c.stranded:
		t.err = c.fault
		return answer
	case c.creating && !c.over:
		return recoverOwn
	case c.path != "" && !c.over:
		return s.prepare(t, remove)
	case c.madeDir || c.path != "" && sequenceOf(c.path) < 0 && !t.swept:
		// The server never reaps a parent that had no child, and one whose
		// counter has run out is better made anew.
		return removeDir
	}
	if t.refused {
		c.drop()
		c.answered = true
		t.result = seam.Result{State: seam.Busy, Reason: t.result.Reason}
	} else if t.result.State != seam.Left {
		t.result = c.farewell(t.Step)
	}
	return answer
}

// conclude answers a task. A claim joins its line only now, so that a Try is
// never granted after it was refused.
func (s *session) conclude(t *task) {
	if t.err != nil {
		t.finish(seam.Result{}, t.err)
		return
	}
	if c := t.c; t.result.State == seam.Waiting {
		s.locked(func() {
			if !c.over && !c.held && c.fault == nil {
				t.result.Poll = seam.PollAfter(s.enqueue(c), 0)
			}
		})
	}
	t.finish(t.result, nil)
}

// group splits tasks into calls. Those of one transaction share a zxid, so two
// claims of a name, which need different tokens, are created in different ones.
func group(tasks []*task) [][]*task {
	var transactions, others [][]*task
	creates := make(map[string]int)
	for _, t := range tasks {
		if t.next < create {
			others = append(others, []*task{t})
			continue
		}
		i := 0
		if t.next == create {
			i = creates[t.c.dir]
			creates[t.c.dir]++
		}
		if i == len(transactions) {
			transactions = append(transactions, nil)
		}
		transactions[i] = append(transactions[i], t)
	}
	return append(transactions, others...)
}

// act makes the call of one group.
func (s *session) act(tasks []*task) error {
	t := tasks[0]
	switch t.next {
	case answer:
		s.conclude(t)
		return nil
	case recoverOwn:
		return s.recoverNode(t.c)
	case locate:
		return s.locate(t)
	case removeDir:
		if err := s.conn.Delete(t.c.dir, -1); interrupted(err) {
			return err
		}
		t.swept = true
		s.locked(func() { t.c.madeDir = false })
		return nil
	default:
		return s.commit(tasks)
	}
}

// locate lists the queue to see whether a claim holds.
func (s *session) locate(t *task) error {
	c := t.c
	queue, err := s.list(c.dir)
	if err != nil {
		return err
	}
	t.placed = true
	i := slices.Index(queue, c.node())
	if i < 0 {
		s.departed(c.path)
		return nil
	}
	holds := len(blockers(queue[:i], c.Mode)) == 0
	s.locked(func() {
		c.rank, c.first = i+1, i == 0
		if l := s.lines[c.dir]; holds && l != nil {
			l.remove(c)
		}
		c.held = c.held || holds
	})
	return nil
}

// fail ends the unfinished tasks with err, unless that is nil.
func (s *session) fail(tasks []*task, err error) {
	if err == nil {
		return
	}
	if errors.Is(err, zk.ErrSessionExpired) {
		s.end(zk.ErrSessionExpired)
	}
	for _, t := range tasks {
		if t.done || t.Op == seam.Leave && s.ctx.Err() != nil {
			continue // the next round answers a Leave: its session is over
		}
		if t.Op == seam.Leave && seam.IsPermanent(err) {
			s.locked(func() { t.c.strand(err) })
		}
		t.finish(seam.Result{}, err)
	}
}
