package engine

import (
	"cmp"
	"errors"
	"sync/atomic"
	"time"

	"github.com/baton/baton/internal/core/seam"
)

// Step is a step for the store, with what the claim knew when it was sent. The
// engine's owner sets Done, and passes the outcome to [Engine.Finish].
type Step struct {
	seam.Step

	// Next is the step after this one in the list from [Engine.TakeSteps].
	Next *Step

	claim          *claim
	sent           Time
	wasGranted     bool // the claim had a token
	arrivalsAtSend int
	backlog        atomic.Pointer[seam.Progress]
}

// TakeSteps returns the first of the steps that are ready to be sent, or nil.
func (e *Engine) TakeSteps() *Step {
	first := e.outbox
	e.outbox, e.lastInOutbox = nil, nil
	return first
}

func (s *Step) joins() bool { return s.Op == seam.Join || s.Op == seam.Try }

// progress returns the record of the backlog that the step is in.
func (s *Step) progress() *seam.Progress { return cmp.Or(s.backlog.Load(), &s.claim.engine.progress) }

// silence returns how long the step has gone with no sign that its turn will come.
func (s *Step) silence(now Time) time.Duration {
	return s.progress().Silence(now.Steady, s.sent.Steady)
}

// callState is a claim's record of its calls to the store.
type callState struct {
	throttleState
	inFlight    *Step // the latest step, until it finishes or is overdue
	refused     bool  // the store answered a Join or a Try, and stored nothing
	joinsSent   int
	joinsDone   int
	arrivals    int // how many finished steps may have put the claim in the store
	firstJoinAt Time
	lastSentAt  time.Time // when a step that may have extended the claim was last sent
	health      health
}

// health describes the present run of calls without a usable answer. It is zero
// if the last call had one.
type health struct {
	unanswered int       // calls that hung, were too slow, or returned an error
	failed     int       // those among them that returned an error
	err        error     // the cause
	since      time.Time // when the first of them was sent
	retryAt    time.Time
	guard      *guard // set if the latest answer was that a guard lasts
}

func (h *health) noteUnanswered(sent time.Time, err error) {
	if h.unanswered == 0 {
		h.since = sent
	}
	h.unanswered++
	if h.err == nil || !errors.Is(err, ErrNoAnswer) { // an error says more than a hang does
		h.err = err
	}
}

// send puts a step in the outbox. It reports false if the step is throttled, in
// which case the claim is advanced again when its turn comes.
func (k *claim) send(now Time, op seam.Op) bool {
	e := k.engine
	if !k.passThrottle(e.throttleOf(op)) {
		return false
	}
	s := &Step{claim: k, sent: now, wasGranted: k.token > 0, arrivalsAtSend: k.arrivals}
	s.Op, s.Claim, s.Progress = op, &k.Claim, &s.backlog
	s.Deadline = now.Steady.Add(CallTimeout(k.grantedTTL))
	if s.Detach = op == seam.Renew && k.asksToDetach(now); s.Detach {
		k.detachesOut++
	}
	if s.MakesHandle() {
		s.Deadline = later(s.Deadline, now.Steady.Add(detachTimeout))
	}
	k.addTakeBack(s)
	switch {
	case op == seam.Leave:
		s.Again, k.leaveSent = k.leaveSent, true
	case s.joins():
		if s.Again = k.joinsSent > 0; !s.Again {
			k.firstJoinAt = now
		}
		k.joinsSent++
		fallthrough
	default:
		k.lastSentAt, k.pollAt = now.Steady, time.Time{}
	}
	k.inFlight = s
	if e.outbox == nil {
		e.outbox = s
	} else {
		e.lastInOutbox.Next = s
	}
	e.lastInOutbox = s
	return true
}

// clearInFlight stops waiting for the latest step, so that another can be sent.
func (k *claim) clearInFlight() {
	if k.inFlight != nil {
		k.engine.throttleOf(k.inFlight.Op).release()
		k.inFlight = nil
	}
}

// overdueAfter returns how long a step may go unanswered before it is sent again.
func (k *claim) overdueAfter() time.Duration {
	if k.try && k.phase == joining && k.engine.connected {
		return min(Overdue(k.grantedTTL), tryOutageLimit/MinAttempts)
	}
	return Overdue(k.grantedTTL)
}

// checkOverdue stops waiting for a step that hangs, so that it is sent again.
func (k *claim) checkOverdue(now Time) {
	if s := k.inFlight; s != nil && s.silence(now) >= k.overdueAfter() {
		k.clearInFlight()
		k.noteFailure(now, s, ErrNoAnswer)
	}
}

// noteFailure records a step that failed or hangs, and tells the claim's holders.
func (k *claim) noteFailure(now Time, s *Step, err error) {
	k.health.noteUnanswered(s.sent.Steady, err)
	if s.Op == seam.Poll {
		k.pollAt = now.Steady
	}
	if s.Detach {
		if k.detachFailure = k.health.err; seam.IsPermanent(err) || errors.Is(err, ErrNoAnswer) && s.MakesHandle() {
			return // the store has refused the detach, or may be waiting for its disk; the lease is in no danger yet
		}
	}
	if k.phase == holding {
		for _, l := range k.leases {
			l.holder.RenewalFailed(k.Name, err, k.health.unanswered)
		}
	}
}
