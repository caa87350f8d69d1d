package redlock

import (
	"container/list"
	"errors"
	"math/rand/v2"
	"time"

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

// line holds this client's waiters for one name. Once the name has been found
// taken, only the first of them asks the nodes.
type line struct {
	waiters list.List
	blocked bool
	reason  string // of the last attempt
	err     error  // of the last attempt

	// After a split vote the contenders pause for different times.
	splits    int
	notBefore time.Time
	missed    bool // a release was reported during the first waiter's attempt
	timer     *time.Timer
}

func (l *line) first() *claim { return l.waiters.Front().Value.(*claim) }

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
	splits := 0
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
		splits = l.splits
	}
	c.attempts++
	a := d.newAttempt(c.Claim, c.attempts)
	c.attempt = a
	return func() {
		a.vote(step.Op != seam.Try, splits, func(o outcome) { d.conclude(c, step, o) })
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
		wake = d.unqueue(c)
	default:
		c.attempt = nil
		if c.place != nil {
			wake = d.keepWaiting(c, &o)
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

// keepWaiting turns a waiter's failed attempt into its answer. It returns the
// id of a claim to wake, if any.
func (d *driver) keepWaiting(c *claim, o *outcome) (wake string) {
	l := d.lines[c.Name]
	o.State, o.Poll = seam.Waiting, o.Poll+rand.N(o.Poll/8+1)
	l.blocked, l.reason, l.err = true, o.Reason, o.err
	if l.first() != c {
		o.Poll = 0
		return ""
	}
	if o.split {
		l.splits++
		l.notBefore = time.Now().Add(rand.N(o.took<<min(l.splits, 3) + 1))
	} else {
		l.splits = 0
	}
	if l.missed {
		return d.due(c.Name)
	}
	return ""
}

// unqueue takes a claim out of its line, and returns the id of the claim that
// has become first, if any.
func (d *driver) unqueue(c *claim) (wake string) {
	if c.place == nil {
		return ""
	}
	l := d.lines[c.Name]
	wasFirst := l.first() == c
	l.waiters.Remove(c.place)
	c.place = nil
	if c.won {
		l.reason, l.err, l.splits = "", nil, 0
	}
	if l.waiters.Len() == 0 {
		delete(d.lines, c.Name)
	} else if wasFirst && l.blocked {
		return d.due(c.Name)
	}
	return ""
}

// due takes note that a name may be free, and returns the id of the claim that
// should make an attempt at once, if any.
func (d *driver) due(name string) (wake string) {
	l := d.lines[name]
	if l == nil {
		return ""
	}
	if l.missed = l.first().attempt != nil; l.missed {
		return ""
	}
	pause := time.Until(l.notBefore)
	if pause <= 0 {
		return l.first().ID
	}
	if l.timer == nil {
		l.timer = time.AfterFunc(pause, func() { d.freed(name) })
	} else {
		l.timer.Reset(pause)
	}
	return ""
}

func (d *driver) freed(name string) {
	d.mu.Lock()
	wake := d.due(name)
	d.mu.Unlock()
	d.wake(wake)
}

// freedAll makes up for the notices that a node may have failed to deliver.
func (d *driver) freedAll() {
	var wake []string
	d.mu.Lock()
	for name := range d.lines {
		wake = append(wake, d.due(name))
	}
	d.mu.Unlock()
	for _, id := range wake {
		d.wake(id)
	}
}

func (d *driver) wake(id string) {
	if id != "" {
		d.env.Wake(id, 0)
	}
}

func (d *driver) planLeave(c *claim, step *seam.Step) func() {
	a, certain := c.attempt, c.won && !c.left && !step.Again
	wasThere := a != nil || c.place != nil || step.Again
	c.left = true
	wake := d.unqueue(c)
	return func() {
		defer d.wake(wake)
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
