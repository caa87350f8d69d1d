package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/baton/baton/internal/core/seam"
)

// phase is how far a claim has come. The package's comment has the transitions.
type phase uint8

const (
	joining  phase = iota // the store has not confirmed the claim
	queued                // it waits, or its grant has too little time left to hand out
	holding               // it is granted, and may be under leases
	leaving               // it is to be removed from the store
	finished              // the engine is done with it
)

// claim is the client's side of one place in a store's queue.
type claim struct {
	seam.Claim // its TTL is the one that was asked for
	task
	engine *Engine
	index  int // in Engine.claims
	phase  phase
	try    bool // it is sent as a Try, not a Join

	fromCrowd bool         // it was made for a caller that had waited in the process
	waiter    *Acquisition // whom the claim is for, until a lease takes it or it ends
	leases    []*Lease     // those on the claim that are not yet released
	oneLease  [1]*Lease    // backs leases in the usual case, to save an allocation

	token      int64
	waitReason string // why the store last said that it waits, if not for another claim

	validityState
	callState
	releaseState
	detachState
	takeBackState
	latchState
	movableState
}

// validityState is how long a claim is trusted, and when to ask the store again.
type validityState struct {
	storedTTL  time.Duration // until the store has answered, the TTL that was asked for
	grantedTTL time.Duration // storedTTL, or the guard if that is less and the store may forget
	shortTTL   bool          // grantedTTL is only for as long as the claim waits
	farBack    bool          // it is renewed less often than a holder must be
	validUntil Time          // zero until the store has started a TTL
	renewAt    Time
	pollAt     time.Time // zero if no poll is wanted
}

func (e *Engine) newClaim(fields seam.Claim, waiter *Acquisition) *claim {
	k := &claim{Claim: fields, engine: e, waiter: waiter}
	k.owner, k.leases, k.health = k, k.oneLease[:0], waiter.health
	k.storedTTL, k.grantedTTL, k.movable = fields.TTL, fields.TTL, waiter.Movable
	e.add(k)
	k.touch()
	return k
}

func (k *claim) touch() { k.engine.touch(&k.task) }

func (k *claim) advance(now Time) {
	k.checkOverdue(now)
	k.checkValid(now)
	k.detachToMove()
	if k.phase == queued && k.canHandOut(now) && k.canMove() {
		k.phase = holding
		k.waiter.claimGranted(k)
	}
	if k.waiter != nil {
		k.waiter.advance(now) // first, so that nothing is sent for a caller that gives up
	}
	next := never
	switch {
	case k.phase < leaving:
		next = min(k.maintain(now), k.timeLeft(now))
	case k.phase == leaving:
		next = k.depart(now)
	}
	if k.phase == finished {
		return
	}
	if k.inFlight != nil {
		next = min(next, k.overdueAfter()-k.inFlight.silence(now))
	}
	k.engine.schedule.set(&k.task, now, next)
}

// canHandOut reports whether the claim is granted, with at least half its TTL left.
func (k *claim) canHandOut(now Time) bool {
	return k.token > 0 && !k.shortTTL && !k.farBack && !k.validUntil.isZero() && now.until(k.validUntil) >= k.grantedTTL/2
}

// toldToWait reports whether the store has said that the claim must wait, for
// another claim or for the end of a guard.
func (k *claim) toldToWait() bool {
	return (k.phase == queued && k.token == 0) || k.health.guard != nil
}

// timeLeft returns how much longer the claim is trusted.
func (k *claim) timeLeft(now Time) time.Duration {
	if k.validUntil.isZero() {
		return never
	}
	left := now.until(k.validUntil)
	for _, l := range k.leases {
		if !l.holdUntil.isZero() {
			left = min(left, now.until(l.holdUntil))
		}
	}
	return left
}

// checkValid ends a claim that is no longer trusted. That goes for a waiter too.
// If the store had expired it, a delayed Join could put the same id back in the
// queue, and a delayed grant of the old place would be taken for the new one.
func (k *claim) checkValid(now Time) {
	if k.phase >= leaving || k.timeLeft(now) > 0 {
		return
	}
	switch {
	case now.until(k.validUntil) > 0:
		k.lose(now, ErrMaxHold)
	case k.health.err != nil:
		k.lose(now, fmt.Errorf("it could not be renewed: %s", k.health.err.Error()))
	default:
		k.lose(now, errors.New("it was not renewed in time"))
	}
}

// maintain sends the step that keeps the claim in the queue, or returns the
// time until such a step is due.
func (k *claim) maintain(now Time) time.Duration {
	if k.inFlight != nil || k.engine.closed {
		return never
	}
	op, wait := seam.Renew, time.Duration(0)
	switch {
	case k.phase == joining && k.try:
		op = seam.Try
	case k.phase == joining:
		op = seam.Join
	case k.token > 0 && (k.shortTTL || k.farBack), k.detaching && !k.detachConfirmed:
		// These need a renewal now.
	default:
		wait = now.until(k.renewAt)
	}
	renewal := wait
	if untilPoll := -now.since(k.pollAt); wait > 0 && !k.pollAt.IsZero() && untilPoll < wait {
		op, wait = seam.Poll, untilPoll
	}
	if !k.health.retryAt.IsZero() {
		wait = max(wait, -now.since(k.health.retryAt))
	}
	if wait > 0 {
		return wait
	}
	if sent := k.send(now, op); !sent && op == seam.Poll {
		return renewal // a poll that is held back must not hold back the renewal
	}
	return never
}

// wake takes news from the store: a grant, or with no token a hint to ask.
func (k *claim) wake(now Time, token int64) {
	switch {
	case k.phase >= leaving:
		return
	case token > 0 && k.token == 0 && k.movable == nil:
		k.token, k.pollAt = token, time.Time{}
	case token != k.token || token == 0:
		k.pollAt = now.Steady
	}
	k.touch()
}

// lose ends a claim that its holder or waiter still wants.
func (k *claim) lose(now Time, why error) {
	switch {
	case len(k.leases) > 0:
		k.leaveLater(now)
		for _, l := range k.leases {
			l.lose(now, why)
		}
	case (k.Resumed || k.mustStay()) && errors.Is(why, errVanished):
		k.abandon(now, fmt.Errorf("%w: %w", ErrLost, why))
	default:
		k.abandon(now, errRejoin)
	}
}

// abandon ends a claim that is under no lease, and tells its waiter why.
func (k *claim) abandon(now Time, why error) {
	if k.phase >= leaving {
		return
	}
	if k.waiter != nil {
		k.waiter.claimEnded(k, why)
	}
	if k.Resumed {
		k.finishWithoutLeave()
	} else {
		k.leaveNow(now)
	}
}
