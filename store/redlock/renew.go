package redlock

import (
	"time"

	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/store/internal/redisnode"
)

// renew restarts the TTL of an attempt that has won, for a step of the engine's.
func (a *attempt) renew(step *seam.Step, done func(seam.Result, error)) {
	d := a.d
	heldOrNot := a.heldOrNot(seam.Gone)
	r, deadline := a.newRound(func(t tally) bool {
		return heldOrNot(t) && (t.count(seam.Held) < d.quorum || a.tokenConfirmed(t))
	}, func(t tally) {
		switch guard, guarded := d.guardIn(t); {
		case t.count(seam.Held) >= d.quorum && !a.tokenConfirmed(t):
			done(seam.Result{State: seam.Gone}, nil)
		case t.count(seam.Held) >= d.quorum:
			a.repairNodes()
			done(d.guarded(seam.Result{State: seam.Held, Token: a.token, TTL: a.stored.TTL}), nil)
		case t.count(seam.Gone) > d.spare():
			done(seam.Result{State: seam.Gone}, nil)
		case guarded:
			done(guard, nil)
		default:
			done(seam.Result{}, d.noMajority(t.errors()))
		}
	})
	if step.MakesHandle() && step.Deadline.After(deadline) {
		deadline = step.Deadline // the nodes may have to wait for their disks
	}
	for i, n := range d.nodes {
		// A renewal that takes the claim back stores it, so it is undone as a vote is.
		renewal := &seam.Step{Op: seam.Renew, Claim: &a.stored, Deadline: deadline, Detach: step.Detach}
		a.mu.Lock()
		a.states[i].sent++
		if step.TakeBack.Token > 0 {
			renewal.TakeBack = seam.TakeBack{Token: a.token, Epoch: a.states[i].epoch, Tick: step.TakeBack.Tick}
		}
		a.mu.Unlock()
		n.submitChange(renewal, func(i int, result seam.Result, err error) {
			a.voted(i, result)
			r.record(i, result, err)
		})
	}
	r.start(deadline)
}

// repairNodes stores the attempt on the nodes that lack it, so that a long hold
// outlasts one failure after another. A majority must just have renewed it.
func (a *attempt) repairNodes() {
	for i, n := range a.d.nodes {
		a.mu.Lock()
		take := a.states[i].lacks && !a.undone
		if take {
			a.states[i].lacks = false
			a.states[i].sent++
		}
		a.mu.Unlock()
		if !take {
			continue
		}
		c, deadline := a.withToken(a.token), time.Now().Add(a.timeout)
		n.submitChange(&seam.Step{Op: redisnode.Vote, Claim: c, Deadline: deadline}, func(i int, result seam.Result, _ error) { a.voted(i, result) })
		n.Submit(&seam.Step{Op: redisnode.Adopt, Claim: c, Deadline: deadline, Done: func(seam.Result, error) {}})
	}
}
