package baton

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/baton/baton/internal/seam"
)

// traffic is a claim's record of its calls to the store.
type traffic struct {
	try       bool
	refused   bool  // the store answered Busy
	flight    *step // the latest step, until it is done or overdue
	joinsSent int
	joinsDone int
	lastSent  time.Time // of a step that may have extended the claim
	health    health
}

// health describes the present run of failed calls; zero if there is none.
type health struct {
	failures int       // calls that failed, hung or were too slow
	errors   int       // those among them that failed
	err      error     // the latest failure
	since    time.Time // when the first was sent
	retryAt  time.Time
}

func (h *health) fail(sent time.Time, err error) {
	if h.failures == 0 {
		h.since = sent
	}
	h.failures++
	h.err = err
}

// step is a step with what the claim knew when it was sent.
type step struct {
	seam.Step
	claim     *claim
	sent      time.Time
	granted   bool
	joinsDone int
	line      atomic.Pointer[seam.Progress]
	next      *step // in the outbox
}

func (s *step) joins() bool { return s.Op == seam.Join || s.Op == seam.Try }

// progress returns that of the line in which the step stands.
func (s *step) progress() *seam.Progress { return cmp.Or(s.line.Load(), &s.claim.client.progress) }

func (s *step) silence(now time.Time) time.Duration { return s.progress().Silence(now, s.sent) }

// outbox holds steps until the client's mutex is released, as a driver may
// answer from within Submit.
type outbox struct{ first, last *step }

func (o *outbox) push(s *step) {
	if o.first == nil {
		o.first = s
	} else {
		o.last.next = s
	}
	o.last = s
}

func (o *outbox) pop() *step {
	s := o.first
	if s != nil {
		o.first, s.next = s.next, nil
	}
	return s
}

func (k *claim) send(now time.Time, op seam.Op) {
	s := &step{claim: k, sent: now, granted: k.token > 0, joinsDone: k.joinsDone}
	s.Step = seam.Step{Op: op, Claim: &k.Claim, Deadline: now.Add(stepTimeout(k.ttl)), Done: s.done, Progress: &s.line}
	switch {
	case op == seam.Leave:
		s.Again, k.leaveSent = k.leaveSent, true
	case s.joins():
		s.Again = k.joinsSent > 0
		k.joinsSent++
		fallthrough
	default:
		k.lastSent, k.pollAt = now, time.Time{}
	}
	k.flight = s
	k.client.outbox.push(s)
}

// done takes the outcome of a step. One that was overdue still counts.
func (s *step) done(res seam.Result, err error) {
	k := s.claim
	now := k.client.lock()
	defer k.client.unlock()
	if err == nil {
		s.progress().Note(now, s.sent)
		err = s.check(res)
	}
	if k.phase == finished {
		return
	}
	latest := k.flight == s
	if latest {
		k.flight = nil
	}
	if s.joins() {
		k.joinsDone++
		k.left = false
	}
	k.checkValid(now) // first, so that a late answer revives nothing
	switch {
	case k.phase == leaving && s.Op != seam.Leave:
	case err != nil && k.phase < holding && seam.IsPermanent(err):
		k.abandon(now, err)
	case err != nil && s.Op == seam.Leave && k.valid.IsZero() && seam.IsPermanent(err):
		k.finish() // the store refuses this client, and never took the claim
	case err != nil && latest:
		k.failed(now, s, err)
		k.health.errors++
		k.health.retryAt = now.Add(backoff(k.health.errors, k.ttl))
	case err != nil:
		if k.health.err != nil {
			k.health.err = err // says more than that it hung
		}
	case s.Op == seam.Leave:
		k.removed(now, s, res)
	default:
		k.answer(now, s, res)
	}
	k.advance(now)
}

// check refuses an answer that the seam does not allow, so that a faulty
// driver fails rather than grants.
func (s *step) check(res seam.Result) error {
	var ok bool
	switch res.State {
	case seam.Held:
		ok = s.Op != seam.Leave && res.Token > 0 && (res.TTL > 0 || !s.claim.valid.IsZero())
	case seam.Waiting:
		ok = s.Op != seam.Leave && s.Op != seam.Try
	case seam.Busy:
		ok = s.joins()
	case seam.Gone:
		ok = !s.joins()
	case seam.Left:
		ok = s.Op == seam.Leave
	}
	if s.Op == seam.Renew && res.State != seam.Gone && res.TTL <= 0 && !s.claim.valid.IsZero() {
		ok = false // the renewal is still due, and would be sent again without a pause
	}
	if !ok {
		return fmt.Errorf("it answered step %d with %+v", s.Op, res)
	}
	return nil
}

// checkOverdue stops waiting for a step that hangs, so that it is sent again.
func (k *claim) checkOverdue(now time.Time) {
	if s := k.flight; s != nil && s.silence(now) >= overdue(k.ttl) {
		k.flight = nil
		k.failed(now, s, errNoAnswer)
	}
}

func (k *claim) failed(now time.Time, s *step, err error) {
	k.health.fail(s.sent, err)
	if s.Op == seam.Poll {
		k.pollAt = now
	}
	if k.phase != holding {
		return
	}
	if k.health.failures == 1 {
		k.client.report.warnLater("baton: renewal failed; retrying", k.Name, err)
	}
	for _, l := range k.leases {
		k.client.report.observeLater(l.event(now, EventRenewFailed, storeError(err)))
	}
}
