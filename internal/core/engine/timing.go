package engine

import (
	"math"
	"time"
)

const (
	// never is a delay that does not end.
	never time.Duration = math.MaxInt64

	// longest caps a wait or a hold, so that adding it to a time cannot overflow.
	longest = 100 * 365 * 24 * time.Hour

	// MinAttempts is how many calls in a row must fail before a caller is told.
	// One broken connection, or a pause of this process, is not an outage.
	MinAttempts = 3

	// FirstAnswer is the least time that a bounded wait gives the store to answer
	// at all, so that a short wait is never worse than a try.
	FirstAnswer = 500 * time.Millisecond

	// tryOutageLimit is how long a try puts up with a store that does not answer,
	// once the client has connected.
	tryOutageLimit = 2 * time.Second

	// HandleOutageLimit is how long detaching or resuming puts up with a store
	// that does not answer. The TTL of a handle can be days, so it is no guide.
	HandleOutageLimit = 15 * time.Second

	// detachTimeout is the least time that a store gets to put a handle on its disk.
	detachTimeout = 5 * time.Second

	// When a caller stops waiting, a call that has been out for hungAfter counts as
	// a failure of the store.
	hungAfter = 500 * time.Millisecond

	// FirstCallHungAfter replaces hungAfter if the store has told that caller nothing yet.
	FirstCallHungAfter = 25 * time.Millisecond

	// MaxReleaseWait and minReleaseWait bound a release's wait for the store, which
	// is as long as its claim could block others. After that it goes on in the background.
	MaxReleaseWait = 5 * time.Second
	minReleaseWait = 500 * time.Millisecond

	// clockJump is the least difference between the wall and monotonic clocks that
	// is taken for a suspend or a step of the clock, rather than for drift.
	clockJump = 20 * time.Millisecond

	// clockCheckInterval is the longest sleep while anything is scheduled, and so
	// how soon a suspend is noticed.
	clockCheckInterval = 250 * time.Millisecond
)

// margin is the part of a TTL that is not trusted. It covers clocks that run
// at different rates, and the time that a holder takes to stop.
func margin(ttl time.Duration) time.Duration { return ttl / 10 }

// renewalInterval leaves time to retry a renewal before the lease ends.
func (e *Engine) renewalInterval(ttl time.Duration) time.Duration {
	if e.Traits.Guard > 0 {
		ttl = min(ttl, e.Traits.Guard)
	}
	if e.Tuning.RenewOften && ttl >= 6*time.Second { // with less, the load outweighs the gain
		return ttl / 10
	}
	return ttl / 3
}

// Overdue is how long a call may go unanswered before it is sent again.
func Overdue(ttl time.Duration) time.Duration {
	return min(max(ttl/6, 100*time.Millisecond), 2*time.Second)
}

// OutageLimit is how long an acquire puts up with a store that does not answer.
// It has a floor, since connecting can take longer than the shortest TTL.
func OutageLimit(ttl time.Duration) time.Duration { return max(ttl, time.Second) }

// CallTimeout is when a driver drops a call. It is well past [Overdue], since a
// late answer still counts.
func CallTimeout(ttl time.Duration) time.Duration {
	return min(max(ttl, 2*time.Second), 10*time.Second)
}

// Backoff is the pause after so many failures in a row. The function random
// returns a duration from 0 up to its argument.
func Backoff(failures int, ttl time.Duration, random func(time.Duration) time.Duration) time.Duration {
	d := min(time.Millisecond<<(2*min(failures, 8)), ttl/10, 500*time.Millisecond)
	return d/2 + random(d/2)
}
