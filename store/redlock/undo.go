package redlock

import (
	"errors"
	"slices"
	"time"

	"github.com/baton/baton/internal/seam"
)

const (
	// A Leave that a node has not confirmed is repeated every sweepEvery, for a
	// TTL. Beyond maxSweeps for one node, the TTL alone does the work.
	sweepEvery = 100 * time.Millisecond
	maxSweeps  = 256
)

var errVanished = errors.New("the claim was removed from the Redlock nodes while it was being granted")

// undo removes the attempt from every node that may have it, also from those
// whose vote failed or is still out. Each Leave follows the vote in its node's
// queue. done is called once a majority has confirmed the removal, or once all
// that are known to have granted it have answered.
func (a *attempt) undo(done func(tally)) {
	a.mu.Lock()
	a.undone = true
	seats := slices.Clone(a.seats)
	for i := range seats {
		if !seats[i].clear() {
			a.seats[i].leaving++
		}
	}
	a.mu.Unlock()
	r, deadline := a.newRound(func(t tally) bool {
		if t.count(seam.Left) >= a.d.quorum || t.failed() > a.d.spare() {
			return true
		}
		for i := range t {
			if seats[i].held && t[i].pending() {
				return false
			}
		}
		return t.answered() >= a.d.quorum
	}, done)
	expiry := deadline.Add(a.stored.TTL)
	for i := range seats {
		if seats[i].clear() {
			r.record(i, seam.Result{State: seam.Gone}, nil)
		} else {
			a.send(i, expiry, r)
		}
	}
	r.start(deadline)
}

// leave removes the attempt from one node, in the background.
func (a *attempt) leave(i int, expiry time.Time) {
	a.mu.Lock()
	a.seats[i].leaving++
	a.mu.Unlock()
	a.send(i, expiry, nil)
}

// send sends a Leave that its seat has counted, and reports to r if that is not
// nil. While the node may still have the attempt it tries again, until expiry.
func (a *attempt) send(i int, expiry time.Time, r *round) {
	a.mu.Lock()
	before := a.seats[i]
	a.mu.Unlock()
	a.d.nodes[i].change(seam.Leave, &a.stored, time.Now().Add(a.timeout), func(result seam.Result, err error) {
		a.mu.Lock()
		again := a.seats[i].left(before, result.State) && !seam.IsPermanent(err)
		a.mu.Unlock()
		if again && time.Now().Before(expiry) {
			a.sweep(i, expiry)
		}
		if r != nil {
			r.record(i, result, err)
		}
	})
}

func (a *attempt) sweep(i int, expiry time.Time) {
	sweeps := &a.d.nodes[i].sweeps
	if sweeps.Add(1) > maxSweeps {
		sweeps.Add(-1)
		return
	}
	time.AfterFunc(sweepEvery, func() {
		defer sweeps.Add(-1)
		if a.d.life.Err() == nil {
			a.leave(i, expiry)
		}
	})
}
