package baton

import (
	"errors"
	"fmt"
	"time"

	"github.com/baton/baton/internal/seam"
)

// phase is how far a claim has come. It only rises.
type phase uint8

const (
	joining  phase = iota // the store has not confirmed the claim
	queued                // it waits, or its grant is too old to hand out
	holding               // it is granted, and may be under leases
	leaving               // it is to be removed from the store
	finished              // the client is done with it
)

// errRejoin tells an acquire to start over with a new claim.
var errRejoin = errors.New("the claim has ended")

// claim is the client's side of one place in a queue. It is a state machine
// without a goroutine: answers, wake-ups and the schedule each change it and
// then call advance. The client's mutex guards it.
type claim struct {
	seam.Claim
	client *Client
	phase  phase

	waiter *acquisition // until the claim holds or ends
	ended  error        // why it ended without a lease
	reason string       // the store's last word on why it waits
	leases []*Lease     // those not yet released

	token   int64
	ttl     time.Duration // as granted; until then, as asked
	born    time.Time
	valid   time.Time // zero until the store has started a TTL
	renewAt time.Time
	pollAt  time.Time // zero if no poll is wanted

	traffic
	departure

	due  time.Duration // the schedule's
	slot int
}

// advance does what is due, and schedules the claim for what comes next.
func (k *claim) advance(now time.Time) {
	k.checkOverdue(now)
	k.checkValid(now)
	if k.phase == queued && k.token > 0 && until(k.valid, now) >= k.ttl/2 {
		k.phase = holding
		k.notify()
	}
	next := never
	if k.phase < holding {
		next = k.checkWait(now)
	}
	switch {
	case k.phase < leaving:
		next = min(next, k.maintain(now), k.timeLeft(now))
	case k.phase == leaving:
		next = k.depart(now)
	}
	if k.phase == finished {
		return
	}
	if k.flight != nil {
		next = min(next, overdue(k.ttl)-k.flight.silence(now))
	}
	k.client.schedule.set(k, now, next)
}

// timeLeft returns how much longer the claim is trusted.
func (k *claim) timeLeft(now time.Time) time.Duration {
	if k.valid.IsZero() {
		return never
	}
	left := until(k.valid, now)
	for _, l := range k.leases {
		if !l.holdUntil.IsZero() {
			left = min(left, until(l.holdUntil, now))
		}
	}
	return left
}

// checkValid ends a claim that is no longer trusted. That goes for a waiter
// too: had it expired, a delayed Join could put its id back in the queue, and
// a delayed grant of the first place would then be taken for the second.
func (k *claim) checkValid(now time.Time) {
	if k.phase >= leaving || k.timeLeft(now) > 0 {
		return
	}
	switch {
	case until(k.valid, now) > 0:
		k.lose(now, errors.New("it was held for longer than WithMaxHold allows"))
	case k.health.err != nil:
		k.lose(now, fmt.Errorf("it could not be renewed: %s", k.health.err.Error()))
	default:
		k.lose(now, errors.New("it was not renewed in time"))
	}
}

// checkWait gives up an acquire that has waited enough, and otherwise returns
// the time until it might.
func (k *claim) checkWait(now time.Time) time.Duration {
	next := never
	if k.health.failures >= tries {
		next = patience(k.TTL) - now.Sub(k.health.since)
	}
	if k.try && k.health.errors >= tries {
		next = 0
	}
	if deadline := k.waiter.deadline; !deadline.IsZero() {
		left := deadline.Sub(now)
		if k.phase == joining || k.token > 0 {
			left = max(left, firstAnswer-now.Sub(k.born))
		}
		next = min(next, left)
	}
	if next <= 0 {
		k.abandon(now, k.obstacle(now))
	}
	return next
}

// obstacle returns what has kept the claim from holding, or nil if the store
// has not yet had time to say.
func (k *claim) obstacle(now time.Time) error {
	hung := hungAfter
	if k.phase == joining {
		hung = hungUnanswered
	}
	switch {
	case k.health.err != nil:
		return storeError(k.health.err)
	case k.flight != nil && now.Sub(k.flight.sent) >= hung:
		return storeError(errNoAnswer)
	case k.phase == queued, k.waiter.waited:
		return busy(k.reason)
	case now.Sub(k.born) >= firstAnswer:
		return storeError(errNoAnswer)
	}
	return nil
}

func busy(reason string) error {
	if reason == "" {
		return ErrBusy
	}
	return fmt.Errorf("%w: %s", ErrBusy, reason)
}

// maintain sends the step that keeps the claim in the queue, or returns the
// time until one is due.
func (k *claim) maintain(now time.Time) time.Duration {
	if k.flight != nil || k.client.closed() {
		return never
	}
	op, wait := seam.Renew, until(k.renewAt, now)
	switch {
	case k.phase == joining && k.try:
		op, wait = seam.Try, 0
	case k.phase == joining:
		op, wait = seam.Join, 0
	case wait > 0 && !k.pollAt.IsZero() && k.pollAt.Sub(now) < wait:
		op, wait = seam.Poll, k.pollAt.Sub(now)
	}
	if wait = max(wait, k.health.retryAt.Sub(now)); wait > 0 {
		return wait
	}
	k.send(now, op)
	return never
}

// wake takes news from the store: a grant, or with no token a hint to ask.
func (k *claim) wake(now time.Time, token int64) {
	switch {
	case k.phase >= leaving:
		return
	case token > 0 && k.token == 0:
		k.token, k.pollAt = token, time.Time{}
	case token != k.token || token == 0:
		k.pollAt = now
	}
	k.advance(now)
}

// answer takes the store's answer to any step but a Leave.
func (k *claim) answer(now time.Time, s *step, res seam.Result) {
	switch {
	case res.State == seam.Busy && k.phase > joining:
		return // from an overdue Try, which a later one has overtaken
	case res.State == seam.Busy:
		k.refused = true
		k.abandon(now, busy(res.Reason))
		return
	case res.State == seam.Gone,
		res.State == seam.Waiting && s.granted,
		res.State == seam.Held && k.token > 0 && res.Token != k.token:
		k.lose(now, errVanished)
		return
	}
	if k.phase < holding && res.TTL > 0 && now.Sub(s.sent) > res.TTL/2-margin(res.TTL) {
		k.health.fail(s.sent, errTooSlow) // a grant could not be handed out, nor kept
	} else {
		k.health = health{}
	}
	if !k.extend(now, s, res.TTL) {
		return
	}
	first := k.phase == joining
	k.phase = max(k.phase, queued)
	if res.State == seam.Held {
		if k.token == 0 { // leases read it without the mutex
			k.token = res.Token
		}
		return
	}
	if k.token > 0 {
		return // the grant overtook this answer
	}
	if res.Poll > 0 && k.pollAt.IsZero() {
		k.pollAt = k.client.schedule.align(now, res.Poll)
	}
	if first || res.Reason != k.reason {
		k.waiter.waited, k.reason = true, res.Reason
		k.notify()
	}
}

// extend moves the claim's deadline after a step that restarted its TTL. It
// reports false if the answer came too late to be trusted.
func (k *claim) extend(now time.Time, s *step, ttl time.Duration) bool {
	if ttl <= 0 {
		if k.valid.IsZero() {
			k.renewAt = now.Add(renewEvery(k.ttl))
		}
		return true
	}
	k.ttl = ttl
	trusted := ttl - margin(ttl)
	if k.phase == joining && until(k.born.Add(trusted), now) <= 0 {
		k.lose(now, errTooSlow) // the first Join may have expired; see checkValid
		return false
	}
	// Count from before the send: the store's clock may start at any moment after it.
	if valid := s.sent.Add(trusted); valid.After(k.valid) {
		k.valid = valid
	}
	k.renewAt = k.client.schedule.align(s.sent, renewEvery(ttl))
	return true
}

// lose ends a claim that its holder or waiter still wants. A holder is given
// the margin to stop before the claim is removed.
func (k *claim) lose(now time.Time, why error) {
	if len(k.leases) == 0 {
		k.abandon(now, errRejoin)
		return
	}
	k.leaveAfter(now, margin(k.ttl))
	for _, l := range k.leases {
		l.lose(now, why)
	}
}

// abandon ends a claim that is under no lease, and tells its acquire why.
func (k *claim) abandon(now time.Time, why error) {
	if k.phase < leaving {
		k.ended = why
		if k.waiter != nil {
			k.waiter.health = k.health
		}
		k.notify()
	}
	k.leave(now)
}

func (k *claim) notify() {
	if k.waiter != nil {
		select {
		case k.waiter.news <- struct{}{}:
		default:
		}
	}
}
