package engine

import (
	"sync/atomic"

	"github.com/baton/baton/internal/core/seam"
)

// Movable is the part of a [Request] whose claims belong to a caller in another
// process. That caller may go on with them through another client at any moment,
// and this client is not told.
//
// Such a claim may keep its id when it joins again, so a wake-up may be about an earlier
// place, and is taken only as a hint. It never waits in a crowd, where it would have
// no place in the store, and could pass to another caller. If the store no longer has it,
// the acquisition fails with [ErrLost], since its caller may have released it elsewhere.
type Movable struct {
	// NewID returns the id of a claim on a name. Unless Keep is set while the caller
	// waits, each call must return a new one.
	NewID func(name string) string

	// Keep, for as long as it is set, has the claims stay in the store however
	// they end here. They then go when another client removes them, or expire.
	Keep atomic.Bool
}

// SharesClaims reports whether, on a store with these traits, clients that join
// with the same id have the same claim. Elsewhere a claim is tied to its client until
// it is granted and detached.
func SharesClaims(t seam.Traits) bool { return !t.Sessions && !t.Unordered }

// movableState is zero unless the claim is [Movable].
type movableState struct {
	movable     *Movable
	detachesOut int // the steps with seam.Step.Detach that have not finished
}

// newID returns the id of the claim on the present name.
func (a *Acquisition) newID() string {
	if a.Movable != nil {
		return a.Movable.NewID(a.names[len(a.granted)])
	}
	return a.engine.NewID()
}

// mustStay reports whether the claim is to end without a Leave.
func (k *claim) mustStay() bool { return k.movable != nil && k.movable.Keep.Load() }

// detachToMove starts to detach a granted claim that could not move otherwise.
func (k *claim) detachToMove() {
	if k.movable != nil && k.token > 0 && !k.Resumed && !SharesClaims(k.engine.Traits) {
		k.detaching = true
	}
}

// canMove reports whether a granted claim is free of this client. A step that is
// still out could undo a renewal that another client makes with a longer TTL.
func (k *claim) canMove() bool { return !k.detaching || (k.detachConfirmed && k.detachesOut == 0) }

// Detached returns what another client needs to go on with the claims of a
// [Movable] lease.
func (l *Lease) Detached() []Detached {
	detached := make([]Detached, len(l.claims))
	for i, k := range l.claims {
		detached[i] = k.detached()
	}
	return detached
}
