package baton

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/baton/baton/internal/core/engine"
	"github.com/baton/baton/internal/core/jobs"
	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/core/storecall"
)

// closeTimeout bounds the wait for a driver's goroutines and sessions.
const closeTimeout = 2 * time.Second

// Store says where claims are kept. The packages under store/ make one, and
// several clients may share it.
type Store = seam.Store

// Client makes locks on one store and keeps their leases alive. It is safe
// for concurrent use; one for each process is enough.
type Client struct {
	store    Store
	driver   seam.Driver
	traits   seam.Traits
	defaults settings
	report   reporter
	calls    storecall.Group
	reads    *storecall.Reads
	jobs     jobs.Book

	life    context.Context // ends when Close is called
	endLife context.CancelFunc
	closing sync.Once

	engineLoop
}

// New returns a client of the store, without contacting it. It takes
// [WithLogger] and [WithObserver], and as defaults for its locks [WithTTL],
// [WithWait] and [WithOwner].
func New(store Store, opts ...Option) (*Client, error) {
	host, _ := os.Hostname() // without one, the pid is still a label
	c := &Client{defaults: settings{
		ttl: defaultTTL, wait: forever, weight: 1, maxBatch: defaultMaxBatch,
		owner: fmt.Sprintf("%s:%d", host, os.Getpid()),
	}}
	if err := c.defaults.apply(inNew, opts); err != nil {
		return nil, fmt.Errorf("baton: %w", err)
	}
	c.report.Log, c.report.observers = c.defaults.log, c.defaults.observers
	if c.report.Log == nil {
		c.report.Log = slog.New(slog.DiscardHandler)
	}
	c.clock = func() engine.Time { return engine.At(time.Now()) }
	c.engine = engine.New(c.clock(), engine.Config{
		NewID: claimIDs(), Random: mathrand.N[time.Duration], GuardBegan: c.report.guardBegan,
	})
	if c.defaults.tuning != nil {
		c.engine.Tuning = *c.defaults.tuning
	}
	driver, err := seam.Open(store, seam.Env{
		Log: c.report.BackgroundLog(), Wake: c.wokenByStore, WakeAll: c.wakeAll,
	})
	if err != nil {
		return nil, fmt.Errorf("baton: %w", err)
	}
	c.store, c.driver, c.traits = store, driver, driver.Traits()
	c.engine.Traits = c.traits
	c.openBook()
	c.life, c.endLife = context.WithCancel(context.Background())
	c.reads = storecall.NewReads(c.life, &c.calls, driver, c.defaults.ttl)
	return c, nil
}

// Close fails waiters with [ErrClosed] and ends every lease. A lease from
// [Lock.Acquire] or [Client.Resume] is released at once. A lease under a running
// function is released when the function returns; Close waits for that, until
// the lease's [Lease.ValidUntil] at most.
//
// Close then ends the client's goroutines and closes the connections that it
// made. It never closes a pool or a client that its store was given. Calling it
// again does nothing.
func (c *Client) Close() error {
	var err error
	c.closing.Do(func() {
		now := c.lock()
		c.endLife()
		removals := c.engine.Close(now)
		c.unlock()
		awaitAll[struct{}](removals, nil)
		c.stopEngine()
		c.calls.Stop()

		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		err = c.driver.Close(ctx)
		if connections := c.engine.Tuning.Connections; connections != nil {
			err = errors.Join(err, connections.Close())
		}
		if err != nil {
			err = fmt.Errorf("baton: close the store: %w", err)
		}
		c.calls.Wait(ctx)
		c.report.Wait(ctx)
	})
	return err
}

// whileOpen returns a context that also ends, with ErrClosed, when Close is called.
func (c *Client) whileOpen(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(c.life, func() { cancel(ErrClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

func (c *Client) closed() bool { return c.life.Err() != nil }

// claimIDs returns a function that makes random ids. It is not safe for concurrent use.
// Consecutive ids mostly start alike, so a database adds them to one page of its index.
func claimIDs() func() string {
	const stemLength, idsPerStem = 4, 128
	var stem string
	made := 0
	return func() string {
		id := rand.Text()
		if made%idsPerStem == 0 {
			stem = id[:stemLength]
		}
		made++
		return stem + id[stemLength:]
	}
}
