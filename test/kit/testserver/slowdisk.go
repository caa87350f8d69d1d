package testserver

import (
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// slowSync is a C library that delays each fdatasync, and then adds a byte to a file.
const slowSync = `
#include <fcntl.h>
#include <unistd.h>

int fdatasync(int fd) {
	usleep(MICROS);
	int result = fsync(fd), log = open(LOG, O_WRONLY | O_APPEND);
	write(log, ".", 1);
	close(log);
	return result;
}
`

// RestartOnSlowDisk restarts the server so that each sync of a file takes the given time,
// which must be under a second. It works only on Linux. The function that it returns
// counts the syncs that have ended.
func (p *Process) RestartOnSlowDisk(delay time.Duration) (syncs func() int) {
	p.t.Helper()
	source, library, log := filepath.Join(p.spec.Dir, "slow.c"), filepath.Join(p.spec.Dir, "slow.so"), filepath.Join(p.spec.Dir, "syncs")
	for path, text := range map[string]string{source: slowSync, log: ""} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			p.t.Fatalf("prepare a slow disk: %v", err)
		}
	}
	Run(p.t, Spec{Path: Find(p.t, "gcc", "clang"), Args: []string{
		"-shared", "-fPIC", fmt.Sprintf("-DMICROS=%d", delay.Microseconds()), fmt.Sprintf("-DLOG=%q", log), "-o", library, source,
	}})
	p.spec.Env = append(p.spec.Env, "LD_PRELOAD="+library)
	p.Restart()
	return func() int {
		info, err := os.Stat(log)
		if err != nil {
			p.t.Fatalf("count the syncs: %v", err)
		}
		return int(info.Size())
	}
}
