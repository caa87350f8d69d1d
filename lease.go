package baton

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Lease is a granted lock. Its client renews it until it is released, lost or
// closed, and once it has ended it stays so. It is safe for concurrent use.
type Lease struct {
	lock      *Lock
	claims    []*claim // one for each of the lock's names
	outer     *Lease   // the lease that the acquire's context descends from
	ctx       leaseContext
	cancel    context.CancelCauseFunc
	since     time.Time
	holdUntil time.Time // of WithMaxHold; zero if there is none
	managed   bool      // a Func runs under it, so Close does not release it

	// The client's mutex guards these.
	cancelFunc context.CancelCauseFunc // ends the context of the Func
	err        error                   // nil, ErrLost, ErrReleased or ErrClosed
	loss       error                   // how it was lost
	endedAt    time.Time
	released   bool
}

func newLease(a *acquisition, now time.Time, claims []*claim) *Lease {
	l := &Lease{lock: a.lock, claims: claims, outer: a.outer, since: now, managed: a.managed}
	l.ctx.lease = l
	l.ctx.Context, l.cancel = context.WithCancelCause(context.WithoutCancel(a.ctx))
	if a.lock.maxHold > 0 {
		l.holdUntil = now.Add(a.lock.maxHold)
	}
	for _, k := range claims {
		k.leases = append(k.leases, l)
	}
	if a.lock.maxHold > 0 {
		for _, k := range claims {
			k.advance(now)
		}
	}
	return l
}

// Context returns a context with the values of the acquire's, which ends when
// the lease does. Its cause is [ErrLost], [ErrReleased] or [ErrClosed].
func (l *Lease) Context() context.Context { return &l.ctx }

// Err returns nil while the lease is valid, and then the cause of its context.
// It reads the clock itself, so it is right just after a pause.
func (l *Lease) Err() error {
	now := l.lock.client.lock()
	defer l.lock.client.unlock()
	return l.check(now)
}

// ValidUntil returns when the lease ends unless it is renewed; the store keeps
// the name for longer than that. For a lease that was lost or released, it
// returns when that happened.
func (l *Lease) ValidUntil() time.Time {
	now := l.lock.client.lock()
	defer l.lock.client.unlock()
	if errors.Is(l.check(now), ErrLost) || l.released {
		return l.endedAt
	}
	return l.deadline(now)
}

// Name returns the lock's name, or "" for [Client.All].
func (l *Lease) Name() string {
	if l.lock.place == inAll {
		return ""
	}
	return l.lock.names[0]
}

// Token returns the fencing token: a positive number above that of every
// earlier conflicting lease of the name. It is 0 for [Client.All].
func (l *Lease) Token() int64 {
	if l.lock.place == inAll {
		return 0
	}
	return l.claims[0].token
}

// Tokens returns the fencing token of each of the lock's names, in a new map.
func (l *Lease) Tokens() map[string]int64 {
	tokens := make(map[string]int64, len(l.claims))
	for _, k := range l.claims {
		tokens[k.Name] = k.token
	}
	return tokens
}

// Release ends the lease and hands the name on. It can be called again, and
// with a context that has ended: only a deadline still ahead shortens its wait
// for the store, which is 5 s at most.
//
// It returns [ErrLost] or [ErrClosed] if the lease had ended already, so that
// work done under it may not have been alone. After [ErrUnavailable] the lease
// has ended all the same, and the client goes on trying to remove its claim.
func (l *Lease) Release(ctx context.Context) error {
	var timeout <-chan time.Time
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) > 0 && time.Until(deadline) < maxReleaseWait {
		timeout = time.After(time.Until(deadline))
	}
	early, failed := l.release(timeout)
	if early == nil && failed != nil {
		return failure("release", l.lock.subject(), failed)
	}
	return early
}

// release returns why the lease had ended before, and why its claims may still
// be in the store.
func (l *Lease) release(timeout <-chan time.Time) (early, failed error) {
	c := l.lock.client
	now := c.lock()
	wasValid := l.check(now) == nil
	l.end(now, ErrReleased)
	settlements := l.drop(now)
	c.unlock()

	awaitAll(settlements, timeout)

	c.lock()
	for _, k := range l.claims {
		if k.vanished && wasValid {
			l.loss = errVanished
		}
		if failed == nil && len(settlements) > 0 && k.phase >= leaving {
			failed = k.removalError()
		}
	}
	early = l.earlyEnd()
	e := l.event(now, EventReleased, early)
	c.unlock()

	if wasValid {
		if early != nil {
			e.Kind = EventLost
		}
		c.report.observe(e)
	}
	return early, failed
}

// do runs fn, and releases the lease when it returns or panics.
func (l *Lease) do(ctx context.Context, fn Func) (err error) {
	c := l.lock.client
	ctx, cancel := context.WithCancelCause(ctx)
	c.lock()
	l.cancelFunc = cancel
	if l.err != nil {
		cancel(l.err)
	}
	c.unlock()
	defer func() {
		early, failed := l.release(nil)
		if early != nil {
			err = errors.Join(err, early)
		} else if failed != nil {
			c.report.log.Warn("baton: release failed; retrying", "name", l.lock.names[0], "error", failed)
		}
	}()
	return fn(&leaseContext{ctx, l}, l)
}

// The methods below need the client's mutex.

// check ends the lease if its time is up, and returns its error.
func (l *Lease) check(now time.Time) error {
	for _, k := range l.claims {
		if l.err == nil && k.timeLeft(now) <= 0 {
			k.advance(now)
		}
	}
	return l.err
}

// deadline returns the earliest end of any of the lease's claims.
func (l *Lease) deadline(now time.Time) time.Time {
	deadline := l.claims[0].valid
	for _, k := range l.claims {
		if k.valid.Before(deadline) {
			deadline = k.valid
		}
		for _, other := range k.leases {
			if !other.holdUntil.IsZero() && other.holdUntil.Before(deadline) {
				deadline = other.holdUntil
			}
		}
	}
	if slept := deadline.Sub(now) - until(deadline, now); slept >= clockJump {
		return deadline.Add(-slept)
	}
	return deadline
}

func (l *Lease) end(now time.Time, cause error) {
	if l.err != nil {
		return
	}
	l.err, l.endedAt = cause, now
	if deadline := l.deadline(now); deadline.Before(now) {
		l.endedAt = deadline
	}
	l.cancel(cause)
	if l.cancelFunc != nil {
		l.cancelFunc(cause)
	}
}

// lose ends the lease because one of its claims has, and gives up the others.
func (l *Lease) lose(now time.Time, why error) {
	if l.loss != nil {
		return
	}
	if l.err == nil { // else it is closed, and Close waits for its claims
		l.loss = why
		l.end(now, ErrLost)
		report := &l.lock.client.report
		report.warnLater("baton: lease lost", l.lock.names[0], why)
		report.observeLater(l.event(now, EventLost, l.earlyEnd()))
	}
	for _, k := range l.claims {
		if k.phase == holding {
			k.lose(now, why)
			k.advance(now)
		}
	}
}

// close ends the lease because its client is closing.
func (l *Lease) close(now time.Time) {
	if l.check(now) == nil {
		l.end(now, ErrClosed)
		l.lock.client.report.observeLater(l.event(now, EventReleased, nil))
	}
	if !l.managed {
		l.drop(now)
	}
}

// drop takes the lease off its claims, and has those under no other leave.
func (l *Lease) drop(now time.Time) (settlements []<-chan struct{}) {
	if l.released {
		return nil
	}
	l.released = true
	for _, k := range l.claims {
		k.leases = slices.DeleteFunc(k.leases, func(other *Lease) bool { return other == l })
		if len(k.leases) == 0 {
			k.leave(now)
			k.advance(now)
			settlements = append(settlements, k.settlement())
		}
	}
	return settlements
}

// earlyEnd returns the error of a lease that ended other than by its release.
func (l *Lease) earlyEnd() error {
	switch {
	case l.loss != nil:
		return failure("hold", l.lock.subject(), fmt.Errorf("%w: %w", ErrLost, l.loss))
	case errors.Is(l.err, ErrClosed):
		return failure("hold", l.lock.subject(), ErrClosed)
	}
	return nil
}

func (l *Lease) event(now time.Time, kind EventKind, err error) Event {
	e := Event{Kind: kind, Names: l.lock.names, Context: &l.ctx, Token: l.Token(), TTL: never, Elapsed: now.Sub(l.since), Err: err}
	for _, k := range l.claims {
		e.TTL = min(e.TTL, k.ttl)
	}
	return e
}
