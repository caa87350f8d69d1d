package child

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const sharedClock = unix.CLOCK_BOOTTIME

// executable names this very program, even after an upgrade replaced its file.
func executable() (string, error) {
	const self = "/proc/self/exe"
	if _, err := os.Stat(self); err != nil {
		return find(os.Args[0])
	}
	return self, nil
}

// bind makes this process the parent of the command's orphans, and has the
// kernel kill the command if the calling thread dies.
func bind(attr *syscall.SysProcAttr) {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // without it, the group is still covered
	attr.Pdeathsig = syscall.SIGKILL
}

// strays returns the children of this process that have left the group but not
// the session, as timeout(1) and the jobs of an interactive shell do. One that
// has a session of its own is a daemon, and is meant to live on.
func strays(group int) []int {
	session, _ := unix.Getsid(0)
	lists, _ := filepath.Glob("/proc/self/task/*/children")
	var pids []int
	for _, list := range lists {
		children, _ := os.ReadFile(list) // the thread may have ended
		for field := range strings.FieldsSeq(string(children)) {
			pid, _ := strconv.Atoi(field)
			sid, _ := unix.Getsid(pid)
			pgid, _ := unix.Getpgid(pid)
			if pid > 0 && sid == session && pgid != group {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}
