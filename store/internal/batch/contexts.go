package batch

import (
	"context"
	"time"
)

// contextCache keeps the contexts of the latest calls, for later calls with
// nearly the same deadline. It serves one call at a time. It keeps two, since
// acquires and releases take turns and need not have the same timeout.
type contextCache [2]struct {
	ctx      context.Context
	cancel   context.CancelFunc
	deadline time.Time
}

// get returns a child of parent that ends at the deadline, or earlier by at
// most a hundredth of the time from now until then.
func (c *contextCache) get(parent context.Context, now, deadline time.Time) context.Context {
	slack := deadline.Sub(now) / 100
	for i := range c {
		if early := deadline.Sub(c[i].deadline); c[i].ctx != nil && 0 <= early && early <= slack {
			return c[i].ctx
		}
	}
	if c[1].cancel != nil {
		c[1].cancel()
	}
	c[1] = c[0]
	c[0].ctx, c[0].cancel = context.WithDeadline(parent, deadline)
	c[0].deadline = deadline
	return c[0].ctx
}

// release cancels the contexts and empties the cache.
func (c *contextCache) release() {
	for _, entry := range c {
		if entry.cancel != nil {
			entry.cancel()
		}
	}
	*c = contextCache{}
}
