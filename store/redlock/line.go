package redlock

import (
	"container/list"
	"math/rand/v2"
	"time"

	"github.com/baton/baton/internal/seam"
)

const (
	// turn is how long a client hands a name from one of its own waiters to the
	// next, which takes no contest, before it lets other clients go first.
	turn = 50 * time.Millisecond

	// longestPause bounds the pause between a waiter's attempts.
	longestPause = 100 * time.Millisecond
)

// line holds this client's waiters for one name. Once the name has been found
// taken, only the first of them asks the nodes.
type line struct {
	waiters list.List
	blocked bool
	reason  string // of the last attempt
	err     error  // of the last attempt

	holder   *claim // an exclusive one from this line; notices of releases are stale
	turnEnds time.Time

	// Contenders pause for random times, so that their votes do not split again.
	failures  int
	notBefore time.Time
	timer     *time.Timer
	missed    bool // a release was reported during the first waiter's attempt
}

func (l *line) first() *claim { return l.waiters.Front().Value.(*claim) }

// The methods below that return an id need mu, and leave it to the caller to
// wake that claim, if any, for an attempt.

// keepWaiting turns a waiter's failed attempt into its answer.
func (d *driver) keepWaiting(c *claim, o *outcome, took time.Duration) (wake string) {
	l := d.lines[c.Name]
	o.State, o.Poll = seam.Waiting, o.Poll+rand.N(o.Poll/8+1)
	l.blocked, l.reason, l.err = true, o.Reason, o.err
	if l.first() != c {
		o.Poll = 0
		return ""
	}
	l.failures++
	l.turnEnds = time.Time{}
	l.notBefore = time.Now().Add(rand.N(min(took<<min(l.failures, 4), longestPause) + 1))
	if l.missed {
		return d.due(c.Name)
	}
	return ""
}

// admit takes a claim that has won out of its line.
func (d *driver) admit(c *claim) (wake string) {
	if c.place == nil {
		return ""
	}
	l := d.lines[c.Name]
	l.reason, l.err, l.failures, l.notBefore = "", nil, 0, time.Time{}
	if !c.Shared {
		l.holder, l.blocked = c, true
	}
	if l.turnEnds.IsZero() {
		l.turnEnds = time.Now().Add(turn)
	}
	return d.unqueue(c)
}

func (d *driver) unqueue(c *claim) (wake string) {
	if c.place == nil {
		return ""
	}
	l := d.lines[c.Name]
	wasFirst := l.first() == c
	l.waiters.Remove(c.place)
	c.place = nil
	if l.waiters.Len() == 0 {
		delete(d.lines, c.Name)
	} else if wasFirst && l.blocked {
		return d.due(c.Name)
	}
	return ""
}

// handOver takes note that a holder leaves.
func (d *driver) handOver(c *claim) (wake string) {
	l := d.lines[c.Name]
	if l == nil || l.holder != c {
		return ""
	}
	l.holder = nil
	if now := time.Now(); now.After(l.turnEnds) {
		l.turnEnds, l.notBefore = time.Time{}, now.Add(min(8*c.attempt.took, longestPause))
	}
	return d.due(c.Name)
}

// due takes note that a name may be free.
func (d *driver) due(name string) (wake string) {
	l := d.lines[name]
	if l == nil || l.holder != nil {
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
