package baton

import (
	"math/rand/v2"
	"time"
)

const (
	// tries is how many calls in a row must fail before any is reported. One
	// broken connection, or a pause of this process, is not an outage.
	tries = 3

	// firstAnswer is the least time that a bounded wait gives the store to
	// answer at all, so that a short wait is never worse than a try.
	firstAnswer = 500 * time.Millisecond

	// A call counts as hung, when a wait ends, after hungAfter; or after
	// hungUnanswered if there is no earlier answer to go by.
	hungAfter      = 500 * time.Millisecond
	hungUnanswered = 25 * time.Millisecond

	// A release waits for the store as long as its claim could block others,
	// within these bounds. After that it goes on in the background.
	minReleaseWait = 500 * time.Millisecond
	maxReleaseWait = 5 * time.Second

	// cleanUpWait is how long a failed acquire waits for its claim to go.
	cleanUpWait = 100 * time.Millisecond

	// closeTimeout bounds the wait for a driver's goroutines and sessions.
	closeTimeout = 2 * time.Second

	// clockJump is the difference between the wall and monotonic clocks that
	// means a suspend or a step, rather than drift.
	clockJump = 20 * time.Millisecond
)

// margin is the part of a TTL that is not trusted. It covers clocks that run
// at different rates, and the time that a holder takes to stop.
func margin(ttl time.Duration) time.Duration { return ttl / 10 }

// renewEvery leaves time to retry a renewal before the lease ends.
func renewEvery(ttl time.Duration) time.Duration { return ttl / 3 }

// overdue is how long a step may go unanswered before it is sent again.
func overdue(ttl time.Duration) time.Duration {
	return min(max(ttl/6, 100*time.Millisecond), 2*time.Second)
}

// patience is how long an acquire puts up with a store that does not answer.
// It has a floor, since connecting can take longer than the shortest TTL.
func patience(ttl time.Duration) time.Duration { return max(ttl, time.Second) }

// stepTimeout is when a driver drops a call. It is well past overdue, since a
// late answer still counts.
func stepTimeout(ttl time.Duration) time.Duration {
	return min(max(ttl, 2*time.Second), 10*time.Second)
}

// backoff is the pause after so many failures in a row.
func backoff(failures int, ttl time.Duration) time.Duration {
	d := min(time.Millisecond<<(2*min(failures, 8)), ttl/10, 500*time.Millisecond)
	return d/2 + rand.N(d/2)
}

// until returns the time left before t by whichever clock has less of it. The
// monotonic clock stands still while a machine is suspended; the store's does not.
func until(t, now time.Time) time.Duration {
	return min(t.Sub(now), t.Round(0).Sub(now.Round(0)))
}
