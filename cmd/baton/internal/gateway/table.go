package gateway

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/baton/baton"
)

// table has the gateway's claims, by the ids that their callers chose.
type table struct {
	locks     *baton.Client
	maxClaims int

	// mu guards the fields below, and every claim and outcome.
	mu      sync.Mutex
	live    map[string]*claim
	ended   outcomes
	freeBy  time.Time     // when the names are to be free; zero until the gateway drains
	emptied chan struct{} // closed when the last claim of a draining gateway has ended
	grants  int64
	endings map[string]int64 // by the labels in endingLabels
}

func newTable(locks *baton.Client, maxClaims int) *table {
	return &table{locks: locks, maxClaims: maxClaims, live: map[string]*claim{}, endings: map[string]int64{}}
}

// put makes a claim, unless the request is a repetition, and answers for it.
func (t *table) put(ctx context.Context, r request, terms terms) (answer, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c := t.live[r.id]; c != nil {
		if c.terms != terms {
			return answer{}, errIDInUse
		}
		return c.await(ctx, r)
	}
	switch o := t.ended.find(r.id); {
	case o != nil && !o.allowsRetry() && o.conflictsWith(terms):
		return answer{}, errIDInUse
	case o != nil && !o.allowsRetry():
		return o.report()
	case !t.freeBy.IsZero():
		return answer{}, errDraining
	case len(t.live) >= t.maxClaims:
		return answer{}, refuseForNow(http.StatusTooManyRequests, "the gateway has its limit of %d claims; --max-claims raises it", t.maxClaims)
	}
	return t.start(r.id, terms).await(ctx, r)
}

func (t *table) start(id string, terms terms) *claim {
	ctx, cancel := context.WithCancel(context.Background()) // a claim outlives the request that made it
	c := &claim{terms: terms, id: id, table: t, created: time.Now(), cancel: cancel}
	c.timer = time.AfterFunc(longestSilence(c.ttl), c.expire)
	t.live[id] = c
	go c.run(ctx)
	return c
}

// renew answers for a claim, and never makes one.
func (t *table) renew(ctx context.Context, r request) (answer, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c := t.live[r.id]; c != nil {
		return c.await(ctx, r)
	}
	// An error is sent only once. Repeating the renewal cannot cure it, since the claim has ended.
	if o := t.ended.find(r.id); o != nil && !o.allowsRetry() {
		return o.report()
	}
	return answer{State: lost}, nil
}

// delete ends a claim, and answers once it has left the store.
func (t *table) delete(ctx context.Context, id string, runErr error) (answer, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c := t.live[id]; c != nil {
		if c.stopReason == nil {
			c.runErr = runErr
			c.stop(errDeleted)
		}
		for c.outcome == nil {
			if err := c.sleep(ctx, time.Time{}); err != nil {
				return answer{}, err
			}
		}
		if c.outcome.removalErr != nil {
			return answer{}, c.outcome.removalErr
		}
	}
	switch o := t.ended.find(id); {
	case o == nil || o.err != nil:
		t.ended.add(id, &outcome{state: released}) // its PUT may still be on the way
	case o.state == lost:
		return answer{State: lost}, nil
	case o.unreleased != nil:
		return t.releaseAgain(ctx, o.unreleased)
	}
	return answer{State: released}, nil
}

// releaseAgain asks whether a release that failed has since reached the store.
// It unlocks the table meanwhile.
func (t *table) releaseAgain(ctx context.Context, lease *baton.Lease) (answer, error) {
	t.mu.Unlock()
	defer t.mu.Lock()
	err := lease.Release(ctx)
	if errors.Is(err, baton.ErrLost) {
		return answer{State: lost}, nil
	}
	return answer{State: released}, err
}

// finish replaces a claim with its outcome. The error is that of its acquire,
// its release or its call of Once.
func (t *table) finish(c *claim, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c.timer.Stop()
	c.cancel()
	c.outcome = outcomeOf(c, err)
	c.notify()
	delete(t.live, c.id)
	t.ended.add(c.id, c.outcome)
	t.endings[endingLabel(c)]++
	if t.emptied != nil && len(t.live) == 0 {
		close(t.emptied)
	}
}

// drain turns away new claims and those that wait, and waits up to limit for
// the holders to finish. It returns how many claims remain.
func (t *table) drain(limit time.Duration) int {
	t.mu.Lock()
	// Validities stop a little short of the limit, so that there is time to release the names.
	t.freeBy = time.Now().Add(limit - min(limit/10, 500*time.Millisecond))
	emptied := make(chan struct{})
	t.emptied = emptied
	if len(t.live) == 0 {
		close(emptied)
	}
	for _, c := range t.live {
		// A tick that is marked cannot go to another caller, so its caller may still run it.
		if c.promised.IsZero() && (c.tick.IsZero() || !c.marking) {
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
	return len(t.live)
}

func (t *table) isDraining() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.freeBy.IsZero()
}
