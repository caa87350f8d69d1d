//go:build unix && !linux

package child

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// On macOS this clock counts sleep, unlike the one behind Go's timers.
const sharedClock = unix.CLOCK_MONOTONIC

func executable() (string, error) { return os.Executable() }

// Only Linux hands a process the orphans of its children.

func bind(*syscall.SysProcAttr) {}

func strays(int) []int { return nil }
