package sqlqueue

import (
	"context"
	"sync/atomic"
	"time"
)

// withGrace returns a context for a statement that ends a second after ctx. To
// cancel a statement costs the pool its connection, and pgx then sends a cancel
// request, which can crash older releases of PgBouncer.
func withGrace(ctx context.Context) (_ context.Context, stop func()) {
	if ctx.Err() != nil {
		return ctx, func() {} // the statement will not be sent
	}
	if shared, ok := ctx.(*sharedGrace); ok {
		return shared.graced, func() {}
	}
	graced, cancel := context.WithCancel(context.WithoutCancel(ctx))
	unwatch := context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, cancel) })
	return graced, func() {
		unwatch()
		cancel()
	}
}

// sharedGrace is a context for which [withGrace] always returns the same one.
type sharedGrace struct {
	context.Context
	graced context.Context
}

// graceCache lets the calls that share a context also share its grace, and so the cost of
// setting it up.
type graceCache struct{ latest atomic.Pointer[sharedGrace] }

// share returns a context that acts as ctx does. Nothing else stops the grace, so ctx must end.
func (c *graceCache) share(ctx context.Context) context.Context {
	shared := c.latest.Load()
	if shared == nil || shared.Context != ctx {
		shared = &sharedGrace{Context: ctx}
		shared.graced, _ = withGrace(ctx)
		c.latest.Store(shared)
	}
	return shared
}
