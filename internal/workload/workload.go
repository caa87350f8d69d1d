// Package workload drives a lock through the shapes of load that the benchmark
// and the bench command share.
package workload

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// Lease is a granted lock.
type Lease interface {
	Release(ctx context.Context) error
}

// Mutex waits for one name. Only one goroutine uses it.
type Mutex func(ctx context.Context) (Lease, error)

// Adapt returns the Mutex of a function that has its own type of lease.
func Adapt[L Lease](acquire func(context.Context) (L, error)) Mutex {
	return func(ctx context.Context) (Lease, error) { return acquire(ctx) }
}

// Client stands for one process, and returns its mutex for a name. It is called
// once for each of the process's goroutines, before any clock starts.
type Client func(name string) (Mutex, error)

// Shape is a kind of load.
type Shape struct {
	Name       string
	Clients    int
	Goroutines int  // of each client
	OneName    bool // otherwise each goroutine has its own
	Hold, Rest time.Duration
}

// The shapes show the cost of one grant, throughput, and contention.
var (
	Solo   = Shape{Name: "solo", Clients: 1, Goroutines: 1}
	Spread = Shape{Name: "spread", Clients: 1, Goroutines: 64}
	Hot    = Shape{Name: "hot", Clients: 4, Goroutines: 8, OneName: true, Hold: time.Millisecond, Rest: time.Millisecond}

	Shapes = []Shape{Solo, Spread, Hot}
)

// ErrOverlap reports that two goroutines held one name together.
var ErrOverlap = errors.New("two holders had the name at once")

// drainTimeout is how long the last waiters of a round have to take their turn.
// It is above the default TTL, so that a lock's own error comes first.
const drainTimeout = 30 * time.Second

// Load is a shape that is ready to run on one kind of lock.
type Load struct {
	shape    Shape
	mutexes  []Mutex
	newTimer func() (timer, error)
}

// New calls connect for each client of the shape. Every name starts with prefix.
func New(shape Shape, prefix string, connect func() (Client, error)) (*Load, error) {
	l := &Load{shape: shape, newTimer: newExactTimer}
	for range shape.Clients {
		client, err := connect()
		if err != nil {
			return nil, err
		}
		for range shape.Goroutines {
			name := prefix + shape.Name
			if !shape.OneName {
				name += "-" + strconv.Itoa(len(l.mutexes))
			}
			mutex, err := client(name)
			if err != nil {
				return nil, err
			}
			l.mutexes = append(l.mutexes, mutex)
		}
	}
	return l, nil
}

// Mutexes returns the mutex of each goroutine, for use between rounds.
func (l *Load) Mutexes() []Mutex { return l.mutexes }

// Run runs a round of length d, and stops at the first error. It releases every
// lease that it takes.
//
// A goroutine that is waiting when the round ends counts with its wait so far,
// so that starvation shows. It then takes its turn rather than give up, which
// not every lock can do cleanly.
//
// The goroutines share one context with a deadline, as those of a request or a batch do.
func (l *Load) Run(ctx context.Context, d time.Duration) (Result, error) {
	workers := make([]worker, len(l.mutexes))
	r := &round{Shape: l.shape, newTimer: l.newTimer, end: time.Now().Add(d)}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	ctx, cancel := context.WithDeadlineCause(ctx, r.end.Add(drainTimeout),
		fmt.Errorf("a goroutine still waited %v after the round", drainTimeout))
	defer cancel()

	var running sync.WaitGroup
	for i, mutex := range l.mutexes {
		running.Go(func() {
			if err := workers[i].run(ctx, r, mutex); err != nil {
				fail(err)
			}
		})
	}
	running.Wait()
	if err := context.Cause(ctx); err != nil {
		return Result{}, fmt.Errorf("%s: %w", l.shape.Name, err)
	}
	return summarize(workers, d), nil
}

// round is what the workers share.
type round struct {
	Shape
	newTimer func() (timer, error)
	end      time.Time
	holders  atomic.Int32
}

// hold keeps the name for the shape's time, and checks that nobody else has it.
func (r *round) hold(t timer) error {
	if !r.OneName {
		return nil
	}
	defer r.holders.Add(-1)
	if r.holders.Add(1) > 1 {
		return ErrOverlap
	}
	return t.sleep(r.Hold)
}

// worker is the tally of one goroutine.
type worker struct {
	grants, late int // grants counts those before the round's end, and late those after
	waits        histogram
}

func (w *worker) run(ctx context.Context, r *round, acquire Mutex) error {
	t, err := r.newTimer()
	if err != nil {
		return err
	}
	defer t.close()
	for asked := time.Now(); asked.Before(r.end) && ctx.Err() == nil; asked = time.Now() {
		lease, err := acquire(ctx)
		if err != nil {
			return err
		}
		if granted := time.Now(); granted.Before(r.end) {
			w.grants++
			w.waits.add(granted.Sub(asked))
		} else {
			w.late++
			w.waits.add(r.end.Sub(asked))
		}
		if err := errors.Join(r.hold(t), lease.Release(ctx), t.sleep(r.Rest)); err != nil {
			return err
		}
	}
	return nil
}
