package baton

import (
	"time"

	"github.com/baton/baton/internal/seam"
)

// departure is a claim's way out of the store.
//
// A claim is settled once nobody should wait for its removal any longer: the
// store has confirmed it, or has failed to for long enough. Removal goes on in
// the background after that.
type departure struct {
	leaveAt   time.Time
	leaveSent bool
	left      bool // removed, and no Join has been done since
	vanished  bool // the store had lost the claim while it was trusted

	settleBy time.Time
	settled  bool
	waiters  chan struct{} // closed on settling; made when someone waits
}

// leave starts removing the claim now. Call advance afterwards.
func (k *claim) leave(now time.Time) {
	if k.phase == finished {
		return
	}
	k.leaveAfter(now, 0)
	wait := maxReleaseWait
	if k.health.failures > 0 || k.settled {
		wait = minReleaseWait
	}
	k.leaveAt, k.settleBy, k.settled = now, now.Add(min(wait, patience(k.ttl))), false
	k.health = health{}
}

// leaveAfter stops renewing the claim, and removes it after the delay.
func (k *claim) leaveAfter(now time.Time, delay time.Duration) {
	if k.phase >= leaving {
		return
	}
	k.phase, k.waiter = leaving, nil
	k.leaveAt = now.Add(delay)
	if k.flight != nil && !k.flight.joins() {
		k.flight = nil // a renewal creates nothing, so a Leave may overtake it
	}
	if delay > 0 {
		k.settle() // the lease is over; Close need not wait for its holder
	}
}

// depart sends a Leave, or returns the time until the claim needs attention.
func (k *claim) depart(now time.Time) time.Duration {
	joinsOut := k.joinsSent - k.joinsDone
	neverStored := k.joinsSent == 0 || (k.refused && k.joinsSent == 1)
	if neverStored || (k.left && joinsOut == 0) {
		k.finish()
		return never
	}
	if k.left { // a Join may yet land, and its outcome brings the claim back here
		k.flight = nil
		k.settle()
		return never
	}
	if !k.settled && (k.health.errors >= tries || !now.Before(k.settleBy)) {
		k.settle()
	}
	expired := !k.client.traits.Sessions && now.Sub(k.lastSent) > k.ttl
	if k.settled && expired && k.health.failures > 0 && k.leaveSent {
		k.finish()
		return never
	}
	next := never
	if k.flight == nil {
		if next = max(k.leaveAt.Sub(now), k.health.retryAt.Sub(now)); next <= 0 {
			k.send(now, seam.Leave)
			next = never
		}
	}
	if !k.settled {
		next = min(next, k.settleBy.Sub(now))
	}
	return next
}

// removed takes the store's answer to a Leave.
func (k *claim) removed(now time.Time, s *step, res seam.Result) {
	k.health = health{}
	k.left = k.left || s.joinsDone == k.joinsDone
	if res.State == seam.Gone && !s.Again && k.flight == nil && until(k.valid, now) > 0 {
		k.vanished = true
	}
}

// removalError returns why a claim that was told to leave may still be there.
func (k *claim) removalError() error {
	switch {
	case k.left:
		return nil
	case k.health.err != nil:
		return storeError(k.health.err)
	}
	return storeError(errNoAnswer)
}

var alreadySettled = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// settlement returns a channel that is closed when the claim is settled.
func (k *claim) settlement() <-chan struct{} {
	if k.settled {
		return alreadySettled
	}
	if k.waiters == nil {
		k.waiters = make(chan struct{})
	}
	return k.waiters
}

func (k *claim) settle() {
	k.settled = true
	if k.waiters != nil {
		close(k.waiters)
		k.waiters = nil
	}
}

func (k *claim) finish() {
	k.phase, k.flight = finished, nil
	k.settle()
	k.client.schedule.remove(k)
	delete(k.client.claims, k.ID)
}
