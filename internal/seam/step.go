package seam

import (
	"sync/atomic"
	"time"
)

// FallbackPoll is how long a waiter near the head of a queue goes without
// asking, in case a wake-up is lost or the holder is of a kind that sends none.
const FallbackPoll = 750 * time.Millisecond

// Mode says with which other claims a claim can hold.
type Mode struct {
	Shared bool
	Weight int // at least 1
	Limit  int // 0 unless the claim is a semaphore's; at most math.MaxInt32
}

// Claim is one client's place in the queue of a name. The core has checked
// every field, and changes none.
type Claim struct {
	Mode
	Name  string
	ID    string        // random, of the characters A-Z and 2-7
	Owner string        // up to 256 bytes of UTF-8 without control characters
	Tick  int64         // Unix milliseconds if Once made the claim, else 0
	TTL   time.Duration // whole milliseconds

	// Data is the driver's, to keep what it knows of the claim. The driver
	// guards it, since steps of one claim can overlap.
	Data any
}

// Op is a kind of step. Each is idempotent on the claim's id. Each first drops
// the expired claims in its way, and grants and wakes those that then hold.
// A grant never extends a claim.
type Op uint8

const (
	// Join appends the claim to the queue, or renews it if it is there. It
	// answers Held or Waiting, or Busy if the queue is full.
	Join Op = iota + 1

	// Try is a Join that answers Busy and stores nothing rather than wait.
	Try

	// Renew restarts the claim's TTL, and never creates or revives a claim.
	// It answers Held, Waiting or Gone.
	Renew

	// Poll answers as Renew does, and need not extend the claim.
	Poll

	// Leave removes the claim. It answers Left, or Gone if it is certain that
	// the claim had ended before this step.
	Leave
)

// Step is one atomic operation on a claim.
//
// The core sends one step of a claim at a time, with two exceptions: it
// repeats a step that is overdue without waiting for the first, and a Leave
// does not wait for a Renew, a Poll or an overdue Join. When a Join is done
// after a Leave was sent, another Leave follows.
type Step struct {
	Op    Op
	Claim *Claim

	// Again is set if a step with this Op may have been applied to the claim
	// already, unknown to the core.
	Again bool

	// Deadline is when the driver should give up on the step.
	Deadline time.Time

	// Done takes the outcome, exactly once, on any goroutine. It may submit
	// steps, so the driver must not hold a lock that Submit takes.
	Done func(Result, error)

	// Line, if not nil, is where a driver that has several lines of steps names
	// this one's, so that it does not seem to hang when another moves faster.
	Line *atomic.Pointer[Progress]
}

// State is where a claim stands after a step.
type State uint8

// The zero State is no answer, so that a forgotten one grants nothing.
const (
	Held State = iota + 1
	Waiting
	Busy
	Gone
	Left
)

// Result is the outcome of a step.
type Result struct {
	State State

	// Token is the fencing token of a Held claim, the same in every answer.
	Token int64

	// TTL is positive if the step restarted the claim's expiry: the store
	// keeps the claim for at least this long, counted from Submit.
	TTL time.Duration

	// Poll is when a Waiting claim should ask again if it is not woken.
	// Zero means at its next renewal.
	Poll time.Duration

	// Reason explains a Waiting or Busy whose cause is not another claim.
	Reason string
}

// PollAfter returns the [Result.Poll] of a waiter with so many claims ahead of
// it, of which the first to expire does so after expiry (0 if unknown). Those
// far back ask seldom, so a long queue adds little load.
func PollAfter(ahead int, expiry time.Duration) time.Duration {
	const near = 16
	poll := FallbackPoll * time.Duration(1+ahead/near)
	if ahead < near && expiry > 0 {
		return min(poll, expiry+time.Millisecond)
	}
	return poll
}

// MarkResult is the outcome of [Driver.Mark].
type MarkResult uint8

const (
	// Marked says that the mark is at the tick, and this claim put it there.
	Marked MarkResult = iota + 1
	// Passed says that another claim put the mark at or past the tick.
	Passed
	// NotHeld says that the claim does not hold, and nothing changed.
	NotHeld
)
