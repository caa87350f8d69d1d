// Package batch combines concurrent steps into one call to a server.
//
// A lone step is sent at once. Steps that arrive while a call is in flight
// leave together when it returns, so batches grow with load and no timer adds
// delay.
package batch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/baton/baton/internal/seam"
)

var errBacklog = errors.New("earlier calls to the store have not returned")

// Config describes a [Queue].
type Config struct {
	// Send makes one call for the steps, which are in order of arrival, and
	// calls Done on each. Its context ends with the last of their deadlines.
	Send func(ctx context.Context, steps []*seam.Step)

	// Size is the most steps that one call carries.
	Size int

	// MaxInFlight is the most calls that may be out together. Another starts when
	// steps are waiting and the latest has been out for Stall, so that one
	// stuck connection does not hold up renewals.
	MaxInFlight int
	Stall       time.Duration

	// SecondCallAt, if positive, is how many waiting steps start a second call at
	// once. The client then prepares one batch while the server takes another,
	// and steps no longer reach the server in order of arrival.
	SecondCallAt int
}

// Queue batches the steps for one server. It starts no goroutine until used.
type Queue struct {
	cfg    Config
	ctx    context.Context
	cancel context.CancelFunc
	work   chan struct{} // wakes the parked worker
	wg     sync.WaitGroup
	line   seam.Progress

	mu       sync.Mutex
	waiting  []*seam.Step
	workers  int
	parked   bool
	departed time.Time   // when the latest call started
	stall    *time.Timer // set while a check for a stall is pending
}

// New returns an empty queue.
func New(cfg Config) *Queue {
	ctx, cancel := context.WithCancel(context.Background())
	return &Queue{cfg: cfg, ctx: ctx, cancel: cancel, work: make(chan struct{}, 1)}
}

// Add queues a step. It does not block.
func (q *Queue) Add(step *seam.Step) {
	if step.Progress != nil {
		step.Progress.Store(&q.line)
	}
	q.mu.Lock()
	if q.ctx.Err() != nil {
		q.mu.Unlock()
		step.Done(seam.Result{}, seam.ErrDriverClosed)
		return
	}
	q.waiting = append(q.waiting, step)
	switch {
	case q.parked:
		q.parked = false
		q.departed = time.Now()
		q.work <- struct{}{}
	case q.workers == 0, q.workers == 1 && len(q.waiting) == q.cfg.SecondCallAt:
		q.startWorker()
	case q.stall == nil:
		q.stall = time.AfterFunc(q.cfg.Stall-time.Since(q.departed), q.checkStall)
	}
	q.mu.Unlock()
}

func (q *Queue) startWorker() {
	q.workers++
	q.departed = time.Now()
	q.wg.Go(q.run)
}

// checkStall starts another flight if the latest is stuck, and fails the steps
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
		if len(q.waiting) > 0 && q.workers < q.cfg.MaxInFlight {
			q.startWorker()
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

func (q *Queue) run() {
	for {
		steps, stay := q.take()
		switch {
		case len(steps) > 0:
			q.send(steps)
		case !stay:
			return
		default:
			select {
			case <-q.work:
			case <-q.ctx.Done():
				return
			}
		}
	}
}

// take returns the next batch. If there is none, one worker stays parked, as
// its grown stack makes the next call cheaper.
func (q *Queue) take() (steps []*seam.Step, stay bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := min(len(q.waiting), q.cfg.Size)
	if n == 0 {
		if q.parked || len(q.work) > 0 {
			q.workers--
			return nil, false
		}
		q.parked = true
		return nil, true
	}
	steps, q.waiting = q.waiting[:n:n], q.waiting[n:]
	if len(q.waiting) == 0 {
		q.waiting = nil
	}
	q.departed = time.Now()
	return steps, true
}

func (q *Queue) send(steps []*seam.Step) {
	last := slices.MaxFunc(steps, func(a, b *seam.Step) int { return a.Deadline.Compare(b.Deadline) })
	ctx, cancel := context.WithDeadline(q.ctx, last.Deadline)
	defer cancel()
	q.cfg.Send(ctx, steps)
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
