package baton

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// EventKind says what an [Event] reports. Later releases may add kinds.
type EventKind string

// Each acquire with valid arguments ends in EventAcquired or EventGaveUp, and
// each lease in EventReleased or EventLost.
const (
	// EventWaiting reports that an acquire has to wait, or has a new Reason to.
	EventWaiting EventKind = "waiting"
	// EventAcquired reports a new lease, before the acquire returns it.
	EventAcquired EventKind = "acquired"
	// EventGaveUp reports an acquire that ends without a lease. Err says why;
	// it is nil if [Client.Once] found that the tick has run.
	EventGaveUp EventKind = "gave_up"
	// EventRenewFailed reports a failed renewal of a lease that is still valid.
	EventRenewFailed EventKind = "renew_failed"
	// EventReleased reports a lease that was released, or whose client closed.
	EventReleased EventKind = "released"
	// EventLost reports a lease that ended early.
	EventLost EventKind = "lost"
)

// Event is something that happened to an acquire or a lease; see [WithObserver].
type Event struct {
	Kind EventKind

	// Names has the lock's name, or for [Client.All] its names in order.
	Names []string

	// Context has the values of the acquire's context. It may have ended.
	Context context.Context

	// Token and TTL are those that the store granted, once there is a lease.
	Token int64
	TTL   time.Duration

	// Elapsed is the time spent waiting, or after EventAcquired the time held.
	Elapsed time.Duration

	// Reason explains a wait whose cause is not another claim.
	Reason string

	// Err is the cause of EventGaveUp, EventRenewFailed and EventLost.
	Err error
}

// reporter passes events to the observers and the log.
type reporter struct {
	log       *slog.Logger
	observers []func(Event)

	mu      sync.Mutex
	backlog []func()
	drained chan struct{} // set while a goroutine works on the backlog
}

// observe calls the observers now. The client's mutex must not be held.
func (r *reporter) observe(e Event) {
	for _, observe := range r.observers {
		e := e
		e.Names = slices.Clone(e.Names)
		observe(e)
	}
}

// later runs f, in order, on a goroutine of the reporter's. That keeps users'
// observers and log handlers off the goroutines that renew and end leases.
func (r *reporter) later(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.backlog = append(r.backlog, f)
	if r.drained == nil {
		r.drained = make(chan struct{})
		go r.drain()
	}
}

func (r *reporter) warnLater(msg, name string, err error) {
	r.later(func() { r.log.Warn(msg, "name", name, "error", err) })
}

func (r *reporter) observeLater(e Event) {
	if len(r.observers) > 0 {
		r.later(func() { r.observe(e) })
	}
}

func (r *reporter) drain() {
	for {
		r.mu.Lock()
		backlog := r.backlog
		r.backlog = nil
		if len(backlog) == 0 {
			close(r.drained)
			r.drained = nil
			r.mu.Unlock()
			return
		}
		r.mu.Unlock()
		for _, f := range backlog {
			f()
		}
	}
}

// wait returns when the backlog is done or ctx ends.
func (r *reporter) wait(ctx context.Context) {
	r.mu.Lock()
	drained := r.drained
	r.mu.Unlock()
	if drained != nil {
		select {
		case <-drained:
		case <-ctx.Done():
		}
	}
}
