package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const pinning = "solo pinned"

// pin keeps this process on one CPU and the servers on another, until the trial
// ends. Left alone, a lone caller and its server sometimes share a CPU and
// sometimes do not, which can double the rate.
func (t *trial) pin() {
	var allowed unix.CPUSet
	t.check(unix.SchedGetaffinity(0, &allowed))
	var cpus []unix.CPUSet
	for cpu := 0; len(cpus) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, unix.CPUSet{})
			cpus[len(cpus)-1].Set(cpu)
		}
	}
	procs := runtime.GOMAXPROCS(1)
	t.Cleanup(func() {
		_ = t.place(allowed, allowed) // it fails only where pinning has
		runtime.GOMAXPROCS(procs)
	})
	t.check(t.place(cpus[0], cpus[len(cpus)-1]))
}

func (t *trial) place(client, servers unix.CPUSet) error {
	errs := []error{confine(os.Getpid(), client)}
	for _, server := range t.processes {
		errs = append(errs, confine(server.Pid(), servers))
		for _, child := range children(server.Pid()) {
			errs = append(errs, confine(child, servers))
		}
	}
	return errors.Join(errs...)
}

// confine moves every thread of a process, including those that start meanwhile.
func confine(pid int, cpus unix.CPUSet) error {
	for moved := true; moved; {
		moved = false
		threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid)) // none if it has ended
		for _, thread := range threads {
			tid, _ := strconv.Atoi(thread.Name())
			var current unix.CPUSet
			if unix.SchedGetaffinity(tid, &current) != nil || current == cpus {
				continue
			}
			if err := unix.SchedSetaffinity(tid, &cpus); err != nil && !errors.Is(err, unix.ESRCH) {
				return fmt.Errorf("pin process %d: %w", pid, err)
			}
			moved = true
		}
	}
	return nil
}

// children returns the processes that pid started, such as PostgreSQL's backends.
func children(pid int) (found []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range paths {
		if status, _ := os.ReadFile(path); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", pid)) {
			child, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			found = append(found, child)
		}
	}
	return found
}
