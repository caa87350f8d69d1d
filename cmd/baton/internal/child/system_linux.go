package child

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	sharedClock = unix.CLOCK_BOOTTIME
	selfPath    = "/proc/self/exe"
)

// executable returns a path that runs this program, even after an upgrade replaced its file.
func executable() (string, error) {
	if _, err := os.Stat(selfPath); err != nil {
		return find(os.Args[0])
	}
	return selfPath, nil
}

// adoptOrphans makes this process the parent of the command's orphans, and has the
// kernel kill the command if the calling thread dies.
func adoptOrphans(attr *syscall.SysProcAttr) {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // without it, the group is still covered
	attr.Pdeathsig = syscall.SIGKILL
}

// escapedChildren returns the children of this process that have left the group
// but not the session, as timeout(1) and the jobs of an interactive shell do. A
// child that has a session of its own is a daemon, and is meant to live on.
func escapedChildren(group int) []int {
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
