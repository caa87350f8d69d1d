package rowlock

import (
	"context"
	"errors"
	"fmt"
)

var (
	// ErrConflict means that another transaction got in the way: it changed the
	// row's version, or caused a deadlock or a serialization failure.
	ErrConflict = errors.New("conflict with another transaction")

	// ErrStale means that a fence has seen a higher token.
	ErrStale = errors.New("stale token")

	// ErrBusy means that the wait for a row's lock ran out.
	ErrBusy = errors.New("row is busy")
)

// ownError is a failure of one of this package's statements, as opposed to an
// error of the caller's fn. If calls are nested, the outer call retries an inner
// call's ownError only if retry is set, whichever driver error it wraps.
type ownError struct {
	error
	retry bool // the attempt is undone, and another may succeed
}

func (e *ownError) Unwrap() error { return e.error }

// failed returns the error of a step on subject. Drivers report an ended
// context in many ways, so the context's own error is added.
func failed(ctx context.Context, subject string, err error) *ownError {
	if ended := ctx.Err(); ended != nil && !errors.Is(err, ended) {
		err = fmt.Errorf("%w: %w", ended, err)
	}
	return &ownError{error: fmt.Errorf("rowlock: %s: %w", subject, err)}
}

// conflicted returns an [ErrConflict] that asks for another attempt.
func conflicted(subject string, cause error) *ownError {
	return &ownError{error: fmt.Errorf("rowlock: %s: %w: %w", subject, ErrConflict, cause), retry: true}
}
