//go:build unix

package child

import "syscall"

// The shell knows only the supervisor's process group, so the guardian makes
// the two groups act as one job: they take turns at the terminal, and stop and
// resume together.

// relay acts on a signal that the supervisor received.
func (g *guardian) relay(sig syscall.Signal) {
	switch sig {
	case syscall.SIGCONT:
		if g.suspended && g.interactive && g.tty.inForeground(g.SupervisorGroup) {
			g.tty.give(g.group)
		}
		g.suspended = false
		g.signal(sig)
	case syscall.SIGTTIN, syscall.SIGTTOU: // a neighbour in its pipeline wants the terminal
		if g.tty.inForeground(g.group) {
			g.tty.give(g.SupervisorGroup)
		}
		if !g.tty.inForeground(g.SupervisorGroup) {
			g.signal(syscall.SIGTSTP)
		} else if g.SupervisorGroup > 1 { // to kill, group 1 means every process
			_ = syscall.Kill(-g.SupervisorGroup, syscall.SIGCONT)
		}
	default:
		g.signal(sig)
	}
}

// stopped acts on a signal that has stopped the command.
func (g *guardian) stopped(sig syscall.Signal) {
	wantsTerminal := sig == syscall.SIGTTIN || sig == syscall.SIGTTOU
	switch {
	case g.tty == nil, g.termSent, sig == syscall.SIGSTOP && !g.tty.inForeground(g.group):
		// Not job control. Whoever paused the command can resume it.
	case wantsTerminal && (g.tty.inForeground(g.SupervisorGroup) || g.tty.inForeground(g.group)):
		g.interactive = true
		g.tty.saveModes()
		g.tty.give(g.group)
		g.signal(syscall.SIGCONT)
	default:
		if g.tty.inForeground(g.group) {
			g.tty.give(g.SupervisorGroup)
		}
		g.suspended = true
		g.report(report{Suspended: true})
	}
}
