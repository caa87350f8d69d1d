// Package doctor tries a lock on a store, and reports how it went.
package doctor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/seam"
	"github.com/baton/baton/internal/storeurl"
)

// stageTimeout bounds each part of the examination.
const stageTimeout = 10 * time.Second

// exam is two clients of one store, which stand for two processes.
type exam struct {
	Report
	first, second *baton.Client
	driver        seam.Driver
	woken         atomic.Bool
	granted       atomic.Int64 // the TTL
	waiting       chan struct{}
}

// Examine returns a report if the store answers, and an error unless locking
// works there. The caller fills in the report's Store.
func Examine(ctx context.Context, store baton.Store, ttl time.Duration, opts ...baton.Option) (_ *Report, err error) {
	e := &exam{Report: Report{TTLAsked: Duration(ttl), Risks: []Risk{}}, waiting: make(chan struct{}, 1)}
	opts = append(slices.Clip(opts), baton.WithTTL(ttl), baton.WithObserver(e.observe))
	if e.first, e.driver, err = storeurl.Connect(ctx, store, nil, opts...); err != nil {
		return nil, err
	}
	defer e.first.Close()
	var listener seam.Driver
	if e.second, listener, err = storeurl.Connect(ctx, e.listenIn(store), nil, opts...); err != nil {
		return nil, err
	}
	defer e.second.Close()

	if err = e.timeRoundTrip(ctx); err == nil {
		err = e.tryLock(ctx)
	}
	e.Works, e.TTLGranted = err == nil, Duration(e.granted.Load())
	e.diagnose(ctx, listener)
	if e.Works {
		e.Promises = judge(e.driver.Traits(), e.Risks)
	}
	return &e.Report, err
}

func (e *exam) observe(event baton.Event) {
	switch event.Kind {
	case baton.EventAcquired:
		e.granted.CompareAndSwap(0, int64(event.TTL))
	case baton.EventWaiting:
		select {
		case e.waiting <- struct{}{}:
		default:
		}
	}
}

// listenIn returns the store, noting whether it ever wakes a claim.
func (e *exam) listenIn(store seam.Store) seam.Store {
	return seam.NewStore(func(env seam.Env) (seam.Driver, error) {
		wake := env.Wake
		env.Wake = func(id string, token int64) {
			e.woken.Store(true)
			wake(id, token)
		}
		return seam.Open(store, env)
	})
}

func (e *exam) timeRoundTrip(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stageTimeout)
	defer cancel()
	times := make([]Duration, 5)
	for i := range times {
		start := time.Now()
		if err := e.driver.Ping(ctx); err != nil {
			return fmt.Errorf("%w: %w", baton.ErrUnavailable, err)
		}
		times[i] = Duration(time.Since(start))
	}
	slices.Sort(times)
	e.RoundTrip = times[len(times)/2]
	return nil
}

// tryLock takes, hands over and releases a lock. It does so a few times and
// keeps the last figures, since the first round also connects and subscribes.
func (e *exam) tryLock(ctx context.Context) error {
	name := "baton-doctor/" + rand.Text()
	for range 3 {
		start := time.Now()
		lease, err := e.first.Mutex(name).TryAcquire(ctx)
		if errors.Is(err, baton.ErrBusy) { // a restart guard
			lease, err = e.first.Mutex(name, baton.WithWait(time.Duration(e.TTLAsked)+stageTimeout)).Acquire(ctx)
		}
		if err != nil {
			return err
		}
		e.Acquire = Duration(time.Since(start))
		if lease, err = e.handOver(ctx, lease); err != nil {
			return err
		}
		start = time.Now()
		if err := lease.Release(ctx); err != nil {
			return err
		}
		e.Release = Duration(time.Since(start))
	}
	return nil
}

// handOver passes the name of a lease to the second client.
func (e *exam) handOver(ctx context.Context, held *baton.Lease) (*baton.Lease, error) {
	select {
	case <-e.waiting: // from a wait of the first client's
	default:
	}
	var next *baton.Lease
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		next, err = e.second.Mutex(held.Name(), baton.WithWait(stageTimeout)).Acquire(ctx)
	}()
	select {
	case <-done:
		return nil, cmp.Or(err, errors.New("the store granted one name to two clients"))
	case <-e.waiting:
	}
	time.Sleep(50 * time.Millisecond) // a real wait outlasts its subscription's set-up

	start := time.Now()
	released := held.Release(ctx)
	<-done
	e.HandOver = Duration(time.Since(start))
	if err := cmp.Or(released, err); err != nil {
		return nil, err
	}
	if next.Token() <= held.Token() {
		return nil, fmt.Errorf("the store gave token %d after token %d", next.Token(), held.Token())
	}
	return next, nil
}

// diagnose asks the driver that has waited, since it knows how it is woken.
func (e *exam) diagnose(ctx context.Context, driver seam.Driver) {
	ctx, cancel := context.WithTimeout(ctx, stageTimeout)
	defer cancel()
	before := time.Now()
	d, err := driver.Diagnose(ctx)
	if err != nil {
		d.Risks = append(d.Risks, seam.Risk{
			Problem: "the server's settings could not be read: " + err.Error(),
			Fix:     "check them against the store's page in the manual",
		})
	}
	e.Server, e.WakeUps = d.Server, e.woken.Load() && !d.Polls
	for _, risk := range d.Risks {
		e.Risks = append(e.Risks, Risk(risk))
	}
	e.Risks = append(e.Risks, clockRisks(d.Clock, before, time.Now())...)
}
