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

// terminal is the controlling terminal, which serves one process group at a
// time. The command's group shares it with the supervisor's, where the rest of
// a pipeline or a calling script lives: it goes to whichever asked last.
type terminal struct {
	fd    int
	modes *term.State // from when it was first lent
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

// serves reports whether group is in the foreground.
func (t *terminal) serves(group int) bool { return t != nil && t.foreground() == group }

func (t *terminal) foreground() int {
	group, _ := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP) // 0 after a hang-up
	return group
}

// ownedAlone reports whether this process seems to be a whole foreground job,
// so that nobody else misses the terminal or its Ctrl-C.
func (t *terminal) ownedAlone() bool {
	return t.serves(os.Getpid()) && term.IsTerminal(0) && term.IsTerminal(1)
}

func (t *terminal) saveModes() {
	if t.modes == nil {
		t.modes, _ = term.GetState(t.fd) // nil leaves nothing to restore
	}
}

func (t *terminal) give(group int) {
	// Otherwise the kernel stops a caller that is in the background.
	signal.Ignore(syscall.SIGTTOU)
	_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) // the group or the terminal may be gone
}

// takeBack gives the terminal to home if an ended command still has it. It
// never takes it from a shell that has moved on. A command that was killed had
// no chance to restore the modes, and a shell does so only if it sees the kill.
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
