package gateway

import (
	"context"
	"errors"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/core/remote"
)

// These are reasons to stop a claim, as are errDraining and errNoAnswer.
var (
	errDeleted = errors.New("the caller deleted its claim")
	errSilent  = errors.New("the caller stopped renewing its claim at the gateway")
	errMoved   = errors.New("the claim goes on without this gateway")
)

// claim is one caller's acquire, and then its lease. [claim.stop] is the only way in
// which the gateway frees its name.
//
// Its methods need the table's mutex, except those in acquire.go and expire.
type claim struct {
	terms
	id      string
	table   *table
	created time.Time
	cancel  context.CancelFunc // ends the context of the acquire
	remote  *remote.Claim      // nil if the claim is pinned
	shared  bool               // other gateways that are asked for it join with the same id

	// The table's mutex guards the rest.
	changed    signal
	queued     bool   // the store has said that the claim must wait
	waitReason string // why, if not for another claim
	marking    bool   // the name is granted, and Once is about to mark the tick
	lease      *baton.Lease
	leased     time.Time   // when it got the lease
	ticket     string      // set with the lease, if the claim came in a batch
	requests   int         // how many are waiting for an answer
	lastHeard  time.Time   // when the latest request arrived
	lastSeen   time.Time   // when the latest request ended
	promised   time.Time   // when the last validity that was given ends; zero if none was
	timer      *time.Timer // calls expire
	stopReason error
	runErr     error    // the caller's report of a failed run
	outcome    *outcome // set when the claim has ended

	listening
}

func (c *claim) pinned() bool { return c.remote == nil }

// handedOver reports whether the caller has been sent a ticket with which to move.
func (c *claim) handedOver() bool { return !c.pinned() && !c.promised.IsZero() }

// attend keeps the claim for as long as a request for it is open. A call of
// leaveUnattended must follow.
func (c *claim) attend(received time.Time) {
	c.lastHeard = later(c.lastHeard, received)
	c.requests++
	if c.marking && c.lease == nil {
		c.changed.send() // for awaitCaller
	}
}

func (c *claim) leaveUnattended() {
	c.requests--
	c.lastSeen = time.Now()
	c.setTimer()
}

// setTimer does nothing while a request is open. The last request to end calls it again.
func (c *claim) setTimer() {
	if c.requests == 0 && c.stopReason == nil && c.outcome == nil {
		c.timer.Reset(time.Until(c.expiry()))
	}
}

// expiry returns when the claim is to be stopped, unless its caller asks again.
func (c *claim) expiry() time.Time {
	switch {
	case c.pinned() && c.promised.IsZero():
		return c.lastHeard.Add(longestSilence(c.ttl))
	case c.pinned():
		return c.promised.Add(grace(c.ttl))
	case c.handedOver() && c.table.handedOver > maxLingering:
		return c.leased
	case c.handedOver():
		return c.leased.Add(linger(c.ttl))
	case c.lease != nil && !c.shared:
		// The caller may be waiting behind this claim, with one that another gateway made.
		return later(c.leased, c.lastSeen).Add(unclaimedGrant)
	}
	return c.lastSeen.Add(longestAbsence(c.ttl))
}

// expire stops the claim if its time has come. A request that is still open sets
// the timer again when it ends.
func (c *claim) expire() {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	switch {
	case c.requests > 0 || c.outcome != nil:
	case time.Now().Before(c.expiry()):
		c.setTimer() // the expiry has moved, as when fewer leases linger
	case c.pinned():
		c.stop(errSilent)
	default:
		c.stop(errMoved)
	}
}

// stop ends the acquire or the lease. No validity is given afterwards. A claim that
// may have moved leaves the store only for errDeleted.
func (c *claim) stop(reason error) {
	if c.stopReason != nil {
		return
	}
	c.stopReason = reason
	if !c.pinned() && errors.Is(reason, errDeleted) {
		c.remote.Keep.Store(false)
	}
	if errors.Is(reason, errMoved) {
		c.table.forget(c)
	}
	if c.cancel(); c.lease != nil && !c.isRun() {
		c.table.workers.start(c.release)
	}
}

// notify wakes the requests that wait for news of the claim.
func (c *claim) notify() {
	c.changed.send()
	c.tellListener()
}

// promise tells the caller of a pinned claim that it holds, and records for how long
// it may rely on that.
func (c *claim) promise(received, now time.Time) standing {
	// Counting from the request ends a dead caller's claim one TTL after its last
	// sign of life. Half a TTL from now is later only if the store was slow to grant.
	until := later(received.Add(longestValidity(c.ttl)), now.Add(c.ttl/2))
	// If the gateway dies now, the store keeps the name for longer than this.
	until = earlier(until, c.lease.ValidUntil())
	if freeBy := c.table.freeBy; !freeBy.IsZero() {
		until = earlier(until, later(c.promised, freeBy.Add(-grace(c.ttl))))
	}
	if until.Sub(now) < time.Millisecond || c.lease.Err() != nil {
		return standing{state: lost}
	}
	c.promised = later(c.promised, until)
	if c.table.otherClocks {
		until = until.Add(-until.Sub(received) / 10) // the library's margin; the grace alone is less
	}
	renewAt := now.Add(max(until.Sub(now)/3, minRenewalBlock))
	return standing{state: held, tokens: c.tokens(), until: until, renewAt: renewAt, ticket: c.ticket}
}

// handOver gives the caller the ticket of a claim that can move.
func (c *claim) handOver(now time.Time) standing {
	c.remote.Keep.Store(true) // first, so that a lease which is still valid below sends no Leave
	until := c.lease.ValidUntil()
	if c.lease.Err() != nil {
		return standing{state: lost}
	}
	if c.promised.IsZero() {
		c.table.handedOver++
	}
	c.promised = until
	c.setTimer()
	s := standing{state: granted, until: until, ticket: c.ticket}
	if !c.isRun() {
		s.state, s.tokens, s.renewAt = held, c.tokens(), c.table.nextRenewal(until, now)
		if c.ttl > unconfirmedTTL {
			s.renewAt = earlier(s.renewAt, now.Add(confirmAfter))
		}
		if c.maxHold > 0 {
			s.until = earlier(until, c.leased.Add(c.maxHold))
		}
	}
	return s
}

func (c *claim) tokens() []int64 {
	if !c.all {
		return []int64{c.lease.Token()}
	}
	var tokens []int64
	byName := c.lease.Tokens()
	for _, name := range c.names() {
		tokens = append(tokens, byName[name])
	}
	return tokens
}
