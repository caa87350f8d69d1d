package rowlock

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	firstPause = time.Millisecond
	lastPause  = 100 * time.Millisecond
)

// backoff spaces out attempts. The zero value is ready.
type backoff struct{ ceiling time.Duration }

// pause sleeps for a random and growing time, but not past the deadline. It
// returns the context's error if that ends.
func (b *backoff) pause(ctx context.Context, end deadline) error {
	b.ceiling = min(max(2*b.ceiling, firstPause), lastPause)
	select {
	case <-time.After(shorter(end.left(), rand.N(b.ceiling))):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// retry calls attempt until it returns anything but a conflict, at most limit
// times unless that is 0.
func retry(ctx context.Context, limit int, attempt func() error) error {
	var b backoff
	for n := 1; ; n++ {
		err := attempt()
		conflict, ok := err.(*ownError) //nolint:errorlint // an ownError that fn has wrapped counts as fn's error
		switch {
		case !ok || !conflict.retry:
			return err
		case limit == 1:
			return &ownError{error: conflict.error}
		case n == limit:
			return &ownError{error: fmt.Errorf("%w (gave up after %d attempts)", conflict.error, n)}
		}
		if ended := b.pause(ctx, deadline{}); ended != nil {
			return &ownError{error: fmt.Errorf("%w (gave up after %d attempts: %w)", conflict.error, n, ended)}
		}
	}
}
