//go:build unix

package child

import (
	"encoding/gob"
	"math"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

const (
	// clockPoll bounds each wait, as timers stand still while a machine sleeps.
	clockPoll = 100 * time.Millisecond

	// leftoverDelay is how long the processes that a command leaves behind get
	// before TERM. It lets a tee(1) write the last of the output.
	leftoverDelay = 100 * time.Millisecond

	// lostGrace is the time from TERM to KILL after a lease is lost. It is short,
	// as the next holder may be running already.
	lostGrace = 250 * time.Millisecond

	// reapPoll is how often the guardian checks whether a process group is empty,
	// since no signal reports that.
	reapPoll = 5 * time.Millisecond

	// reapTimeout is how long killed processes are waited for. A zombie whose
	// parent never collects it would otherwise keep the group alive for ever.
	reapTimeout = 2 * time.Second
)

// Guard returns at once, unless [Prepare] started this process: then it does
// the guardian's work and exits. It comes first in main.
func Guard() {
	if len(os.Args) != 2 || os.Args[0] != guardianName {
		return
	}
	fd, err := strconv.Atoi(os.Args[1])
	if err != nil {
		return
	}
	runtime.LockOSThread() // the parent-death signal follows the thread
	guard(wrapSocket(fd))
	syscall.Exit(0)
}

// guardian is the command's parent.
type guardian struct {
	start
	supervisor int
	reports    *gob.Encoder
	tty        *terminal

	group     int // 0 until the command starts
	result    Result
	exited    bool // the command itself has ended, or will never start
	childless bool

	deadline sharedDeadline // the latest that the supervisor sent
	cutoff   sharedDeadline // set when the command is to be ended; it only moves earlier
	termSent bool

	interactive bool // the command has had the terminal
	suspended   bool // the supervisor was told to stop
}

func guard(socket *os.File) {
	// Signals are caught and discarded. Were they ignored, the command would inherit that.
	discarded, children := make(chan os.Signal, 1), make(chan os.Signal, 1)
	NotifyEnding(discarded)
	signal.Notify(discarded, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
	signal.Notify(children, syscall.SIGCHLD)

	g := &guardian{
		supervisor: os.Getppid(),
		reports:    gob.NewEncoder(socket),
		tty:        openTerminal(),
		cutoff:     sharedDeadline{Term: math.MaxInt64, Kill: math.MaxInt64},
	}
	orders := receive[order](socket)
	first, ok := <-orders
	if !ok {
		return
	}
	g.start, g.deadline = *first.Start, *first.Deadline
	for g.step() {
		select {
		case o, alive := <-orders:
			if alive {
				g.obey(o)
			} else {
				orders = nil
				g.endAfter(0, g.Grace)
			}
		case <-children:
		case <-time.After(g.pause()):
		}
	}
	g.tty.takeBack(g.group, g.SupervisorGroup, g.result.Code > Signalled)
	g.report(report{Result: &g.result})
	if g.suspended && os.Getppid() == g.supervisor {
		_ = syscall.Kill(g.supervisor, syscall.SIGCONT)
	}
}

// report sends r to the supervisor. It ignores failure, since the supervisor's
// death also closes the channel of orders.
func (g *guardian) report(r report) { _ = g.reports.Encode(r) }

func (g *guardian) obey(o order) {
	switch {
	case o.Deadline != nil:
		g.deadline = *o.Deadline
	case o.Lost:
		g.endAfter(0, min(g.Grace, lostGrace))
	case g.group != 0:
		g.relay(o.Signal)
	case o.Signal == syscall.SIGHUP, o.Signal == syscall.SIGINT, o.Signal == syscall.SIGQUIT, o.Signal == syscall.SIGTERM:
		g.result.Code, g.exited = Signalled+int(o.Signal), true
	}
}

// endAfter schedules TERM for after the delay, and KILL for a grace later. It
// never postpones a signal that is due sooner.
func (g *guardian) endAfter(delay, grace time.Duration) {
	term := now() + delay
	g.cutoff = g.cutoff.earlier(sharedDeadline{Term: term, Kill: term + grace})
}

// step does what is due, and reports whether there is still something to guard.
func (g *guardian) step() bool {
	if g.group == 0 {
		return g.startInTime()
	}
	g.reap()
	due, t := g.deadline.earlier(g.cutoff), now()
	if g.exited && g.gone(t-due.Kill > reapTimeout) {
		return false
	}
	if t >= due.Term && !g.termSent {
		g.termSent, g.cutoff = true, due
		g.result.Expired = !g.exited
		g.signalAll(syscall.SIGTERM)
		g.signalAll(syscall.SIGCONT) // a stopped process cannot act on TERM
	}
	if t >= due.Kill {
		g.signalAll(syscall.SIGKILL)
	}
	return true
}

// startInTime starts the command, and reports whether there is still something
// to guard. If the command would get TERM at once, it is held back in case a
// renewal brings a later deadline.
func (g *guardian) startInTime() bool {
	switch t := now(); {
	case g.exited:
		return false
	case t >= g.deadline.Kill || t >= g.cutoff.Term:
		g.result.Expired = true
		return false
	case t >= g.deadline.Term:
		return true
	}
	if err := g.launch(); err != nil {
		g.result = notStarted(g.Args[0], err)
		return false
	}
	g.report(report{Group: g.group})
	return true
}

// pause returns how long the guardian may sleep before its next step.
func (g *guardian) pause() time.Duration {
	due, t := g.deadline.earlier(g.cutoff), now()
	longest := clockPoll
	if g.exited {
		longest = reapPoll
	}
	switch {
	case !g.termSent && g.group != 0:
		return min(longest, due.Term-t)
	case t < due.Kill:
		return min(longest, due.Kill-t)
	}
	return min(longest, reapPoll)
}
