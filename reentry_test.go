package baton_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/baton/baton"
)

func TestReentryFindsItsLeaseThroughOthers(t *testing.T) {
	simulate(t, func(w *world) {
		a, b := w.process(), w.process()
		w.ok(a.All([]string{"x", "y"}).Do(w.ctx, func(ctx context.Context, all *baton.Lease) error {
			return b.Mutex("other").Do(ctx, func(ctx context.Context, _ *baton.Lease) error {
				_, err := b.Mutex("y", baton.WithReentry()).TryAcquire(ctx)
				w.is(err, baton.ErrBusy) // the name is another client's
				w.ok(a.Shared("y", baton.WithReentry()).Do(ctx, func(_ context.Context, inner *baton.Lease) error {
					equal(w, "the token", inner.Token(), all.Tokens()["y"])
					return nil
				}))
				w.busy(b.Shared("y"))
				return nil
			})
		}))
		w.hold(b.Mutex("y"))
	})
}

func TestReentryCannotMakeASharedLeaseExclusive(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.process()
		_, err := a.Mutex("x", baton.WithReentry()).Acquire(w.hold(a.Shared("x")).Context())
		w.is(err, baton.ErrInvalid)
	})
}

func TestLossEndsEveryLeaseOfTheClaimAndBarsReentry(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.process()
		lock := a.Mutex("x", baton.WithReentry())
		outer := w.hold(a.Mutex("x", baton.WithMaxHold(time.Second)))
		inner, err := lock.Acquire(outer.Context())
		w.ok(err)
		equal(w, "the inner lease's end", inner.ValidUntil(), outer.ValidUntil())
		time.Sleep(time.Second)
		w.is(inner.Err(), baton.ErrLost)
		_, err = lock.Acquire(outer.Context())
		w.is(err, baton.ErrLost)
	})
}

func TestReleasedLeaseIsNotReentered(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.process()
		lock := a.Mutex("x", baton.WithReentry())
		old := w.hold(lock)
		w.ok(old.Release(w.ctx))
		w.hold(lock)
		_, err := lock.TryAcquire(context.WithoutCancel(old.Context()))
		w.is(err, baton.ErrBusy)
	})
}

func TestSecondAcquireWithoutReentryWaitsAndSaysWhy(t *testing.T) {
	simulate(t, func(w *world) {
		var log strings.Builder
		a := w.process(baton.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		lock := a.Mutex("x", baton.WithWait(time.Second))
		_, err := lock.Acquire(w.hold(lock).Context())
		w.is(err, baton.ErrBusy)
		equal(w, "the count of warnings", strings.Count(log.String(), "its own context holds"), 1)
	})
}
