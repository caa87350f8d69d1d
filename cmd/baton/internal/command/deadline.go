package command

import (
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/cmd/baton/internal/child"
)

// grant is what the client reports of a new lease.
type grant struct {
	token int64
	at    time.Time
	ttl   time.Duration // as the store granted it
}

// observeGrant queues each grant for awaitGrant. It makes room by dropping the
// oldest, since a grant for a tick that has already run is never awaited.
func (r *runner) observeGrant(event baton.Event) {
	if event.Kind != baton.EventAcquired {
		return
	}
	for {
		select {
		case r.grants <- grant{event.Token, time.Now(), event.TTL}:
			return
		default:
		}
		select {
		case <-r.grants:
		default:
		}
	}
}

// awaitGrant sets r.granted to the grant of a lease. It reports false if the
// lease ends first.
func (r *runner) awaitGrant(lease *baton.Lease) bool {
	for r.granted.token != lease.Token() {
		select {
		case r.granted = <-r.grants:
		case <-lease.Context().Done():
			return false
		}
	}
	return true
}

// deadline returns a function that gives the command's deadline: KILL when the
// lease ends, and TERM a grace before. After the lease has ended, the function
// repeats its last answer.
func (r *runner) deadline(lease *baton.Lease) func() child.Deadline {
	last := child.Deadline{Term: r.granted.at, Kill: r.granted.at}
	return func() child.Deadline {
		if end := lease.ValidUntil(); lease.Err() == nil {
			last = child.Deadline{Term: end.Add(-r.graceTime()), Kill: end}
			if r.nearMaxHold(end) {
				last.Term = end.Add(-r.maxHoldGrace())
			}
		}
		return last
	}
}

// deadlinePoll is how often the deadline is read. A renewal reaches the guardian
// up to this much later.
func (r *runner) deadlinePoll() time.Duration { return min(r.granted.ttl/100, time.Second) }

// graceTime returns the time from TERM to KILL.
func (r *runner) graceTime() time.Duration {
	if longest := r.granted.ttl / 3; !r.grace.given || r.grace.value > longest {
		return longest
	}
	return r.grace.value
}

// maxHoldGrace returns the time from TERM to KILL at the end of --max-hold. It is
// at most a tenth of that, so that most of a short --max-hold is left for work.
func (r *runner) maxHoldGrace() time.Duration { return min(r.graceTime(), r.maxHold.value/10) }

// nearMaxHold reports whether t is within the grace at the end of --max-hold, or later.
func (r *runner) nearMaxHold(t time.Time) bool {
	return r.maxHold.given && t.Sub(r.granted.at) >= r.maxHold.value-r.maxHoldGrace()
}
