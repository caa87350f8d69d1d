package baton

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/baton/baton/internal/seam"
)

// Store says where claims are kept. The packages under store/ make one, and
// several clients may share it.
type Store = seam.Store

// Client makes locks on one store and keeps their leases alive. It is safe
// for concurrent use; one for each process is enough.
type Client struct {
	driver   seam.Driver
	traits   seam.Traits
	defaults settings
	report   reporter

	life    context.Context // ends when Close is called
	kill    context.CancelFunc
	calls   sync.WaitGroup // goroutines inside a method of the driver
	closing sync.Once

	// mu guards the fields below, and every claim and lease. It is never held
	// over I/O or a user's code. Release it with unlock.
	mu       sync.Mutex
	claims   map[string]*claim // by id
	schedule schedule
	outbox   outbox
	progress seam.Progress // of the steps that the driver puts in no line of its own
	shut     bool          // Close is past waiting for claims, and the driver takes no more calls
}

// New returns a client of the store, without contacting it. It takes
// [WithTTL], [WithOwner], [WithLogger] and [WithObserver].
func New(store Store, opts ...Option) (*Client, error) {
	host, _ := os.Hostname() // without one, the pid is still a label
	c := &Client{
		defaults: settings{ttl: defaultTTL, wait: forever, weight: 1, owner: fmt.Sprintf("%s:%d", host, os.Getpid())},
		claims:   map[string]*claim{},
	}
	if err := c.defaults.apply(inNew, opts); err != nil {
		return nil, fmt.Errorf("baton: %w", err)
	}
	c.report.log, c.report.observers = c.defaults.log, c.defaults.observers
	if c.report.log == nil {
		c.report.log = slog.New(slog.DiscardHandler)
	}
	c.schedule.init(c.tick)
	driver, err := seam.Open(store, seam.Env{Log: c.report.log, Wake: c.wake, WakeAll: c.wakeAll})
	if err != nil {
		return nil, fmt.Errorf("baton: %w", err)
	}
	c.driver, c.traits = driver, driver.Traits()
	c.life, c.kill = context.WithCancel(context.Background())
	return c, nil
}

// lock takes the client's mutex, and returns the time once it has it.
func (c *Client) lock() time.Time {
	c.mu.Lock()
	return time.Now()
}

// unlock releases the mutex, then submits the steps that were made under it.
func (c *Client) unlock() {
	steps := c.outbox
	c.outbox = outbox{}
	c.mu.Unlock()
	for s := steps.pop(); s != nil; s = steps.pop() {
		c.driver.Submit(&s.Step)
	}
}

// tick attends to the claims that are due.
func (c *Client) tick() {
	now := c.lock()
	defer c.unlock()
	if c.schedule.fired(now) {
		for _, k := range c.claims {
			k.advance(now)
		}
	}
	for k := c.schedule.pop(now); k != nil; k = c.schedule.pop(now) {
		k.advance(now)
	}
	c.schedule.arm(now)
}

func (c *Client) wake(id string, token int64) {
	now := c.lock()
	defer c.unlock()
	if k := c.claims[id]; k != nil {
		k.wake(now, token)
	}
}

func (c *Client) wakeAll() {
	now := c.lock()
	defer c.unlock()
	for _, k := range c.claims {
		if k.phase < holding {
			k.wake(now, 0)
		}
	}
}

// Close fails waiters with [ErrClosed] and ends every lease. One from
// [Lock.Acquire] is released at once. One under a running function is released
// when that returns; Close waits for it, until its [Lease.ValidUntil] at most.
//
// Close then ends the client's goroutines and closes what it dialled, but
// never a client that its store borrowed. Calling it again does nothing.
func (c *Client) Close() error {
	var err error
	c.closing.Do(func() {
		for _, settled := range c.endClaims() {
			<-settled
		}
		c.forgetClaims()

		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		if err = c.driver.Close(ctx); err != nil {
			err = fmt.Errorf("baton: close the store: %w", err)
		}
		seam.Wait(ctx, &c.calls)
		c.report.wait(ctx)
	})
	return err
}

// endClaims starts every claim on its way out, and returns their settlements.
func (c *Client) endClaims() []<-chan struct{} {
	now := c.lock()
	defer c.unlock()
	c.kill()
	var settlements []<-chan struct{}
	for _, k := range c.claims {
		if len(k.leases) == 0 {
			k.abandon(now, ErrClosed)
		}
		for _, l := range slices.Clone(k.leases) {
			l.close(now)
		}
		k.advance(now)
		settlements = append(settlements, k.settlement())
	}
	return settlements
}

// forgetClaims leaves to their TTL the claims that could not be removed.
func (c *Client) forgetClaims() {
	c.lock()
	defer c.unlock()
	for _, k := range c.claims {
		k.finish()
	}
	c.schedule.stop()
	c.shut = true
}

// whileOpen returns a context that also ends, with ErrClosed, when Close is called.
func (c *Client) whileOpen(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(c.life, func() { cancel(ErrClosed) })
	return ctx, func(cause error) {
		stop()
		cancel(cause)
	}
}

func (c *Client) closed() bool { return c.life.Err() != nil }
