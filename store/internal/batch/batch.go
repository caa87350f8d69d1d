// Package batch combines concurrent steps into one call to a server.
//
// A lone step is sent at once. Steps that arrive while a call is in flight
// leave together when it returns, so batches grow with load.
package batch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton/baton/internal/core/seam"
)

// maxOverlap is how many calls [Config.OverlapAt] keeps going together.
const maxOverlap = 3

var errBacklog = errors.New("earlier calls to the store have not returned")

// Config describes a [Queue].
type Config struct {
	// Send makes one call for the steps, which are in order of arrival unless the
	// leaves go first, and calls Done on each. Its context ends with the last of their deadlines.
	Send func(ctx context.Context, steps []*seam.Step)

	// Size is the most steps that one call carries.
	Size int

	// MaxInFlight is the most calls that may be out together. Another call starts
	// when steps are waiting and the latest call has been out for Stall, so that
	// one stuck connection does not hold up renewals.
	MaxInFlight int
	Stall       time.Duration

	// OverlapAt, if positive, is how many waiting steps are worth a call while
	// another is out. The client then prepares one batch while the server takes another,
	// and steps no longer reach the server in order of arrival.
	OverlapAt int

	// Gather waits a moment for the callers of a large batch before the next one leaves,
	// so that their further steps travel together. It suits a server on which a call
	// costs as much as many steps.
	Gather bool

	// LeavesFirst puts the leaves of a batch ahead of its other steps, so that the
	// server can take like steps together.
	LeavesFirst bool

	// LeavesApart goes further, and sends them in a call of their own. It suits a server
	// on which a call with only leaves is much cheaper than a mixed one.
	LeavesApart bool

	// Direct lets [Queue.Add] call Send itself, for a step with a BlockUntil that
	// finds the queue idle. Set it only if Send is sure to return by its context's
	// deadline, which is then no later than BlockUntil.
	Direct bool

	// ShareContexts gives calls whose deadlines are nearly the same one context,
	// which saves a timer for each. A context then outlives its call, and can end
	// up to a hundredth of the call's time early.
	ShareContexts bool
}

// Queue batches the steps for one server. It starts no goroutine until used.
type Queue struct {
	cfg      Config
	ctx      context.Context
	cancel   context.CancelFunc
	work     chan uint64 // wakes the parked worker, with the number of its call
	wg       sync.WaitGroup
	progress seam.Progress

	// calm is set if the latest call carried one step, and was quick.
	calm atomic.Bool

	// direct is the state of the call that Add makes itself. It belongs to the
	// goroutine that has set directOut.
	direct struct {
		steps    [1]*seam.Step
		contexts contextCache
	}

	mu        sync.Mutex
	waiting   []*seam.Step
	gathering gathering
	workers   int
	split     bool        // the latest batch left other steps behind, for the next call
	parked    bool        // one of the workers sleeps until it is given work
	directOut bool        // Add is making a call itself
	latest    uint64      // the number of the latest call
	latestOut bool        // the latest call has not returned
	departed  time.Time   // when the latest call started
	loneJoin  *seam.Claim // set if the latest call is a worker's, and carries only this claim's Join
	stall     *time.Timer // set while a check for a stall is pending
}

// New returns an empty queue.
func New(cfg Config) *Queue {
	ctx, cancel := context.WithCancel(context.Background())
	q := &Queue{cfg: cfg, ctx: ctx, cancel: cancel, work: make(chan uint64, 1)}
	q.progress.OneCallAtATime = cfg.MaxInFlight == 1 && cfg.OverlapAt == 0
	return q
}

// Add queues a step. It does not block, except as [Config.Direct] allows.
func (q *Queue) Add(step *seam.Step) {
	if step.Progress != nil {
		step.Progress.Store(&q.progress)
	}
	q.mu.Lock()
	switch {
	case q.ctx.Err() != nil:
		q.mu.Unlock()
		step.Done(seam.Result{}, seam.ErrDriverClosed)
	case q.cfg.Direct && !step.BlockUntil.IsZero() && (q.idle() || q.mayPass(step)):
		q.directOut = true
		call := q.depart()
		q.wg.Add(1)
		q.mu.Unlock()
		q.sendDirect(call, step)
	default:
		q.enqueue(step)
		q.mu.Unlock()
	}
}

// inFlight returns how many calls are out or about to leave.
func (q *Queue) inFlight() int {
	calls := q.workers
	if q.parked {
		calls--
	}
	if q.directOut {
		calls++
	}
	return calls
}

// idle reports whether a step would travel alone, and be answered soon. After a
// call with several steps, more of their callers are about to follow the first.
// A slow call, or one that must connect, might be cut short by BlockUntil.
func (q *Queue) idle() bool { return q.inFlight() == 0 && len(q.waiting) == 0 && q.calm.Load() }

// mayPass reports whether a step is a leave, and all that is ahead of it is the join of
// another claim. Such a leave is sent at once, because all the name's waiters wait for it.
func (q *Queue) mayPass(step *seam.Step) bool {
	return q.cfg.OverlapAt > 0 && step.Op == seam.Leave && q.loneJoin != nil && q.loneJoin != step.Claim &&
		q.latestOut && q.inFlight() == 1 && len(q.waiting) == 0 && q.calm.Load()
}

func (q *Queue) enqueue(step *seam.Step) {
	q.waiting = append(q.waiting, step)
	q.gathering.arrived(len(q.waiting))
	switch {
	case !q.latestOut, len(q.waiting) == q.cfg.OverlapAt && q.inFlight() < maxOverlap:
		q.startCall()
	case q.stall == nil:
		q.stall = time.AfterFunc(q.cfg.Stall-time.Since(q.departed), q.checkStall)
	}
}

// depart notes that a call is leaving, and returns its number.
func (q *Queue) depart() uint64 {
	q.latest++
	q.latestOut, q.departed, q.loneJoin = true, time.Now(), nil
	return q.latest
}

// returned notes that the call with a number is over.
func (q *Queue) returned(call uint64) { q.latestOut = q.latestOut && call != q.latest }

// startCall sets a worker to the waiting steps.
func (q *Queue) startCall() {
	call := q.depart()
	if q.parked {
		q.parked = false
		q.work <- call
		return
	}
	q.workers++
	q.wg.Go(func() { q.run(call) })
}

func (q *Queue) sendDirect(call uint64, step *seam.Step) {
	defer func() { // also if Done panics, under a caller that recovers
		q.direct.steps[0] = nil
		q.mu.Lock()
		q.directOut = false
		if q.returned(call); len(q.waiting) > 0 && !q.latestOut {
			q.startCall()
		}
		q.mu.Unlock()
		q.wg.Done()
	}()
	deadline := step.Deadline
	if step.BlockUntil.Before(deadline) {
		deadline = step.BlockUntil
	}
	q.direct.steps[0] = step
	q.send(&q.direct.contexts, deadline, q.direct.steps[:])
}

// checkStall starts another call if the latest is stuck, and fails the steps
// that have waited past their deadline, which bounds the backlog.
func (q *Queue) checkStall() {
	q.mu.Lock()
	now := time.Now()
	var late []*seam.Step
	if now.Sub(q.departed) >= q.cfg.Stall {
		q.waiting = slices.DeleteFunc(q.waiting, func(s *seam.Step) bool {
			if now.Before(s.Deadline) {
				return false
			}
			late = append(late, s)
			return true
		})
		if len(q.waiting) > 0 && q.inFlight() < q.cfg.MaxInFlight {
			q.startCall()
		}
	}
	if len(q.waiting) > 0 {
		q.stall.Reset(max(q.cfg.Stall, 10*time.Millisecond))
	} else {
		q.stall = nil
	}
	q.mu.Unlock()
	Fail(late, errBacklog)
}

func (q *Queue) run(call uint64) {
	var contexts contextCache
	defer contexts.release()
	for {
		steps, stay := q.take(&call)
		switch {
		case len(steps) > 0:
			last := slices.MaxFunc(steps, func(a, b *seam.Step) int { return a.Deadline.Compare(b.Deadline) })
			if took := q.send(&contexts, last.Deadline, steps); len(steps) > 1 {
				q.gather(took)
			}
		case !stay:
			return
		default:
			select {
			case call = <-q.work:
				if !q.calm.Load() {
					yield() // after a call with several steps, more are likely to follow this one
				}
			case <-q.ctx.Done():
				return
			}
		}
	}
}

// tooFew returns the number of steps below which a busy queue would rather wait for more.
func (q *Queue) tooFew() int { return q.cfg.OverlapAt / 2 }

// take ends a worker's call, and returns its next batch. If a later call is still out and
// only a few steps wait, they go when that call returns. If there is no batch, one worker
// stays parked, as its grown stack makes the next call cheaper.
func (q *Queue) take(call *uint64) (steps []*seam.Step, stay bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.returned(*call)
	n := min(len(q.waiting), q.cfg.Size)
	if n == 0 || q.latestOut && n < q.tooFew() {
		if q.parked || len(q.work) > 0 {
			q.workers--
			return nil, false
		}
		q.parked = true
		return nil, true
	}
	q.gathering.usual = max(q.gathering.usual, n)
	if q.cfg.LeavesFirst || q.cfg.LeavesApart {
		leaves := moveLeavesFirst(q.waiting[:n])
		// A backlog is not split, because the engine would think that the delayed steps hang.
		backlog := n < len(q.waiting) || time.Since(q.departed) >= q.cfg.Stall
		if q.split = q.cfg.LeavesApart && !q.split && !backlog && 0 < leaves && leaves < n; q.split {
			n = leaves
		}
	}
	steps, q.waiting = q.waiting[:n:n], q.waiting[n:]
	if len(q.waiting) == 0 {
		q.waiting = nil
	}
	if *call = q.depart(); n == 1 && steps[0].Op == seam.Join {
		q.loneJoin = steps[0].Claim
	}
	return steps, true
}

// moveLeavesFirst moves leaves to the front, and returns how many it moved. It skips a
// leave that follows another step of the same claim. The order is otherwise kept.
func moveLeavesFirst(steps []*seam.Step) (leaves int) {
	for i, s := range steps {
		if s.Op == seam.Leave && !slices.ContainsFunc(steps[leaves:i], func(earlier *seam.Step) bool { return earlier.Claim == s.Claim }) {
			copy(steps[leaves+1:], steps[leaves:i])
			steps[leaves] = s
			leaves++
		}
	}
	return leaves
}

func (q *Queue) send(contexts *contextCache, deadline time.Time, steps []*seam.Step) (took time.Duration) {
	if !q.cfg.ShareContexts {
		defer contexts.release()
	}
	start := time.Now()
	q.cfg.Send(contexts.get(q.ctx, start, deadline), steps)
	took = time.Since(start)
	q.calm.Store(len(steps) == 1 && took < q.cfg.Stall)
	return took
}

// Close fails the steps not yet sent, cancels the calls in flight, and waits
// for them until ctx ends.
func (q *Queue) Close(ctx context.Context) {
	q.mu.Lock()
	q.cancel()
	unsent := q.waiting
	q.waiting = nil
	if q.stall != nil {
		q.stall.Stop()
	}
	q.mu.Unlock()
	Fail(unsent, seam.ErrDriverClosed)
	seam.Wait(ctx, &q.wg)
}

// Fail ends each of the steps with err.
func Fail(steps []*seam.Step, err error) {
	for _, s := range steps {
		s.Done(seam.Result{}, err)
	}
}
