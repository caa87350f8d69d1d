package main

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton/baton"
)

// held keeps many leases in one client for three TTLs. Their cost is the higher
// of two readings, before the first renewals and after the last.
func (t *trial) held() {
	term := sized(t.config, ttl, time.Second/2)
	leases := make([]*baton.Lease, sized(t.config, 100_000, 500))
	client := t.open(t.scope, direct, baton.WithTTL(term))
	baseBytes, baseGoroutines := footprint()

	t.check(forEach(len(leases), func(i int) (err error) {
		if leases[i], err = client.Mutex("held-" + strconv.Itoa(i)).Acquire(t.ctx); err == nil {
			leases[i].Context() // a real holder watches it
		}
		return err
	}))
	firstBytes, firstGoroutines := footprint()
	t.check(sleep(t.ctx, 3*term))
	lastBytes, lastGoroutines := footprint()

	// A release also reports a claim that the store has dropped unnoticed.
	var lostLeases atomic.Int64
	t.check(forEach(len(leases), func(i int) error {
		err := leases[i].Release(context.WithoutCancel(t.ctx))
		if errors.Is(err, baton.ErrLost) {
			lostLeases.Add(1)
			return nil
		}
		return err
	}))
	t.record.add(batonName, figures{
		heldLeases: float64(len(leases)),
		bytesEach:  (max(firstBytes, lastBytes, baseBytes) - baseBytes) / float64(len(leases)),
		goroutines: max(firstGoroutines, lastGoroutines, baseGoroutines) - baseGoroutines,
		lost:       float64(lostLeases.Load()),
	})
}

// footprint returns the bytes of live heap and of stacks, and the goroutines.
func footprint() (bytes, running float64) {
	runtime.GC()
	runtime.GC() // the second empties every sync.Pool
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc + stats.StackInuse), float64(runtime.NumGoroutine())
}

// forEach calls f with each number below n, from several goroutines.
func forEach(n int, f func(int) error) error {
	errs := make([]error, poolSize)
	var running sync.WaitGroup
	for first := range errs {
		running.Go(func() {
			for i := first; i < n && errs[first] == nil; i += len(errs) {
				errs[first] = f(i)
			}
		})
	}
	running.Wait()
	return cmp.Or(errs...)
}
