package baton_test

import (
	"context"
	"testing"
	"time"

	"github.com/baton/baton"
)

func TestWatchReportsEachChangeOfHoldersThroughAnOutage(t *testing.T) {
	simulate(t, func(w *world) {
		a, follower := w.process(), w.process()
		ctx, cancel := context.WithCancel(w.ctx)
		leaders, ended := make(chan string, 10), make(chan error, 1)
		go func() {
			for status, err := range follower.Watch(ctx, "leader") {
				switch {
				case err != nil:
					ended <- err
				case len(status.Claims) == 0:
					leaders <- "nobody"
				default:
					leaders <- status.Claims[0].Owner
				}
			}
		}()
		expect := func(leader string) {
			w.Helper()
			start := time.Now()
			equal(w, "the leader", <-leaders, leader)
			w.between(start, 0, time.Second)
		}
		expect("nobody")
		first := w.hold(a.Mutex("leader", baton.WithOwner("first")))
		expect("first")
		w.queue(w.ctx, a.Mutex("leader", baton.WithOwner("second"))) // a waiter is no change of holders
		time.Sleep(ttl)
		follower.Refuse()
		w.ok(first.Release(w.ctx))
		time.Sleep(10 * ttl)
		follower.Heal()
		expect("second")
		cancel()
		w.is(<-ended, context.Canceled)
	})
}
