package gateway

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/core/jobs"
	"github.com/baton/baton/internal/format/runlog"
)

// This file is the errand of an entry with "release".

// end removes the claim from the store, and records how its run ended.
func (r *errand) end(ctx context.Context) (standing, error) {
	if r.table.traits.NoHandles {
		state, err := r.table.delete(ctx, r.id, r.resultOfRun(time.Time{}))
		return standing{state: state}, err
	}
	o, removed, err := r.endCopy(ctx)
	switch {
	case err != nil:
		return standing{}, err
	case removed:
		return standing{state: o.state}, nil
	case r.ticket == "":
		return standing{state: o.state}, r.removeByID(ctx)
	}
	t, err := openTicket(r.ticket, r.id, &r.terms)
	if err != nil || t.Claims == nil {
		return standing{}, errBadTicket
	}
	if r.isRun() && t.Started != 0 {
		err = r.endRun(ctx, &t)
	} else {
		err = r.releaseClaims(ctx, &t)
	}
	if err != nil && !errors.Is(err, baton.ErrLost) {
		return standing{}, err
	}
	return r.confirm(o, &t, err != nil), nil
}

// endCopy ends this gateway's own acquire or lease of the claim, if it has one, and
// reports whether that has removed the claim from the store. Either way a late
// request will find the outcome that it returns, and take nothing.
func (r *errand) endCopy(ctx context.Context) (o *outcome, removed bool, err error) {
	t := r.table
	t.mu.Lock()
	defer t.mu.Unlock()
	switch c := t.live[r.id]; {
	case c == nil:
	case c.identity() != r.identity():
		return nil, false, errIDInUse
	case r.ticket == "":
		// Another gateway may have stored the claim before this one could. If gateways do not
		// share the claim, another may also have stored its own copy.
		stored := (c.lease != nil || c.queued) && c.shared
		if err := t.deleteLive(ctx, c, nil); err != nil {
			return nil, false, err
		}
		if c.outcome.left = c.outcome.left && stored; c.outcome.left || c.outcome.state == lost {
			return c.outcome, c.shared, nil // if it is not shared, other copies may remain
		}
	default:
		c.stop(errMoved)
	}
	if o = t.ended.find(r.id); o == nil || o.state != released {
		o = &outcome{state: released}
		t.ended.add(r.id, o)
	}
	return o, o.left, nil
}

// removeByID removes a claim whose caller has no ticket.
func (r *errand) removeByID(ctx context.Context) error {
	return r.eachName(func(_ int, one *terms) error {
		id := storeID(r.id, one.name, "")
		if r.table.shares(&r.terms) {
			return r.table.locks.Evict(ctx, one.name, id)
		}
		// Each gateway that was asked has made a claim of its own, with another suffix.
		status, err := r.table.locks.Inspect(ctx, one.name)
		for _, k := range status.Claims {
			if err == nil && strings.HasPrefix(k.ID, id[:storeIDLength-suffixLength]) {
				err = r.table.locks.Evict(ctx, one.name, k.ID)
			}
		}
		return err
	})
}

func (r *errand) releaseClaims(ctx context.Context, t *ticket) error {
	return r.eachName(func(i int, one *terms) error {
		lock := one.lock(r.table.locks, one.options(r.ttl))
		lease, err := lock.Acquire(r.resuming(ctx, one, &t.Claims[i], false))
		if err != nil {
			return err
		}
		return lease.Release(ctx)
	})
}

// endRun records the end of the run, marks a tick that runs at least once, and releases.
func (r *errand) endRun(ctx context.Context, t *ticket) error {
	resuming, hooks := r.resuming(ctx, &r.terms, &t.Claims[0], false), jobs.Terms{Started: time.UnixMilli(t.Started)}
	ran, err := r.once(resuming, r.table.locks, hooks, r.options(r.ttl), func(context.Context, *baton.Lease) error {
		return r.resultOfRun(t.holdEnd(&r.terms))
	})
	if ran && !errors.Is(err, baton.ErrLost) && !errors.Is(err, baton.ErrUnavailable) {
		return nil // the error is the run's own
	}
	return err
}

// resultOfRun returns what Once is to record. The time is that of the max hold, if any.
func (r *errand) resultOfRun(holdEnd time.Time) error {
	switch {
	case !r.lost:
		return r.runErr
	case !holdEnd.IsZero() && time.Until(holdEnd) < r.maxHold/10: // the caller's lease ends a little early
		return errHeldTooLong
	}
	return runlog.ErrDied
}

// confirm notes that a claim with a ticket is no longer in the store.
func (r *errand) confirm(o *outcome, t *ticket, wasGone bool) standing {
	r.table.mu.Lock()
	defer r.table.mu.Unlock()
	s := standing{state: released}
	if o.left {
		return s
	}
	if wasGone {
		s.state = lost
	}
	e := ending{label: string(s.state), terms: &r.terms, waited: milliseconds(t.Waited), held: time.Since(time.UnixMilli(t.Granted))}
	if r.lost {
		e.label = string(lost)
	}
	o.left = !wasGone
	r.table.endings.add(e)
	return s
}
