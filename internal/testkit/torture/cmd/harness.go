//go:build unix

package main

import (
	"fmt"
	"os"
	"runtime"
	"slices"
)

// harness stands in for a test, so that a run can start servers as tests do.
type harness struct {
	store    string
	failed   bool
	cleanups []func()
}

func (h *harness) Helper()          {}
func (h *harness) Cleanup(f func()) { h.cleanups = append(h.cleanups, f) }
func (h *harness) Failed() bool     { return h.failed }

func (h *harness) Logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s: %s\n", h.store, fmt.Sprintf(format, args...))
}

// Fatalf ends the run's goroutine, which must have deferred end.
func (h *harness) Fatalf(format string, args ...any) {
	h.Logf(format, args...)
	h.failed = true
	runtime.Goexit()
}

// Skipf fails too: a store that was asked for and not run has not passed.
func (h *harness) Skipf(format string, args ...any) { h.Fatalf(format, args...) }

func (h *harness) end() {
	for _, f := range slices.Backward(h.cleanups) {
		f()
	}
}
