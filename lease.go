package baton

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/baton/baton/internal/core/engine"
	"github.com/baton/baton/internal/core/remote"
)

// Lease is a granted lock. Its client renews it until it is released, lost or
// closed, and once it has ended it stays so. It is safe for concurrent use.
//
// Only an acquire makes a usable Lease. Package batontest makes one for tests.
type Lease struct {
	lock   *Lock
	values context.Context // the acquire's context
	since  time.Time

	// The client's mutex guards these.
	state          engine.Lease
	ended          error         // nil, ErrLost, ErrReleased or ErrClosed
	ctx            *leaseContext // made when it is first asked for
	cancelLeaseCtx context.CancelCauseFunc
	cancelFnCtx    context.CancelCauseFunc // ends the context of the Func that runs under it
	detachNews     signal
}

// Context returns a context with the values of the acquire's, which ends when
// the lease does. Its cause is [ErrLost], [ErrReleased] or [ErrClosed].
func (l *Lease) Context() context.Context {
	l.lock.client.lock()
	defer l.lock.client.unlock()
	return l.context()
}

// Err returns nil while the lease is valid, and then the cause of its context.
// It reads the clock itself, so it is right just after a pause.
func (l *Lease) Err() error {
	now := l.lock.client.lock()
	defer l.lock.client.unlock()
	return l.state.Err(now)
}

// ValidUntil returns when the lease ends unless it is renewed; the store keeps
// the name for longer than that. For a lease that was lost or released, it
// returns when that happened.
func (l *Lease) ValidUntil() time.Time {
	now := l.lock.client.lock()
	defer l.lock.client.unlock()
	return l.state.ValidUntil(now)
}

// Name returns the lock's name, or "" for [Client.All].
func (l *Lease) Name() string {
	if l.lock.kind == inAll {
		return ""
	}
	return l.lock.names[0]
}

// Token returns the fencing token: a positive number above that of every
// earlier conflicting lease of the name. It is 0 for [Client.All].
func (l *Lease) Token() int64 {
	if l.lock.kind == inAll {
		return 0
	}
	return l.state.Token(0)
}

// Tokens returns the fencing token of each of the lock's names, in a new map.
func (l *Lease) Tokens() map[string]int64 {
	tokens := make(map[string]int64, len(l.lock.names))
	for i, name := range l.lock.names {
		tokens[name] = l.state.Token(i)
	}
	return tokens
}

// Release ends the lease and hands the name on. It waits for the store for 5 s
// at most. A context that has already ended does not stop it, so it is safe in a
// defer; only a deadline that is still ahead shortens the wait.
//
// It returns [ErrLost] or [ErrClosed] if the lease had ended already, so that
// work done under it may not have been alone. After [ErrUnavailable] the lease
// has ended all the same, and the client goes on trying to remove its claim.
// Release can be called again, and returns nil once the claim has gone.
func (l *Lease) Release(ctx context.Context) error {
	wait := engine.MaxReleaseWait
	if deadline, ok := ctx.Deadline(); ok {
		if left := time.Until(deadline); left > 0 {
			wait = min(wait, left)
		}
	}
	early, failed := l.release(ctx, wait)
	if early == nil && failed != nil {
		return failure("release", failed, l.lock.names...)
	}
	return early
}

// release returns why the lease had ended before, and why its claims may still
// be in the store.
func (l *Lease) release(ctx context.Context, wait time.Duration) (early, failed error) {
	c := l.lock.client
	now := c.lock()
	wasValid := l.state.Release(now)
	c.unlockAndSendInline(min(wait, engine.Overdue(l.lock.ttl)))

	c.mu.Lock() // what follows needs no time and makes no step, so it can do without the clock
	if removals := l.state.PendingRemovals(); len(removals) > 0 {
		c.mu.Unlock()
		var timeout <-chan time.Time // the engine ends the longest wait by itself
		if wait < engine.MaxReleaseWait {
			timeout = time.After(wait - time.Since(now.Steady))
		}
		awaitAll(removals, timeout)
		c.mu.Lock()
	}
	if wasValid {
		l.state.CheckVanished()
	}
	early, failed = l.earlyEnd(), l.state.RemovalError()
	if !wasValid || !c.report.observed() {
		c.mu.Unlock()
		return early, failed
	}
	e := l.event(EventReleased, early)
	c.mu.Unlock()

	e.Elapsed = now.Steady.Sub(l.since)
	if early != nil {
		e.Kind = EventLost
	}
	c.report.observe(ctx, e)
	return early, failed
}

// do runs fn, and releases the lease when it returns or panics.
func (l *Lease) do(caller context.Context, fn Func) (err error) {
	c := l.lock.client
	ctx, cancel := context.WithCancelCause(caller)
	c.lock()
	l.cancelFnCtx = cancel
	if l.ended != nil {
		cancel(l.ended)
	}
	c.unlock()
	defer func() {
		early, failed := l.release(caller, engine.MaxReleaseWait)
		if early != nil {
			err = errors.Join(err, early)
		} else if failed != nil {
			c.report.log(caller, slog.LevelWarn, "baton: release failed; retrying", "name", l.lock.names[0], "error", failed)
		}
	}()
	return fn(&leaseContext{ctx, l}, l)
}

// The methods below need the client's mutex.

func (l *Lease) context() context.Context {
	if l.ctx == nil {
		l.ctx = &leaseContext{lease: l}
		l.ctx.Context, l.cancelLeaseCtx = context.WithCancelCause(context.WithoutCancel(l.values))
		if l.ended != nil {
			l.cancelLeaseCtx(l.ended)
		}
	}
	return l.ctx
}

// earlyEnd returns the error of a lease that ended other than by its release.
func (l *Lease) earlyEnd() error {
	switch loss := l.state.Loss(); {
	case loss != nil:
		return failure("hold", fmt.Errorf("%w: %w", ErrLost, loss), l.lock.names...)
	case errors.Is(l.ended, ErrClosed):
		return failure("hold", ErrClosed, l.lock.names...)
	}
	return nil
}

func (l *Lease) event(kind EventKind, err error) Event {
	return Event{
		Kind: kind, Names: l.lock.names, Context: l.context(), Token: l.Token(), TTL: l.state.TTL(),
		Elapsed: l.lock.client.now.Steady.Sub(l.since), Err: err,
	}
}

// leaseEvents is a Lease as the engine's [engine.Holder]. It is a type of its own
// to keep these methods out of the API.
type leaseEvents Lease

func (e *leaseEvents) LeaseEnded(cause error) {
	l := (*Lease)(e)
	l.ended = cause
	if l.cancelLeaseCtx != nil {
		l.cancelLeaseCtx(cause)
	}
	if l.cancelFnCtx != nil {
		l.cancelFnCtx(cause)
	}
	l.detachNews.send()
	switch report := &l.lock.client.report; {
	case errors.Is(cause, ErrLost):
		if remote.From(l.values) == nil { // otherwise its holder may have released it through another client
			report.warnLater("baton: lease lost", l.lock.names[0], l.state.Loss())
		}
		report.observeLater(l.event(EventLost, l.earlyEnd()))
	case errors.Is(cause, ErrClosed):
		report.observeLater(l.event(EventReleased, nil))
	}
}

func (e *leaseEvents) RenewalFailed(name string, err error, inARow int) {
	report := &e.lock.client.report
	if inARow == 1 {
		report.warnLater("baton: renewal failed; retrying", name, err)
	}
	report.observeLater((*Lease)(e).event(EventRenewFailed, engine.StoreError(err)))
}

func (e *leaseEvents) DetachChanged() { e.detachNews.send() }
