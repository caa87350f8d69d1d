package baton

import (
	"context"
	"errors"
	"fmt"

	"github.com/baton/baton/internal/seam"
)

// Match these with [errors.Is]. Refused credentials match none of them.
var (
	// ErrBusy says that the store answered, and the name is taken.
	ErrBusy = errors.New("lock is busy")

	// ErrLost says that a lease ended before it was released, so another
	// holder may have started.
	ErrLost = errors.New("lease lost")

	// ErrReleased says that a lease has been released.
	ErrReleased = errors.New("lease released")

	// ErrClosed says that the client has been closed.
	ErrClosed = errors.New("client closed")

	// ErrInvalid says that a name, option or store URL is not allowed.
	ErrInvalid = seam.ErrInvalid

	// ErrUnavailable says that the store failed or did not answer. It says
	// nothing of who holds the name.
	ErrUnavailable = errors.New("store unavailable")
)

var (
	errNoAnswer = errors.New("no answer")
	errTooSlow  = errors.New("its answers take too long for the TTL")
	errVanished = errors.New("the store no longer has its claim")
)

// failure names the operation and the lock that err is about.
func failure(op, subject string, err error) error {
	return fmt.Errorf("baton: %s %s: %w", op, subject, err)
}

// storeError is what a caller sees of a driver's error.
func storeError(err error) error {
	switch {
	case seam.IsPermanent(err):
		return err
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		// The context that ended was Baton's own, and must not pass for the caller's.
		return fmt.Errorf("%w: %s", ErrUnavailable, err.Error())
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

// contextError matches the error of ctx, which has ended, and its cause.
func contextError(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}
