//go:build linux || darwin || freebsd || netbsd || openbsd

package sqlitestore

import (
	"errors"
	"os"
	"syscall"
)

// lockFile waits for an exclusive lock on f. If the filesystem has no such
// locks, it returns at once.
func lockFile(f *os.File) {
	for err := error(syscall.EINTR); errors.Is(err, syscall.EINTR); {
		err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX)
	}
}

// unlockFile frees the lock even if a child that was just forked shares f.
func unlockFile(f *os.File) { _ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN) }
