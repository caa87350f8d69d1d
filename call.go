package baton

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/baton/baton/internal/seam"
)

// call runs a method of the driver that is safe to repeat. It returns when ctx
// ends, even if the method does not. It gives up when the store has not
// answered for one TTL, or when so many attempts have failed.
func call[T any](ctx context.Context, c *Client, ttl time.Duration, attempts int, method func(context.Context) (T, error)) (T, error) {
	var zero T
	var last error
	giveUp := time.Now().Add(patience(ttl))
	for failures := 1; ; failures++ {
		sent := time.Now()
		// A longer timeout each time serves both a dead connection and a slow store.
		timeout := min(overdue(ttl)<<min(failures-1, 3), max(giveUp.Sub(sent), overdue(ttl)))
		value, err := callOnce(ctx, c, timeout, method)
		switch {
		case err == nil:
			return value, nil
		case ctx.Err() != nil && last == nil && time.Since(sent) < hungUnanswered:
			return zero, contextError(ctx)
		case ctx.Err() != nil:
			return zero, fmt.Errorf("%w: %w", storeError(cmp.Or(last, errNoAnswer)), contextError(ctx))
		case seam.IsPermanent(err):
			return zero, err
		case failures >= attempts && !errors.Is(err, errNoAnswer), failures >= tries && !time.Now().Before(giveUp):
			return zero, storeError(err)
		}
		last = err
		sleep(ctx, backoff(failures, ttl))
	}
}

func callOnce[T any](ctx context.Context, c *Client, timeout time.Duration, method func(context.Context) (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	var zero T
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	done := make(chan outcome, 1)
	c.lock()
	if c.shut {
		c.unlock()
		return zero, seam.Permanent(ErrClosed)
	}
	c.calls.Go(func() {
		value, err := method(ctx)
		done <- outcome{value, err}
	})
	c.unlock()
	select {
	case o := <-done:
		if o.err != nil && ctx.Err() != nil {
			return zero, errNoAnswer
		}
		return o.value, o.err
	case <-ctx.Done():
		return zero, errNoAnswer
	}
}

// sleep waits for d, or until ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
