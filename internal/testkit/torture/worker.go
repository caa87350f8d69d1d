//go:build unix

package torture

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/testkit/history"
)

const (
	poolName  = "pool"
	poolLimit = 3
	tickName  = "job"
	tickEvery = 250 * time.Millisecond

	lateness = 3 * ttl // of the oldest tick that is asked for
	longWait = 2 * ttl

	// watchEvery is how often a holder looks at its lease.
	watchEvery = 50 * time.Millisecond
)

var (
	lockNames = []string{"a", "b", "c"}
	names     = append([]string{poolName, tickName}, lockNames...)
)

// worker is a goroutine that makes one acquire after another.
type worker struct {
	*client
	dice *rand.Rand
	ask  history.Event // of the present acquire
	lost bool          // whether its lease was seen to end early
}

func (w *worker) work() {
	for w.orders.Load().Stage == working {
		time.Sleep(w.upTo(150 * time.Millisecond))
		if wanted := w.orders.Load().Wanted; len(wanted) > 0 && w.dice.IntN(2) == 0 {
			w.mutex(w.oneOf(wanted))
			continue
		}
		switch roll := w.dice.IntN(100); {
		case roll < 20:
			w.mutex(w.oneOf(lockNames))
		case roll < 38:
			w.shared(w.oneOf(lockNames))
		case roll < 56:
			w.semaphore()
		case roll < 66:
			w.all()
		case roll < 75:
			w.try(w.oneOf(lockNames))
		case roll < 85:
			w.cancelled(w.oneOf(lockNames))
		default:
			w.once()
		}
	}
}

func (w *worker) upTo(d time.Duration) time.Duration { return time.Duration(w.dice.Int64N(int64(d))) }

func (w *worker) oneOf(names []string) string { return names[w.dice.IntN(len(names))] }

// wait is mostly short, so that one blocked name does not gather every worker.
func (w *worker) wait() baton.Option {
	if w.dice.IntN(8) == 0 {
		return baton.WithWait(longWait)
	}
	return baton.WithWait(time.Millisecond + w.upTo(ttl/5))
}

func (w *worker) mutex(name string) {
	w.do(w.locks.Mutex(name, w.wait()), history.Mode{}, name)
}

func (w *worker) shared(name string) {
	w.do(w.locks.Shared(name, w.wait()), history.Mode{Shared: true, Weight: 1}, name)
}

func (w *worker) semaphore() {
	if w.NoSemaphore {
		w.shared(poolName)
		return
	}
	mode := history.Mode{Shared: true, Weight: 1 + w.dice.IntN(2), Limit: poolLimit}
	w.do(w.locks.Semaphore(poolName, mode.Limit, baton.WithWeight(mode.Weight), w.wait()), mode, poolName)
}

func (w *worker) all() {
	var some []string
	for _, i := range w.dice.Perm(len(lockNames))[:2+w.dice.IntN(2)] {
		some = append(some, lockNames[i])
	}
	w.do(w.locks.All(some, w.wait()), history.Mode{}, some...)
}

func (w *worker) do(lock *baton.Lock, mode history.Mode, names ...string) {
	w.begin(history.Event{Names: names, Mode: mode})
	granted := false
	err := lock.Do(context.Background(), func(_ context.Context, lease *baton.Lease) error {
		granted = true
		w.hold(lease)
		return nil
	})
	if granted {
		w.released(err, baton.ErrLost)
	} else {
		w.gaveUp(err)
	}
}

func (w *worker) try(name string) {
	w.begin(history.Event{Names: []string{name}})
	w.use(w.locks.Mutex(name).TryAcquire(context.Background()))
}

// cancelled ends its wait at about the time that the store is answering.
func (w *worker) cancelled(name string) {
	w.begin(history.Event{Names: []string{name}})
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer time.AfterFunc(w.upTo(100*time.Microsecond<<w.dice.IntN(10)), cancel).Stop()
	lease, err := w.locks.Mutex(name).Acquire(ctx)
	if err != nil {
		w.gaveUp(err, ctx.Err())
		return
	}
	w.use(lease, nil)
}

func (w *worker) use(lease *baton.Lease, err error) {
	if err != nil {
		w.gaveUp(err)
		return
	}
	w.hold(lease)
	w.released(lease.Release(context.Background()), baton.ErrLost, baton.ErrUnavailable)
}

// once calls for the present tick, or like a late machine for an earlier one.
func (w *worker) once() {
	tick := time.Now()
	if w.dice.IntN(3) == 0 {
		tick = tick.Add(-w.upTo(lateness))
	}
	tick = tick.Truncate(tickEvery)
	w.begin(history.Event{Names: []string{tickName}, Tick: tick.UnixMilli()})
	ran, err := w.locks.Once(context.Background(), tickName, tick, func(_ context.Context, lease *baton.Lease) error {
		w.hold(lease)
		return nil
	}, w.wait())
	switch {
	case ran:
		w.released(err, baton.ErrLost)
	case err != nil:
		w.gaveUp(err, baton.ErrLost)
	default:
		w.note(history.Event{Kind: history.Skip})
	}
}

func (w *worker) begin(ask history.Event) {
	ask.Kind, ask.Op = history.Ask, w.ops.Add(1)
	w.ask, w.lost = ask, false
	w.record(ask)
}

func (w *worker) note(e history.Event) history.Time {
	e.Op = w.ask.Op
	return w.record(e)
}

// hold works under a lease. It reads the counter, waits, and writes, even if
// the lease has ended meanwhile: stopping such a write is the fence's job.
func (w *worker) hold(lease *baton.Lease) {
	v := Visit{Op: w.ask.Op, Exclusive: !w.ask.Mode.Shared, Names: w.ask.Names}
	for _, name := range v.Names {
		v.Tokens = append(v.Tokens, lease.Tokens()[name])
	}
	until := history.At(lease.ValidUntil())
	v.Granted = w.note(history.Event{Kind: history.Grant, Tokens: v.Tokens, Until: until})

	busy := w.upTo(40 * time.Millisecond)
	if w.ask.Mode.Shared {
		busy *= 4 // so that they pile up
	}
	var readings []Reading
	entered := w.runner.Go("Runner.Enter", v, &readings, nil).Done
	var done <-chan time.Time
	watch := time.NewTicker(watchEvery)
	defer watch.Stop()
	for finished := false; !finished; {
		select {
		case call := <-entered:
			exitOn(call.Error)
			done = time.After(busy)
		case <-done:
			v.Readings, finished = readings, true
			if v.Exclusive {
				exitOn(w.runner.Call("Runner.Exit", v, new(bool)))
			}
		case <-watch.C:
		}
		w.lost = w.lost || !w.watch(lease, &until, finished)
	}
}

// watch records what the holder may now believe, and reports whether the lease
// is live. With last, the lease is about to be released.
func (w *worker) watch(lease *baton.Lease, until *history.Time, last bool) (live bool) {
	now := history.Now() // before Err, so that nil speaks for this time
	live = lease.Err() == nil
	latest := history.At(lease.ValidUntil())
	if live && latest < now {
		w.note(history.Event{Kind: history.Misreport, Text: "a lease is valid after its ValidUntil"})
	}
	if latest > *until {
		*until = latest
		w.note(history.Event{Kind: history.Trust, Until: latest})
	}
	switch {
	case !live:
		w.note(history.Event{Kind: history.Lose, Until: latest})
	case last:
		w.note(history.Event{Kind: history.Release})
	}
	return live
}

// gaveUp records a failed acquire. The name was busy, or the store out of
// reach, but not both; or else the error is one of others.
func (w *worker) gaveUp(err error, others ...error) {
	kind := history.GiveUp
	busy, unavailable := errors.Is(err, baton.ErrBusy), errors.Is(err, baton.ErrUnavailable)
	if busy && unavailable || !busy && !unavailable && !isAny(err, others) {
		kind = history.Misreport
	}
	w.note(history.Event{Kind: kind, Text: err.Error()})
	if unavailable {
		time.Sleep(w.upTo(ttl / 4)) // a storm of new connections would starve the servers' restart
	}
}

// released records the error of a release, if any. A lost lease stays lost.
func (w *worker) released(err error, allowed ...error) {
	switch {
	case w.lost && !errors.Is(err, baton.ErrLost):
		w.note(history.Event{Kind: history.Misreport, Text: fmt.Sprint("the release of a lost lease gave ", err)})
	case err == nil:
	case isAny(err, allowed):
		w.note(history.Event{Kind: history.Note, Text: err.Error()})
	default:
		w.note(history.Event{Kind: history.Misreport, Text: err.Error()})
	}
}

func isAny(err error, targets []error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}
