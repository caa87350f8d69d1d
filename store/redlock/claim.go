package redlock

import (
	"container/list"
	"errors"

	"github.com/baton/baton/internal/seam"
)

// claim is what the driver knows of a claim. The nodes hold no queue, since
// queues in different orders would deadlock: a waiter exists only here, and
// each of its steps is a new attempt at a majority.
type claim struct {
	*seam.Claim
	attempt  *attempt // the one that is under way, or has won
	attempts int
	repeats  []*seam.Step // submitted while the attempt is under way
	place    *list.Element
	won      bool
	left     bool
}

var errLeft = errors.New("the claim has left")

func answer(step *seam.Step, result seam.Result, err error) func() {
	return func() { step.Done(result, err) }
}

// plan changes a claim for a step, and returns what to do once mu is released.
func (d *driver) plan(step *seam.Step) func() {
	c, _ := step.Claim.Data.(*claim)
	if c == nil {
		c = &claim{Claim: step.Claim}
		step.Claim.Data = c
	}
	joins := step.Op == seam.Join || step.Op == seam.Try
	switch {
	case d.life.Err() != nil:
		return answer(step, seam.Result{}, seam.ErrDriverClosed)
	case step.Op == seam.Leave:
		return d.planLeave(c, step)
	case c.left && joins:
		return answer(step, seam.Result{}, errLeft)
	case c.won && !c.left:
		a := c.attempt
		return func() { a.renew(step.Done) }
	case !joins && c.place == nil:
		return answer(step, seam.Result{State: seam.Gone}, nil)
	case d.vetting.refusal != nil:
		return answer(step, seam.Result{}, d.vetting.refusal)
	case !d.vetting.done:
		d.vetFirst(step)
		return func() {}
	case c.attempt != nil:
		c.repeats = append(c.repeats, step)
		return func() {}
	}
	return d.planAttempt(c, step)
}

func (d *driver) planAttempt(c *claim, step *seam.Step) func() {
	failures := 0
	if step.Op != seam.Try {
		l := d.lines[c.Name]
		if l == nil {
			l = &line{}
			d.lines[c.Name] = l
		}
		if c.place == nil {
			c.place = l.waiters.PushBack(c)
		}
		if l.blocked && l.first() != c {
			return answer(step, seam.Result{State: seam.Waiting, Reason: l.reason}, l.err)
		}
		failures = l.failures
	}
	c.attempts++
	a := d.newAttempt(c.Claim, c.attempts)
	c.attempt = a
	return func() {
		a.vote(step.Op != seam.Try, failures, func(o outcome) { d.conclude(c, step, o) })
	}
}

// conclude answers the step that started an attempt, and its repeats.
func (d *driver) conclude(c *claim, step *seam.Step, o outcome) {
	var wake string
	d.mu.Lock()
	repeats := c.repeats
	c.repeats = nil
	switch {
	case c.left:
		o = outcome{err: errLeft} // the Leave has undone the attempt
	case o.State == seam.Held:
		c.won = true
		wake = d.admit(c)
	default:
		took := c.attempt.took
		if c.attempt = nil; c.place != nil {
			wake = d.keepWaiting(c, &o, took)
		}
	}
	d.mu.Unlock()
	step.Done(o.Result, o.err)
	for _, repeat := range repeats {
		if o.State == seam.Held {
			d.Submit(repeat) // its TTL counts from later, so it takes a renewal
		} else {
			repeat.Done(o.Result, o.err)
		}
	}
	d.wake(wake)
}

func (d *driver) planLeave(c *claim, step *seam.Step) func() {
	a, certain := c.attempt, c.won && !c.left && !step.Again
	wasThere := a != nil || c.place != nil || step.Again
	c.left = true
	wake := d.unqueue(c)
	if c.won {
		wake = d.handOver(c)
	}
	return func() {
		defer d.wake(wake) // its vote follows the Leave in each node's queue
		switch {
		case !wasThere:
			step.Done(seam.Result{State: seam.Gone}, nil)
		case a == nil:
			step.Done(seam.Result{State: seam.Left}, nil)
		default:
			a.undo(func(t tally) {
				switch {
				case t.answered() < d.quorum:
					step.Done(seam.Result{}, d.noMajority(t.errors()))
				case certain && t.count(seam.Gone) > d.spare():
					step.Done(seam.Result{State: seam.Gone}, nil)
				default:
					step.Done(seam.Result{State: seam.Left}, nil)
				}
				d.freed(c.Name)
			})
		}
	}
}
