package baton

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/baton/baton/internal/core/jobs"
	"github.com/baton/baton/internal/core/seam"
)

// This file lends a client's store and leases to package jobs, which decides what
// happens to a tick.

func (c *Client) openBook() {
	c.jobs.Driver, c.jobs.Calls = c.driver, &c.calls
	c.jobs.Call = func(ctx context.Context, op, name string, method func(context.Context) (any, error)) (any, error) {
		return administer(ctx, c, op, name, method)
	}
}

func (l *Lock) newTick(at time.Time, terms jobs.Terms) *jobs.Tick {
	return &jobs.Tick{
		Terms: terms, Book: &l.client.jobs, Name: l.names[0], Time: at, Next: l.nextTick,
		AtLeastOnce: l.atLeastOnce, TTL: l.ttl, MaxHold: l.maxHold,
	}
}

// runTick takes the job's mutex, and calls fn if the tick is this caller's. The
// ending is nil if fn was not called.
func (l *Lock) runTick(ctx context.Context, tick *jobs.Tick, fn Func) (ending *jobs.Ending, err error) {
	lease, waited, err := l.acquireForTick(ctx, tick, fn)
	if err != nil {
		return nil, err
	}
	turn := &jobs.Turn{
		Tick: tick, Lease: (*tickLease)(lease), Claim: lease.state.Claim(0), Waited: waited,
		Warn: func(message string, err error) { l.client.report.warnLater(message, tick.Name, err) },
	}
	var result error
	var endedInRecord bool
	err = lease.do(ctx, func(ctx context.Context, lease *Lease) error {
		defer func() {
			wasValid := lease.Err() == nil
			ending = turn.End()
			endedInRecord = wasValid && lease.Err() != nil
			lease.observeRun(ctx, ending, wasValid)
		}()
		if err := turn.Begin(ctx); err != nil {
			result = failure("start the tick of", err, tick.Name)
			return result
		}
		var markErr error
		if result, markErr = turn.Run(ctx, func(ctx context.Context) error { return fn(ctx, lease) }); markErr != nil {
			result = failure("mark the tick of", markErr, tick.Name)
		}
		return result
	})
	if endedInRecord || ending == nil && errors.Is(result, jobs.ErrSkipped) {
		return ending, result // the lease outlasted the work, if there was any
	}
	return ending, err
}

// acquireForTick takes the job's mutex, unless the tick turns out to be another
// caller's meanwhile.
func (l *Lock) acquireForTick(ctx context.Context, tick *jobs.Tick, fn Func) (_ *Lease, waited bool, _ error) {
	if tick.IsRerun() {
		wait := l.wait
		if tick.Rerun != "" {
			wait = 0
		}
		lease, err := l.newAcquisition(ctx, wait).runFor(fn)
		return lease, false, err
	}
	c, a := l.client, l.newAcquisition(ctx, forever)
	a.Tick = tick.Time.UnixMilli()
	ctx, stop := c.whileOpen(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	a.onWait = func() <-chan error {
		if tick.Waiting != nil {
			tick.Waiting()
		}
		verdict := make(chan error, 1)
		watching.Go(func() {
			if err := a.watchTick(ctx, tick); ctx.Err() == nil {
				verdict <- err
			}
		})
		return verdict
	}
	a.onRefusal = func(refusal error) error { return tick.Refused(ctx, refusal) }
	lease, err := a.runFor(fn)
	return lease, a.announced, err
}

// watchTick returns why the caller should stop waiting, or nil when ctx ends.
func (a *acquisition) watchTick(ctx context.Context, tick *jobs.Tick) error {
	c := a.lock.client
	reader := c.reads.Open(tick.Name)
	defer reader.Close()
	return jobs.Wait{
		Tick: tick, Start: a.start, Limit: a.lock.wait, ReadQueue: reader.Read,
		Standing: func() (string, error) {
			now := c.lock()
			defer c.unlock()
			return a.ClaimID(), a.Obstacle(now)
		},
	}.Run(ctx)
}

// observeRun reports the end of a job's function, if that was called.
func (l *Lease) observeRun(ctx context.Context, ending *jobs.Ending, wasValid bool) {
	c := l.lock.client
	if ending == nil || !c.report.observed() {
		return
	}
	c.lock()
	e := l.event(EventRan, ending.Err)
	if !wasValid && l.state.Loss() != nil {
		e.Err = errors.Join(ending.Err, l.earlyEnd())
	}
	c.unlock()
	e.Elapsed = ending.Took
	c.report.observe(context.WithoutCancel(ctx), e)
}

// tickLease is a Lease as a [jobs.Lease]. It is a type of its own to keep these
// methods out of the API.
type tickLease Lease

func (l *tickLease) Err() error { return (*Lease)(l).Err() }

func (l *tickLease) Mark(ctx context.Context) (seam.MarkResult, error) { return (*Lease)(l).mark(ctx) }

func (l *tickLease) Loss() error {
	now := l.lock.client.lock()
	defer l.lock.client.unlock()
	if errors.Is(l.state.Err(now), ErrLost) {
		return l.state.Loss()
	}
	return nil
}

func (l *tickLease) Epoch() int64 {
	l.lock.client.lock()
	defer l.lock.client.unlock()
	return l.state.Epoch()
}
