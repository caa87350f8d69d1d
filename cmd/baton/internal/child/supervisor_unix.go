//go:build unix

package child

import (
	"encoding/gob"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Supervisor runs one command. It is for one goroutine at a time.
type Supervisor struct {
	guardian *os.Process
	socket   *os.File
	orders   *gob.Encoder
	reports  <-chan report
}

// spawning keeps one guardian from inheriting the socket of another.
var spawning sync.Mutex

// Prepare starts a guardian without waiting for it, so that it gets ready
// while the caller does something else. The program must call [Guard].
func Prepare() (*Supervisor, error) {
	guardian, socket, err := spawn()
	if err != nil {
		return nil, fmt.Errorf("start the guardian process: %w", err)
	}
	return &Supervisor{guardian: guardian, socket: socket, orders: gob.NewEncoder(socket), reports: receive[report](socket)}, nil
}

func spawn() (*os.Process, *os.File, error) {
	self, err := executable()
	if err != nil {
		return nil, nil, err
	}
	spawning.Lock()
	defer spawning.Unlock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	// The guardian's end is inherited under the number that it has. Moving it
	// to 3 would replace a descriptor that the user may mean for the command.
	defer syscall.Close(pair[1])
	socket := adopt(pair[0])
	guardian, err := os.StartProcess(self, []string{guardianName, strconv.Itoa(pair[1])}, &os.ProcAttr{
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
		Sys:   &syscall.SysProcAttr{Setpgid: true},
	})
	if err != nil {
		_ = socket.Close()
		return nil, nil, err
	}
	return guardian, socket, nil
}

// adopt returns a socket that no command inherits, and whose Close ends a Read.
func adopt(fd int) *os.File {
	syscall.CloseOnExec(fd)
	_ = syscall.SetNonblock(fd, true) // cannot fail on an open socket
	return os.NewFile(uintptr(fd), guardianName)
}

// Close ends the guardian. It follows Run, or takes its place.
func (s *Supervisor) Close() {
	_ = s.guardian.Kill() // it has nothing to guard, and may still be starting up
	_, _ = s.guardian.Wait()
	_ = s.socket.Close()
	for range s.reports { // waits for the reader
	}
}

// Run runs a job, and returns when all of its processes are gone.
func (s *Supervisor) Run(job Job) Result {
	signals := make(chan os.Signal, 16)
	defer signal.Stop(signals)
	notify(signals, syscall.SIGUSR1, syscall.SIGUSR2)
	tty := openTerminal()
	if tty != nil {
		defer tty.close()
		signal.Notify(signals, syscall.SIGWINCH, syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGTTIN, syscall.SIGTTOU)
		// Go never restores the default action, and a write that raises a
		// handled SIGTTOU is retried without end.
		defer signal.Ignore(syscall.SIGTTOU)
	}
	deadline := job.Deadline()
	s.send(order{Limit: new(limitOf(deadline)), Start: &start{
		Args: job.Args, Env: job.Env, Grace: job.Grace,
		Home: syscall.Getpgrp(), Foreground: !job.Background && tty.ownedAlone(),
	}})

	poll := time.NewTicker(job.Poll)
	defer poll.Stop()
	group, groupStopped := 0, false
	for {
		select {
		case <-poll.C:
			deadline = s.update(deadline, job.Deadline())
		case <-job.Lost:
			job.Lost = nil
			s.send(order{Lost: true})
		case sig := <-job.Signals:
			s.send(order{Signal: sig.(syscall.Signal)})
		case sig := <-signals:
			groupStopped = sig == syscall.SIGTSTP || groupStopped && sig != syscall.SIGCONT
			s.send(order{Signal: sig.(syscall.Signal)})
		case r, alive := <-s.reports:
			switch {
			case !alive:
				return abandoned(group, tty)
			case r.Result != nil:
				return *r.Result
			case r.Suspended:
				deadline = s.update(deadline, job.Deadline())
				s.suspend(job, deadline, groupStopped)
			default:
				group = r.Group
			}
		}
	}
}

// send ignores failure: the end of the reports tells of a guardian's death.
func (s *Supervisor) send(o order) { _ = s.orders.Encode(o) }

// update passes on a deadline that has changed, and thaws a frozen guardian.
func (s *Supervisor) update(old, deadline Deadline) Deadline {
	_ = s.guardian.Signal(syscall.SIGCONT)
	if !deadline.Kill.Equal(old.Kill) {
		s.send(order{Limit: new(limitOf(deadline))})
	}
	return deadline
}

// suspend stops this process, as its command has stopped, so that the shell
// takes over. The rest of its group stops too, unless Ctrl-Z has seen to that.
func (s *Supervisor) suspend(job Job, deadline Deadline, groupStopped bool) {
	if session, _ := unix.Getsid(0); session == syscall.Getpgrp() {
		s.send(order{Signal: syscall.SIGCONT}) // no shell is there to resume it
		return
	}
	job.Suspending(time.Until(deadline.Term))
	target := 0
	if groupStopped {
		target = os.Getpid()
	}
	_ = syscall.Kill(target, syscall.SIGSTOP)
}

// abandoned kills a command whose guardian has died.
func abandoned(group int, tty *terminal) Result {
	if group == 0 {
		return Result{Code: CannotRun, Problem: "the guardian process died as the command was to start"}
	}
	for end := now() + reapTimeout; syscall.Kill(-group, syscall.SIGKILL) == nil && now() < end; {
		time.Sleep(reapPoll)
	}
	tty.takeBack(group, syscall.Getpgrp(), true)
	return Result{Code: Signalled + int(syscall.SIGKILL), Problem: "the guardian process died, so the command was killed"}
}
