package child

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
)

// Check reports, without running a program, whether it could start. The Code is
// 0 if it could, and otherwise the one that a shell would give.
func Check(program string) Result {
	path, err := find(program)
	if err == nil {
		err = checkContents(path)
	}
	if err != nil {
		return notStarted(program, err)
	}
	return Result{}
}

// Exists reports whether there is an executable file for a program's name.
func Exists(program string) bool {
	_, err := find(program)
	return err == nil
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

// contentError explains why a file that exists and is executable cannot start.
type contentError struct {
	explanation string
	cause       error // what the system would say, which chooses the exit code
}

func (e contentError) Error() string        { return e.explanation }
func (e contentError) Is(target error) bool { return errors.Is(e.cause, target) }

// notStarted returns the result of a program that err kept from starting.
func notStarted(program string, err error) Result {
	if errors.Is(err, exec.ErrNotFound) {
		return Result{Code: NotFound, Problem: fmt.Sprintf("%q: command not found", program)}
	}
	code := CannotRun
	if errors.Is(err, fs.ErrNotExist) {
		code = NotFound
	}
	return Result{Code: code, Problem: fmt.Sprintf("cannot run %q: %v", program, rootCause(err))}
}

// rootCause strips the wrappers of err, which only repeat the file's name.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
