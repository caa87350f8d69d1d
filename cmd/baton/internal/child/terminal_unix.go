//go:build unix

package child

import (
	"errors"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// terminal is the controlling terminal, which has one process group in the
// foreground at a time. The command's group takes turns with the supervisor's,
// which also holds the rest of a pipeline or a calling script. The foreground
// goes to whichever group last tried to use the terminal.
type terminal struct {
	fd    int
	modes *term.State // saved when the command first got the terminal
}

// openTerminal returns nil if there is no controlling terminal.
func openTerminal() *terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	return &terminal{fd: fd}
}

func (t *terminal) close() { _ = unix.Close(t.fd) }

// inForeground reports whether group is the terminal's foreground process group.
func (t *terminal) inForeground(group int) bool { return t != nil && t.foreground() == group }

func (t *terminal) foreground() int {
	group, _ := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP) // 0 after a hang-up
	return group
}

// isSoleForegroundJob reports whether this process seems to be a foreground job
// by itself. No other process then needs the terminal or its Ctrl-C.
func (t *terminal) isSoleForegroundJob() bool {
	return t.inForeground(os.Getpid()) && term.IsTerminal(0) && term.IsTerminal(1)
}

func (t *terminal) saveModes() {
	if t.modes == nil {
		t.modes, _ = term.GetState(t.fd) // nil leaves nothing to restore
	}
}

// give puts a process group in the foreground.
func (t *terminal) give(group int) {
	// Otherwise the kernel stops a caller that is in the background.
	signal.Ignore(syscall.SIGTTOU)
	_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) // the group or the terminal may be gone
}

// takeBack gives the terminal to the group home if the group of a command that
// has ended still has it. It leaves alone a terminal that a shell has taken
// over. If the command was killed it also restores the terminal's modes, which
// the command had no chance to do.
func (t *terminal) takeBack(group, home int, killed bool) {
	if t == nil {
		return
	}
	current := t.foreground()
	if current <= 1 || current != group && !errors.Is(syscall.Kill(-current, 0), syscall.ESRCH) {
		return
	}
	t.give(home)
	if killed && t.modes != nil {
		_ = term.Restore(t.fd, t.modes)
	}
}
