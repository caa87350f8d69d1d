// Package child runs a command that must not outlive a deadline.
//
// On Unix the command is started by a guardian: this program, executed again
// in a process group of its own. The guardian is the command's parent and
// keeps the deadline by itself, so the command ends on time even if the
// supervisor is killed or frozen. On Windows a job object stands in for it.
package child

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// The exit codes that a shell gives.
const (
	CannotRun = 126
	NotFound  = 127
	Signalled = 128 // plus the signal's number
)

// Deadline says when a command is asked to end, and when it is made to.
type Deadline struct{ Term, Kill time.Time }

// Job is a command, and the terms on which it runs. It gets this process's
// open files, terminal and environment.
type Job struct {
	Args []string
	Env  []string // added to the environment

	// Deadline is read every Poll. The command starts only before Term, and
	// once Term has passed no later deadline saves it.
	Deadline func() Deadline
	Poll     time.Duration

	// Lost is closed to have TERM sent now, and KILL a moment later.
	Lost <-chan struct{}

	// Grace is the time from TERM to KILL when the cause is not the deadline:
	// the supervisor's death, or processes that the command left behind. It
	// never reaches past the deadline.
	Grace time.Duration

	// Signals are passed on to the command's process group.
	Signals <-chan os.Signal

	// Background keeps the terminal from the command until it asks for it, so
	// that Ctrl-C reaches this process.
	Background bool

	// Suspending is called before job control stops this process, with the
	// time that is left until Term.
	Suspending func(left time.Duration)
}

// Result says how a command ended.
type Result struct {
	// Code is the exit code as a shell would give it.
	Code int

	// Expired is set if the deadline or Lost ended the command, or kept it
	// from starting.
	Expired bool

	// Problem explains a Code that is not the command's own doing.
	Problem string
}

// Check looks for a program without running it. The Code is 0 if it is there.
func Check(program string) Result {
	if _, err := find(program); err != nil {
		return notStarted(program, err)
	}
	return Result{}
}

// find looks for a program as a shell does.
func find(program string) (string, error) {
	path, err := exec.LookPath(program)
	if errors.Is(err, exec.ErrDot) { // the user's own PATH names the current folder
		return path, nil
	}
	if errors.Is(err, exec.ErrNotFound) {
		for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
			if info, err := os.Stat(filepath.Join(dir, program)); err == nil && info.Mode().IsRegular() {
				return "", fs.ErrPermission
			}
		}
	}
	return path, err
}

func notStarted(program string, err error) Result {
	if errors.Is(err, exec.ErrNotFound) {
		return Result{Code: NotFound, Problem: fmt.Sprintf("%q: command not found", program)}
	}
	code := CannotRun
	if errors.Is(err, fs.ErrNotExist) {
		code = NotFound
	}
	for errors.Unwrap(err) != nil { // the wrappers only repeat the name
		err = errors.Unwrap(err)
	}
	return Result{Code: code, Problem: fmt.Sprintf("cannot run %q: %v", program, err)}
}
