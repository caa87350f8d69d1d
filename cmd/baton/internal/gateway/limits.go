package gateway

import (
	"time"

	"github.com/baton/baton/internal/core/seam"
)

// The limits on what a caller sends. docs/gateway.md states them.
const (
	maxBody      = 16 << 10 // of a request for one claim
	maxBatchBody = 16 << 20
	maxEntries   = 20_000 // the claims or the jobs of one request
	maxNames     = 1000   // of one claim, as in the library
	maxHeader    = 16 << 10
	maxBlock     = 10 * time.Second

	readTimeout    = 5 * time.Second  // for a request's header, and again for its body
	requestTimeout = 60 * time.Second // for a whole request and its answer
	idleTimeout    = 60 * time.Second // between the requests of a connection
)

const (
	defaultTTL = 15 * time.Second
	minTTL     = 100 * time.Millisecond
	maxTTL     = 7 * 24 * time.Hour

	// firstAnswerWait is how long a new claim waits for the store to say anything
	// of it, however short block_ms is. A free name is thus answered with "held",
	// and "waiting" always means that the store has answered.
	firstAnswerWait = 3 * time.Second

	// readyWait fits in the second that Kubernetes gives a probe by default. The
	// ping goes on until pingTimeout, so that a slow connection is still made.
	readyWait   = 900 * time.Millisecond
	pingTimeout = 5 * time.Second

	// flushWait is how long a gateway that has drained waits for its last answers to be sent.
	flushWait = 250 * time.Millisecond

	// minRenewalBlock keeps a holder whose validity cannot be extended from asking in a tight loop.
	minRenewalBlock = 10 * time.Millisecond
)

// These are for the claims that come in batches.
const (
	// unconfirmedTTL is the longest TTL of a claim whose caller has not sent its ticket
	// back. So a caller that has gone, or a request that arrives after its release,
	// blocks a name no longer than that. The caller is asked to after confirmAfter.
	unconfirmedTTL = seam.MaxWaitTTL
	confirmAfter   = 100 * time.Millisecond

	// unclaimedGrant is how long a grant waits for its caller to ask for it, where
	// each gateway makes a claim of its own.
	unclaimedGrant = 400 * time.Millisecond

	// A request that listens blocks for longestListen at most. For roamingTime after its
	// client seems to have used another gateway, it blocks for roamingBlock.
	longestListen = time.Second
	roamingBlock  = 100 * time.Millisecond
	roamingTime   = 3 * time.Second

	// A batch begins tasksAtOnce entries, and the next when those are done or stuck for slowTasks.
	tasksAtOnce = 256
	slowTasks   = 100 * time.Millisecond

	// maxLingering bounds the memory of the leases that are kept for a quick release; see linger.
	maxLingering = 1000

	maxErrands  = 5 * maxEntries
	errandKept  = 2 * time.Second // how long a result waits for the repeat of its request
	errandPause = 100 * time.Millisecond
)

// errandTimeout is when an errand gives up. By then its caller has asked again, or has gone.
func errandTimeout(ttl time.Duration) time.Duration {
	return min(max(ttl, 3*time.Second), unconfirmedTTL)
}

// longestAbsence is how long a gateway goes on renewing a waiter that can move, after
// the last request for it has ended. It leaves time for a request that listens to end.
func longestAbsence(ttl time.Duration) time.Duration {
	return min(longestBlock(ttl), longestListen) + 500*time.Millisecond
}

// linger is how long a gateway keeps a lease that can move. A release in that time
// takes one call of the store rather than two. It ends before the first renewal is due.
func linger(ttl time.Duration) time.Duration { return min(ttl/5, time.Second) }

// longestBlock is how long a request may go unanswered. A request is the only
// sign that its caller lives, so the caller must be made to send the next in time.
func longestBlock(ttl time.Duration) time.Duration { return min(ttl/3, maxBlock) }

// longestSilence is how long after its last request a caller that has not been
// told of a grant keeps its claim. It leaves a second of the promised 15 for the removal.
func longestSilence(ttl time.Duration) time.Duration {
	return min(max(ttl, time.Second), 14*time.Second)
}

// longestValidity leaves a tenth of the TTL untrusted, as the library does.
func longestValidity(ttl time.Duration) time.Duration { return ttl - ttl/10 }

// grace is how long a name stays taken after the last validity has passed. It
// covers a caller's clock that runs slow, and the time that the caller takes to stop.
func grace(ttl time.Duration) time.Duration { return min(ttl/10, 500*time.Millisecond+ttl/1000) }

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
