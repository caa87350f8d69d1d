package gateway

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/core/engine"
	"github.com/baton/baton/internal/core/remote"
	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/core/tuning"
)

// table has the gateway's claims, by the ids that their callers chose.
type table struct {
	locks        *baton.Client
	driver       seam.Driver
	traits       seam.Traits
	sharesClaims bool // on this store, gateways that join with one id can have one claim
	otherClocks  bool // callers may be on other machines
	maxClaims    int
	connections  *connections
	endings      *endings
	workers      workers

	// mu guards the fields below, and every claim, outcome, client and errand.
	mu         sync.Mutex
	live       map[string]*claim
	pinned     int // how many of the live claims are
	handedOver int // the same
	ended      outcomes
	clients    map[string]*client
	errands    map[errandKey]*errand
	freeBy     time.Time     // when the names are to be free; zero until the gateway drains
	emptied    chan struct{} // closed when the last pinned claim of a draining gateway has ended
	grants     int64
	renewals   int64
}

func newTable(locks *baton.Client, config Config, connections *connections, endings *endings) *table {
	driver := tuning.Driver(locks)
	return &table{
		locks: locks, driver: driver, traits: driver.Traits(), sharesClaims: engine.SharesClaims(driver.Traits()),
		otherClocks: config.Access.Token != "", maxClaims: config.MaxClaims, connections: connections, endings: endings, workers: make(workers),
		live: map[string]*claim{}, clients: map[string]*client{}, errands: map[errandKey]*errand{},
	}
}

// findOrStart returns the claim with an id, or how it has ended. It makes the claim
// if there is neither. It needs the mutex.
func (t *table) findOrStart(id string, terms terms) (*claim, *outcome, error) {
	if c := t.live[id]; c != nil {
		if c.identity() != terms.identity() {
			return nil, nil, errIDInUse
		}
		return c, nil, nil
	}
	pinned := !terms.batched || t.traits.NoHandles
	switch o := t.ended.find(id); {
	case o != nil && !o.allowsRetry() && o.conflictsWith(terms):
		return nil, nil, errIDInUse
	case o != nil && !o.allowsRetry():
		return nil, o, nil
	case pinned && !t.freeBy.IsZero():
		return nil, nil, errDraining
	case len(t.live)-t.handedOver >= t.maxClaims:
		return nil, nil, refuseForNow(http.StatusTooManyRequests, "the gateway has its limit of %d claims; --max-claims raises it", t.maxClaims)
	case !terms.batched && !t.connections.haveRoomBeside(t.pinned):
		return nil, nil, errFewFiles
	}
	return t.start(id, terms, pinned), nil, nil
}

// shares reports whether all gateways use the same id in the store for a claim with these
// terms. A claim of several names gives some up while it waits. That is safe only if no
// other gateway can have granted them, so each gateway uses ids of its own for it.
func (t *table) shares(terms *terms) bool { return t.sharesClaims && !terms.hasSeveralNames() }

func (t *table) start(id string, terms terms, pinned bool) *claim {
	ctx, cancel := context.WithCancel(context.Background()) // a claim outlives the request that made it
	c := &claim{terms: terms, id: id, table: t, created: time.Now(), cancel: cancel}
	if pinned {
		t.pinned++
	} else {
		c.remote, c.shared = new(remote.Claim), t.shares(&c.terms)
		c.remote.NewID = func(name string) string { return newStoreID(id, name, c.shared) }
		// A claim that no other gateway can find is this one's to remove, until its caller has the ticket.
		c.remote.Keep.Store(c.shared)
	}
	c.timer = time.AfterFunc(longestSilence(c.ttl), c.expire)
	t.live[id] = c
	t.workers.start(func() { c.acquire(ctx) })
	return c
}

// delete ends a claim, and answers once it has left the store.
func (t *table) delete(ctx context.Context, id string, runErr error) (state, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c := t.live[id]; c != nil {
		if err := t.deleteLive(ctx, c, runErr); err != nil {
			return "", err
		}
	}
	switch o := t.ended.find(id); {
	case o == nil || o.state == failed:
		t.ended.add(id, &outcome{state: released}) // the request that makes it may still be on the way
	case o.state == lost:
		return lost, nil
	case o.unreleased != nil:
		return t.releaseAgain(ctx, o.unreleased)
	}
	return released, nil
}

// deleteLive stops a claim and waits for its outcome. It needs the mutex.
func (t *table) deleteLive(ctx context.Context, c *claim, runErr error) error {
	if c.stopReason == nil {
		c.runErr = runErr
		c.stop(errDeleted)
	}
	for c.outcome == nil {
		if err := t.sleep(ctx, &c.changed, time.Time{}); err != nil {
			return err
		}
	}
	return c.outcome.removalErr
}

// releaseAgain asks whether a release that failed has since reached the store.
// It unlocks the table meanwhile.
func (t *table) releaseAgain(ctx context.Context, lease *baton.Lease) (state, error) {
	t.mu.Unlock()
	defer t.mu.Lock()
	err := lease.Release(ctx)
	if errors.Is(err, baton.ErrLost) {
		return lost, nil
	}
	return released, err
}

// finish replaces a claim with its outcome. The error is that of its acquire,
// its release or its call of Once.
func (t *table) finish(c *claim, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c.cancel()
	c.outcome = outcomeOf(c, err)
	c.notify()
	if t.live[c.id] != c {
		return // it has moved, and has not ended
	}
	t.forget(c)
	t.ended.add(c.id, c.outcome)
	// A waiter that has vanished has most likely ended at another gateway, which counts it.
	if c.pinned() || c.lease != nil || c.outcome.state != lost {
		t.endings.add(endingOf(c))
	}
}

// forget takes a claim out of the table. It needs the mutex.
func (t *table) forget(c *claim) {
	c.timer.Stop()
	c.setClient(nil)
	delete(t.live, c.id)
	if c.handedOver() {
		t.handedOver--
	}
	if c.pinned() {
		if t.pinned--; t.pinned == 0 && t.emptied != nil {
			close(t.emptied)
		}
	}
}

// drain turns away new pinned claims and those that wait, and waits up to limit for
// the pinned holders to finish. It returns how many remain. The other claims are
// served to the end, and carry on elsewhere.
func (t *table) drain(limit time.Duration) int {
	t.mu.Lock()
	// Validities stop a little short of the limit, so that there is time to release the names.
	t.freeBy = time.Now().Add(limit - min(limit/10, 500*time.Millisecond))
	emptied := make(chan struct{})
	t.emptied = emptied
	if t.pinned == 0 {
		close(emptied)
	}
	for _, c := range t.live {
		// A tick that is marked cannot go to another caller, so its caller may still run it.
		if c.pinned() && c.promised.IsZero() && !c.marking {
			c.stop(errDraining)
		}
	}
	t.mu.Unlock()

	select {
	case <-emptied:
	case <-time.After(limit):
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.pinned
}

func (t *table) isDraining() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.freeBy.IsZero()
}

// signal wakes those that sleep on it. The table's mutex guards it.
type signal struct{ c chan struct{} }

func (s *signal) send() {
	if s.c != nil {
		close(s.c)
		s.c = nil
	}
}

// sleep unlocks the table until the signal is sent, ctx ends, or it is time to
// wake. A zero time never comes.
func (t *table) sleep(ctx context.Context, s *signal, wake time.Time) error {
	if s.c == nil {
		s.c = make(chan struct{})
	}
	sent := s.c
	t.mu.Unlock()
	defer t.mu.Lock()
	var due <-chan time.Time
	if !wake.IsZero() {
		timer := time.NewTimer(time.Until(wake))
		defer timer.Stop()
		due = timer.C
	}
	select {
	case <-sent:
	case <-due:
	case <-ctx.Done():
	}
	return ctx.Err()
}
