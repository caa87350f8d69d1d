package baton_test

import (
	"testing"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/seam"
)

func TestLeaseHasEndedRightAfterALongSuspend(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.process()
		lease := w.hold(a.Mutex("x"))
		a.ShiftWallClock(ttl)
		w.is(lease.Err(), baton.ErrLost)
	})
}

func TestHolderThatOnlyWaitsIsToldOfALongSuspend(t *testing.T) {
	simulate(t, func(w *world) {
		a, start := w.process(), time.Now()
		done := w.hold(a.Mutex("x")).Context().Done()
		a.ShiftWallClock(ttl)
		<-done
		w.between(start, 0, 250*time.Millisecond)
	})
}

func TestShortSuspendShortensTheLeaseAndBringsItsRenewalForward(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.process()
		lease := w.hold(a.Mutex("x"))
		a.ShiftWallClock(ttl * 8 / 10)
		equal(w, "the lease's end", lease.ValidUntil(), time.Now().Add(ttl/10))
		time.Sleep(300 * time.Millisecond)
		equal(w, "the count of renewals", a.Count(seam.Renew), 1)
		time.Sleep(2 * ttl)
		w.ok(lease.Err())
	})
}

func TestClockThatIsSetBackExtendsNoLease(t *testing.T) {
	simulate(t, func(w *world) {
		a, start := w.process(), time.Now()
		lease := w.hold(a.Mutex("x"))
		a.Cut()
		a.ShiftWallClock(-time.Hour)
		<-lease.Context().Done()
		w.between(start, ttl*9/10, ttl*9/10)
	})
}
