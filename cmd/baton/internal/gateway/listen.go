package gateway

import (
	"context"
	"slices"
	"time"
)

// This file answers the batches with "listen". A client keeps one of them open for all
// its waiters, and it also reports those that began to wait after it was sent. So a new
// waiter costs the client no connection. The methods need the table's mutex.

// client is a process that sends batches. The table keeps it while it has claims here,
// or listens.
type client struct {
	id        string
	table     *table
	claims    map[*claim]bool
	listeners int
	news      []*claim
	changed   signal
	answerBy  time.Time // when a request that listens must be answered
	roamUntil time.Time // until when it is taken to use other gateways too
}

// listening is a claim's link with the client that waits for it.
type listening struct {
	client *client
	told   state // what the caller was last told
	listed bool  // it has been in a request that listens
}

func (s state) waits() bool { return s == waiting || s == pending }

func (t *table) clientOf(id string) *client {
	c := t.clients[id]
	if c == nil {
		c = &client{id: id, table: t, claims: map[*claim]bool{}}
		t.clients[id] = c
	}
	return c
}

func (c *client) dropIfUnused() {
	if c.listeners+len(c.claims) == 0 {
		delete(c.table.clients, c.id)
	}
}

// setClient links the claim with a client, or with none.
func (c *claim) setClient(to *client) {
	if c.client != nil && c.client != to {
		delete(c.client.claims, c)
		c.client.dropIfUnused()
	}
	if c.client = to; to != nil {
		to.claims[c] = true
	}
}

// setTold notes what the caller is being told. If the claim waits, the client's open
// request must end in time for the next one to keep the claim alive.
func (c *claim) setTold(s state, now time.Time) {
	c.told = s
	if by := now.Add(longestBlock(c.ttl)); s.waits() && c.client != nil && by.Before(c.client.answerBy) {
		c.client.answerBy = by
		c.client.changed.send()
	}
}

// tellListener passes on that a claim has stopped waiting.
func (c *claim) tellListener() {
	if c.client != nil && c.told.waits() && c.hasNews() && len(c.client.news) < maxEntries {
		c.client.news = append(c.client.news, c)
		c.client.changed.send()
	}
}

// listen answers as soon as a claim of the client has stopped waiting, or when the
// batch has blocked for long enough.
func (t *table) listen(ctx context.Context, b *batch) (batchAnswer, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	from := t.clientOf(b.client)
	from.listeners++
	defer func() {
		from.listeners--
		from.dropIfUnused()
	}()

	tasks := make([]task, len(b.entries))
	defer leaveUnattended(tasks)
	block, ready := min(b.block, longestListen), false
	for i := range b.entries {
		k := t.begin(&b.entries[i], b)
		if tasks[i] = k; k.claim != nil {
			block = min(block, k.claim.beListened(b.received))
		}
		ready = ready || (k.claim != nil && k.claim.hasNews()) || (k.claim == nil && !k.known.state.waits())
	}
	from.dropUnlisted(b.received)
	from.answerBy = b.received.Add(block)
	for !ready && !from.hasNews() && time.Now().Before(from.answerBy) {
		if err := t.sleep(ctx, &from.changed, from.answerBy); err != nil {
			return batchAnswer{}, err
		}
	}
	return batchAnswer{from.changes(b, tasks)}, nil
}

// beListened prepares the claim for a request that lists it, and returns how long
// that request may block.
//
// Behind a balancer, the store may tell one gateway of a grant while the client
// listens at another. So a client that has been elsewhere is made to come round often.
func (c *claim) beListened(now time.Time) time.Duration {
	if c.told == "" || (c.listed && now.Sub(c.lastSeen) > roamingBlock/2) {
		c.client.roamUntil = now.Add(roamingTime)
	}
	if c.listed = true; c.told == "" {
		c.told = pending
	}
	if now.Before(c.client.roamUntil) {
		return min(longestBlock(c.ttl), roamingBlock)
	}
	return longestBlock(c.ttl)
}

// dropUnlisted stops the waiters that are this gateway's own, and that the client no
// longer listens for. The client has ended them at another gateway.
func (c *client) dropUnlisted(now time.Time) {
	for k := range c.claims {
		if !k.shared && !k.pinned() && !k.handedOver() && k.requests == 0 && (k.listed || now.Sub(k.lastSeen) > roamingBlock) {
			k.stop(errMoved)
		}
	}
}

// mayBeUnwanted reports whether the claim has a grant that only its ticket could
// release. The client may have ended the claim at another gateway meanwhile, and would
// then ignore the ticket. So it must first ask for the claim again.
func (c *claim) mayBeUnwanted() bool {
	return !c.shared && !c.pinned() && c.lease != nil && c.outcome == nil && !c.handedOver()
}

// hasNews drops the news that the client has heard meanwhile, and reports whether any is left.
func (c *client) hasNews() bool {
	c.news = slices.DeleteFunc(c.news, func(k *claim) bool {
		return !k.told.waits() || (k.outcome != nil && (k.outcome.state == released || k.outcome.state == pending))
	})
	return len(c.news) > 0
}

// changes returns the answers for the entries that have news, and for the client's
// other claims that have stopped waiting.
func (c *client) changes(b *batch, tasks []task) []entryAnswer {
	answers, now := []entryAnswer{}, time.Now()
	for i, k := range tasks {
		e, told := &b.entries[i], state("")
		if k.claim != nil {
			if told = k.claim.told; k.claim.mayBeUnwanted() && k.claim.leased.After(b.received) {
				continue
			}
		}
		if s := c.table.collect(k, b.received, now); s.state != told || !s.state.waits() {
			answers = append(answers, s.entryAnswer(e.id, &e.terms, b.received, now))
		}
	}
	news := c.news
	c.news = nil
	for _, k := range news {
		switch {
		case !k.told.waits():
		case k.mayBeUnwanted():
			c.roamUntil = now.Add(roamingTime) // in case the next request is too early to list it
		case now.Sub(b.received) > k.ttl/2:
			c.news = append(c.news, k) // a validity counts from the request, so it needs a newer one
		default:
			if s := k.tell(b.received, now); !s.state.waits() {
				answers = append(answers, s.entryAnswer(k.id, &k.terms, b.received, now))
			}
		}
	}
	return answers
}
