package gateway

import "time"

// The limits on what a caller sends. docs/gateway.md states them.
const (
	maxBody   = 16 << 10
	maxHeader = 16 << 10

	// spareConnections is how many connections are allowed besides one for each claim.
	spareConnections = 1000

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

// longestBlock is how long a request may go unanswered. A request is the only
// sign that its caller lives, so the caller must be made to send the next in time.
func longestBlock(ttl time.Duration) time.Duration { return min(ttl/3, 10*time.Second) }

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
