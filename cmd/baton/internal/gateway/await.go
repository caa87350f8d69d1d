package gateway

import (
	"context"
	"time"
)

// This file decides when a PUT or a renewal is answered, and with what. Its
// methods need the table's mutex.

// await answers a request as soon as there is news, or when it has blocked for long enough.
func (c *claim) await(ctx context.Context, r request) (answer, error) {
	r.block = min(r.block, longestBlock(c.ttl))
	c.lastHeard = later(c.lastHeard, r.received)
	c.requests++
	defer func() {
		c.requests--
		if c.stopReason == nil && c.outcome == nil {
			c.timer.Reset(time.Until(c.expiry()))
		}
	}()
	if c.marking && c.lease == nil {
		c.notify() // for awaitCaller
	}
	for c.outcome == nil {
		now, due := time.Now(), c.answerDue(r)
		switch {
		case c.stopReason != nil:
			due = time.Time{} // the outcome is on its way
		case c.lease != nil && c.lease.Err() != nil:
			return answer{State: lost}, nil
		case now.Before(due):
		case c.lease != nil:
			return c.promise(r.received, now), nil
		case c.queued || c.marking:
			return answer{State: waiting}, nil
		default:
			c.stop(errNoAnswer)
			continue
		}
		if err := c.sleep(ctx, due); err != nil {
			return answer{}, err
		}
	}
	return c.outcome.report()
}

// answerDue returns when a request is to be answered if the claim stays as it is.
func (c *claim) answerDue(r request) time.Time {
	switch {
	case c.lease == nil && (c.try || !c.queued):
		return later(r.received.Add(r.block), c.created.Add(firstAnswerWait))
	case c.lease == nil:
		return r.received.Add(r.block)
	case !r.renewal || c.promised.IsZero():
		return r.received // the grant is news; a caller that repeats its PUT has not heard it
	}
	// Leave the holder two thirds of its validity to receive the answer, or to ask again.
	return r.received.Add(min(r.block, max(c.promised.Sub(r.received)/3, minRenewalBlock)))
}

// promise tells the caller that it holds, and records for how long it may rely on that.
func (c *claim) promise(received, now time.Time) answer {
	// Counting from the request ends a dead caller's claim one TTL after its last
	// sign of life. Half a TTL from now is later only if the store was slow to grant.
	until := later(received.Add(longestValidity(c.ttl)), now.Add(c.ttl/2))
	// If the gateway dies now, the store keeps the name for longer than this.
	until = earlier(until, c.lease.ValidUntil())
	if freeBy := c.table.freeBy; !freeBy.IsZero() {
		until = earlier(until, later(c.promised, freeBy.Add(-grace(c.ttl))))
	}
	if until.Sub(now) < time.Millisecond || c.lease.Err() != nil {
		return answer{State: lost}
	}
	c.promised = later(c.promised, until)
	return answer{State: held, Token: c.lease.Token(), ValidMillis: until.Sub(received).Milliseconds()}
}
