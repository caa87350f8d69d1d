package baton

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/baton/baton/internal/seam"
)

// acquisition is one call of an acquire. It runs on the caller's goroutine,
// which sleeps while the client drives its claims.
type acquisition struct {
	lock     *Lock
	ctx      context.Context
	outer    *Lease // the nearest that ctx descends from
	start    time.Time
	try      bool
	deadline time.Time // of WithWait; zero if there is none
	managed  bool      // the lease is for a Func
	news     chan struct{}

	// Once sets the claim's tick, and a check to call now and then while it
	// waits. An error from that ends the wait.
	tick  int64
	check func(*claim) (again time.Duration, err error)

	announced bool
	reason    string

	// The client's mutex guards these, which outlast a claim that vanishes.
	waited bool
	health health
}

func (l *Lock) newAcquisition(ctx context.Context, wait time.Duration) *acquisition {
	a := &acquisition{lock: l, ctx: ctx, outer: leaseOf(ctx), start: time.Now(), try: wait == 0, news: make(chan struct{}, 1)}
	if wait > 0 {
		a.deadline = a.start.Add(wait)
	}
	return a
}

// runFor acquires a lease under which fn is to run.
func (a *acquisition) runFor(fn Func) (*Lease, error) {
	if fn == nil {
		return nil, failure("acquire", a.lock.subject(), seam.Invalidf("the function is nil"))
	}
	a.managed = true
	return a.run()
}

func (a *acquisition) run() (*Lease, error) {
	l, c := a.lock, a.lock.client
	if l.err != nil {
		return nil, failure("acquire", l.subject(), l.err)
	}
	lease, err := a.reenter()
	for lease == nil && err == nil {
		lease, err = a.takeAll()
	}
	switch {
	case errors.Is(err, errTickPassed):
		a.observe(EventGaveUp, nil)
	case err != nil:
		err = failure("acquire", l.subject(), err)
		a.observe(EventGaveUp, err)
	case len(c.report.observers) > 0:
		e := lease.event(c.lock(), EventAcquired, nil)
		c.unlock()
		e.Elapsed = lease.since.Sub(a.start)
		c.report.observe(e)
	}
	return lease, err
}

func (a *acquisition) observe(kind EventKind, err error) {
	a.lock.client.report.observe(Event{
		Kind: kind, Names: a.lock.names, Context: a.ctx,
		Elapsed: time.Since(a.start), Reason: a.reason, Err: err,
	})
}

// takeAll takes each name in turn. It returns neither a lease nor an error if
// a claim was lost before the last was granted.
func (a *acquisition) takeAll() (*Lease, error) {
	c := a.lock.client
	claims := make([]*claim, 0, len(a.lock.names))
	for len(claims) < len(a.lock.names) {
		k, err := a.join(a.lock.names[len(claims)])
		if err == nil {
			claims = append(claims, k)
			err = a.await(k)
		}
		if errors.Is(err, errRejoin) {
			claims = claims[:len(claims)-1]
		} else if err != nil {
			a.undo(claims, err)
			return nil, err
		}
	}

	now := c.lock()
	intact := true
	for _, k := range claims {
		intact = intact && k.phase == holding && k.timeLeft(now) > 0
	}
	if intact {
		defer c.unlock()
		return newLease(a, now, claims), nil
	}
	c.unlock()
	a.undo(claims, errRejoin)
	return nil, nil
}

func (a *acquisition) join(name string) (*claim, error) {
	l, c := a.lock, a.lock.client
	k := &claim{
		Claim:  seam.Claim{Mode: l.mode, Name: name, ID: rand.Text(), Owner: l.owner, Tick: a.tick, TTL: l.ttl},
		client: c, waiter: a, ttl: l.ttl, slot: -1,
	}
	if a.ctx.Err() != nil && !c.closed() {
		return nil, contextError(a.ctx)
	}
	now := c.lock()
	defer c.unlock()
	if c.closed() {
		return nil, ErrClosed
	}
	k.born, k.health = now, a.health
	k.try = a.try || (!a.deadline.IsZero() && now.After(a.deadline))
	c.claims[k.ID] = k
	k.advance(now)
	return k, nil
}

// await returns nil when the claim holds, and otherwise why it will not.
func (a *acquisition) await(k *claim) error {
	c := a.lock.client
	var recheck <-chan time.Time
	for {
		select {
		case <-a.news:
		case <-recheck:
		case <-a.ctx.Done():
			return a.interrupt(k)
		}
		c.lock()
		phase, ended, waits, reason := k.phase, k.ended, k.phase == queued && k.token == 0, k.reason
		if phase == holding {
			k.waiter, a.health = nil, health{}
		}
		c.unlock()
		switch {
		case phase == holding:
			return nil
		case phase > holding:
			if a.check != nil && errors.Is(ended, ErrBusy) { // a full queue, which says nothing of the mark
				if _, err := a.check(k); errors.Is(err, errTickPassed) {
					return err
				}
			}
			return ended
		case waits:
			a.announce(k.Name, reason)
		}
		if a.check != nil && a.announced {
			again, err := a.check(k)
			if err != nil {
				return err
			}
			recheck = time.After(again)
		}
	}
}

// interrupt returns the error of a wait whose context has ended.
func (a *acquisition) interrupt(k *claim) error {
	now := k.client.lock()
	obstacle := k.ended
	if k.phase < holding {
		obstacle = k.obstacle(now)
	} else if a.waited && (obstacle == nil || errors.Is(obstacle, errRejoin)) {
		obstacle = ErrBusy
	}
	k.client.unlock()
	if obstacle == nil || errors.Is(obstacle, errRejoin) {
		return contextError(a.ctx)
	}
	return fmt.Errorf("%w: %w", obstacle, contextError(a.ctx))
}

func (a *acquisition) announce(name, reason string) {
	if a.announced && reason == a.reason {
		return
	}
	log := a.lock.client.report.log
	if reason != "" {
		log.InfoContext(a.ctx, "baton: waiting", "name", name, "reason", reason)
	}
	if outer, _ := a.ancestor(name); !a.announced && outer != nil && outer.Err() == nil {
		log.WarnContext(a.ctx, "baton: waiting for a name that its own context holds; WithReentry would share it", "name", name)
	}
	a.announced, a.reason = true, reason
	a.observe(EventWaiting, nil)
}

// undo abandons the claims. If the store is answering it gives them a moment
// to go, so that they are not in the way of the caller's next move.
func (a *acquisition) undo(claims []*claim, why error) {
	c := a.lock.client
	now := c.lock()
	var settlements []<-chan struct{}
	for _, k := range claims {
		if k.phase < leaving {
			k.abandon(now, why)
			k.advance(now)
		}
		if !k.settled {
			settlements = append(settlements, k.settlement())
		}
	}
	c.unlock()
	if len(settlements) == 0 || errors.Is(why, ErrUnavailable) {
		return
	}
	if a.try {
		ctx, cancel := context.WithTimeout(a.ctx, maxReleaseWait-cleanUpWait)
		defer cancel()
		awaitAll(settlements, ctx.Done())
	}
	awaitAll(settlements, time.After(cleanUpWait))
}

// awaitAll waits for each of the channels to close, or for the timeout.
func awaitAll[T any](settlements []<-chan struct{}, timeout <-chan T) {
	for _, settled := range settlements {
		select {
		case <-settled:
		case <-timeout:
			return
		}
	}
}
