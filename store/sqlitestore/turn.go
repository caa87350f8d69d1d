package sqlitestore

import (
	"context"
	"fmt"
	"os"
)

// turns makes the writers of a file sleep until their turn comes.
//
// SQLite has no queue for its write lock: a writer can only try again. A crowd
// of processes that do so takes the processor from the one that has the lock, and
// the unlucky ones starve. So Baton's writers first queue in the kernel, for a
// lock on the write-ahead log. SQLite itself does not lock that file, so opening
// and closing it drops none of SQLite's locks. Exclusion does not depend on this.
type turns struct {
	local chan struct{} // full while a goroutine of this client has, or awaits, its turn
}

func newTurns() turns { return turns{local: make(chan struct{}, 1)} }

// take waits for a turn to write to the database at path. It returns the
// function that ends the turn.
func (t turns) take(ctx context.Context, path string) (func(), error) {
	select {
	case t.local <- struct{}{}:
	case <-ctx.Done():
		return nil, errNoTurn(ctx)
	}
	log, err := os.Open(path + "-wal")
	if err != nil { // the database is in another journal mode, or is new
		return func() { <-t.local }, nil //nolint:nilerr // SQLite's own lock is enough
	}
	end := func() {
		unlockFile(log)
		_ = log.Close()
		<-t.local
	}
	// The wait in the kernel cannot be cancelled, so it has a goroutine, which
	// ends the turn itself if the caller has gone.
	locked := make(chan struct{})
	go func() {
		lockFile(log)
		select {
		case locked <- struct{}{}:
		case <-ctx.Done():
			end()
		}
	}()
	select {
	case <-locked:
		return end, nil
	case <-ctx.Done():
		return nil, errNoTurn(ctx)
	}
}

func errNoTurn(ctx context.Context) error { return fmt.Errorf("%w; %s", ctx.Err(), anotherIsWriting) }
