// Package faultdriver injects faults between Baton's core and a driver. It
// stands in for a faulty network where a store has none, and it can lose
// wake-ups on any store.
package faultdriver

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/baton/baton/internal/seam"
)

// ErrInjected is the error of a step that a fault has failed.
var ErrInjected = errors.New("injected fault")

// Action is what becomes of an intercepted step.
type Action uint8

const (
	// Pass lets the step through.
	Pass Action = iota
	// DropRequest fails the step without applying it.
	DropRequest
	// DropReply applies the step, and fails it all the same.
	DropReply
)

// OpMark stands for a call of Mark in [Faults.Intercept].
const OpMark seam.Op = 0

// Faults controls the drivers of one wrapped store. The zero value has none.
type Faults struct {
	mu        sync.Mutex
	healed    chan struct{} // set while cut off
	refusing  bool
	deaf      bool
	delay     time.Duration
	intercept func(op seam.Op, claim *seam.Claim) Action
	counts    map[seam.Op]int
}

func (f *Faults) change(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

// Cut holds back every call, answer and wake-up until Heal.
func (f *Faults) Cut() {
	f.change(func() {
		if f.healed == nil {
			f.healed = make(chan struct{})
		}
	})
}

// Refuse fails every call at once.
func (f *Faults) Refuse() { f.change(func() { f.refusing = true }) }

// Deafen drops wake-ups.
func (f *Faults) Deafen() { f.change(func() { f.deaf = true }) }

// DelayReplies holds up answers and wake-ups.
func (f *Faults) DelayReplies(d time.Duration) { f.change(func() { f.delay = d }) }

// Intercept has decide called before each step and Mark. It must not block.
func (f *Faults) Intercept(decide func(op seam.Op, claim *seam.Claim) Action) {
	f.change(func() { f.intercept = decide })
}

// Heal removes every fault.
func (f *Faults) Heal() {
	f.change(func() {
		if f.healed != nil {
			close(f.healed)
		}
		f.healed, f.refusing, f.deaf, f.delay, f.intercept = nil, false, false, 0, nil
	})
}

// Count returns how many steps of these kinds the core has submitted.
func (f *Faults) Count(ops ...seam.Op) (n int) {
	f.change(func() {
		for _, op := range ops {
			n += f.counts[op]
		}
	})
	return n
}

// Wrap returns the store with these faults.
func (f *Faults) Wrap(store seam.Store) seam.Store {
	return seam.NewStore(func(env seam.Env) (_ seam.Driver, err error) {
		d := &driver{faults: f, closed: make(chan struct{})}
		wake, wakeAll := env.Wake, env.WakeAll
		env.Wake = func(id string, token int64) { d.hear(func() { wake(id, token) }) }
		env.WakeAll = func() { d.hear(wakeAll) }
		d.Driver, err = seam.Open(store, env)
		return d, err
	})
}

type driver struct {
	seam.Driver
	faults *Faults
	closed chan struct{}
}

func (d *driver) decide(op seam.Op, claim *seam.Claim) Action {
	f := d.faults
	f.mu.Lock()
	if f.counts == nil {
		f.counts = map[seam.Op]int{}
	}
	f.counts[op]++
	refusing, intercept := f.refusing, f.intercept
	f.mu.Unlock()
	switch {
	case refusing:
		return DropRequest
	case intercept != nil:
		return intercept(op, claim)
	}
	return Pass
}

// carry calls arrive now, or when the cut and for a reply the delay are over.
func (d *driver) carry(reply bool, arrive func()) {
	f := d.faults
	f.mu.Lock()
	healed, delay := f.healed, f.delay
	f.mu.Unlock()
	if healed == nil && (!reply || delay == 0) {
		arrive()
		return
	}
	go func() {
		if healed == nil {
			select {
			case <-time.After(delay):
				arrive()
			case <-d.closed:
			}
			return
		}
		select {
		case <-healed:
			arrive()
		case <-d.closed:
		}
	}()
}

func (d *driver) hear(wake func()) {
	d.faults.mu.Lock()
	deaf := d.faults.deaf || d.faults.refusing
	d.faults.mu.Unlock()
	if !deaf {
		d.carry(true, wake)
	}
}

func (d *driver) Submit(step *seam.Step) {
	action := d.decide(step.Op, step.Claim)
	if action == DropRequest {
		step.Done(seam.Result{}, ErrInjected)
		return
	}
	inner := *step
	inner.Done = func(res seam.Result, err error) {
		if action == DropReply {
			res, err = seam.Result{}, ErrInjected
		}
		d.carry(true, func() { step.Done(res, err) })
	}
	d.carry(false, func() { d.Driver.Submit(&inner) })
}

// reach returns nil once a call can get through.
func (d *driver) reach(ctx context.Context) error {
	d.faults.mu.Lock()
	healed, refusing := d.faults.healed, d.faults.refusing
	d.faults.mu.Unlock()
	if refusing {
		return ErrInjected
	}
	if healed != nil {
		select {
		case <-healed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (d *driver) Mark(ctx context.Context, claim *seam.Claim) (seam.MarkResult, error) {
	action := d.decide(OpMark, claim)
	if action == DropRequest {
		return 0, ErrInjected
	}
	if err := d.reach(ctx); err != nil {
		return 0, err
	}
	result, err := d.Driver.Mark(ctx, claim)
	if action == DropReply {
		return 0, ErrInjected
	}
	return result, err
}

func (d *driver) Read(ctx context.Context, name string) (seam.Queue, error) {
	if err := d.reach(ctx); err != nil {
		return seam.Queue{}, err
	}
	return d.Driver.Read(ctx, name)
}

func (d *driver) Close(ctx context.Context) error {
	close(d.closed)
	return d.Driver.Close(ctx)
}
