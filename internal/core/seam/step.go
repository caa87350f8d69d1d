package seam

import (
	"sync/atomic"
	"time"
)

// FallbackPoll is how often a waiter near the head of a queue asks the store for
// its state. A wake-up can be lost, and a holder that is not Baton sends none.
const FallbackPoll = 750 * time.Millisecond

// MaxWaitTTL is the longest that a dead waiter should stay in a queue; see
// [Claim.WaitTTL].
const MaxWaitTTL = 15 * time.Second

// Mode says with which other claims a claim can hold.
type Mode struct {
	Shared bool
	Weight int // at least 1
	Limit  int // 0 unless the claim is a semaphore's; at most math.MaxInt32
}

// Claim is one client's place in the queue of a name. The engine has checked
// every field, and changes none after the first step.
type Claim struct {
	Mode
	Name  string
	ID    string        // random, of the characters A-Z and 2-7
	Owner string        // up to 256 bytes of UTF-8 without control characters
	Tick  int64         // Unix milliseconds if Once made the claim, else 0
	TTL   time.Duration // whole milliseconds, and at most seven days

	// Resumed is set if the claim comes from a handle; see [Step.Detach]. No
	// Join or Try is ever sent for it. Several resumed claims may have the same
	// ID, in one client or in many.
	Resumed bool

	// Movable is set if a gateway makes the claim for a caller that keeps renewing
	// it, through any client. Other clients may send steps with its ID, each with a
	// TTL of its own, and this one may stop without a Leave. Since it can be taken
	// back, a [Step.Detach] need not make it durable.
	Movable bool

	// Location is the [Result.Location] that the handle of a resumed claim
	// carries. It comes from outside the process, so the driver must check it.
	Location string

	// Data is the driver's, to keep what it knows of the claim. The driver
	// guards it, since steps of one claim can overlap.
	Data any
}

// WaitTTL returns the TTL that a store may apply for as long as the claim
// waits, so that a dead waiter with a long TTL does not block the name for all
// of it. The store must choose by the claim's state when it applies a step, and
// give a claim that holds its whole TTL. A delayed step then never shortens a lease.
func (c *Claim) WaitTTL() time.Duration { return min(c.TTL, MaxWaitTTL) }

// Op is a kind of step. Repeating a step for the same claim id is harmless. Every
// step first drops the expired claims in its way, and then grants and wakes the
// waiters whose turn has come.
// A grant never extends a claim, and no step brings its expiry forward.
type Op uint8

const (
	// Join appends the claim to the queue, or renews it if it is there. It
	// answers Held or Waiting, or Busy if the queue is full.
	Join Op = iota + 1

	// Try is a Join that answers Busy and stores nothing rather than wait.
	Try

	// Renew restarts the claim's TTL, and never creates or revives a claim, but
	// for a [TakeBack]. It answers Held, Waiting or Gone.
	Renew

	// Poll answers as Renew does, and need not extend the claim.
	Poll

	// Leave removes the claim. It answers Gone if the claim was not there, and
	// Left if it was or if the store cannot tell. The engine disregards a Gone
	// that an earlier Leave of its own can explain.
	Leave
)

// Step is one atomic operation on a claim.
//
// The engine sends one step of a claim at a time, with two exceptions: it
// repeats a step that is overdue without waiting for the first, and a Leave
// does not wait for a Renew, a Poll or an overdue Join. If a Join finishes
// after a Leave was sent, the engine sends another Leave. So it does after a
// [TakeBack] that fails or is answered in a new epoch.
type Step struct {
	Op    Op
	Claim *Claim

	// Again is set if the engine has sent a step with this Op for the claim
	// before, so the store may already have applied it.
	Again bool

	// Detach is set on a Renew after which the claim may be left in the store,
	// for another client to resume. The claim must then last for its TTL with no
	// help from this client or its session, and the driver must keep nothing for
	// it outside [Claim.Data]. If the answer does not reach the engine in time,
	// further Renews and a Leave still follow, and must work.
	//
	// Nobody takes a detached claim back. If its TTL is longer than the guard, the
	// driver answers only once the store will not forget it, and refuses with a
	// [Permanent] error where that can never be so.
	Detach bool

	// TakeBack is set on the Renew of a holder whose lease is valid, if the store
	// has epochs.
	TakeBack TakeBack

	// Deadline is when the driver should give up on the step.
	Deadline time.Time

	// BlockUntil is set if the goroutine that calls Submit has nothing to do but
	// wait for this step. Submit may then make the call itself, which saves two
	// switches of goroutine, provided that it is sure to return by this time.
	BlockUntil time.Time

	// Done takes the outcome, exactly once, on any goroutine. It may submit
	// steps, so the driver must not hold a lock that Submit takes.
	Done func(Result, error)

	// Progress is for a driver that sends steps through several independent
	// backlogs, such as one for each server. The driver stores here the record of
	// the backlog that this step is in, so that the step is not judged to hang
	// just because another backlog moves faster. It may be nil.
	Progress *atomic.Pointer[Progress]
}

// MakesHandle reports whether the step detaches a claim that nobody can take back.
// The driver may then have to wait for the store's disk.
func (s *Step) MakesHandle() bool { return s.Detach && !s.Claim.Movable }

// State is where a claim stands after a step.
type State uint8

// The zero State is no answer, so that a forgotten one grants nothing.
const (
	Held State = iota + 1
	Waiting
	Busy
	Gone
	Left

	// Guarded says that the store may have forgotten claims, and grants nothing
	// for now. It can answer any step but a Leave; see guard.go.
	Guarded
)

// Result is the outcome of a step.
type Result struct {
	State State

	// Token is the fencing token of a Held claim, the same in every answer.
	Token int64

	// TTL is positive if the step restarted the claim's expiry: the store
	// keeps the claim for at least this long, counted from Submit.
	TTL time.Duration

	// Trust is the length of the guard if the store may forget this step, and
	// else zero. The engine counts on the claim for no longer, whatever the TTL.
	Trust time.Duration

	// Epoch names the store's present epoch, for a Held or Waiting claim. It is
	// zero on a store without a guard.
	Epoch int64

	// GuardLeft is how much longer the store will answer Guarded.
	GuardLeft time.Duration

	// ShortTTL is set if TTL is a [Claim.WaitTTL] that is less than the claim's
	// own. The engine then renews the claim before it hands out a grant.
	ShortTTL bool

	// Location answers a step with [Step.Detach]. It is what another client's
	// driver needs, besides the name and the id, to find the claim. Most stores
	// need nothing.
	Location string

	// Poll is when a Waiting claim should ask again if it is not woken.
	// Zero means at its next renewal.
	Poll time.Duration

	// Reason explains a Waiting or Busy whose cause is not another claim. For
	// Guarded it is a clause that says what happened, such as "Redis was flushed".
	Reason string
}

// PollAfter returns the [Result.Poll] of a waiter. Ahead is the number of claims
// before it, and expiry is the time until the first of them expires, or 0 if that
// is unknown. Waiters far back ask seldom, so a long queue adds little load.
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
	// InDoubt is Marked for a tick whose earlier mark the store may have
	// forgotten, so that the tick may have run already.
	InDoubt
)
