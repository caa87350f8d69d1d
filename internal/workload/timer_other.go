//go:build !linux

package workload

// newExactTimer has nothing better to offer than Go's own timers, except on Linux.
func newExactTimer() (timer, error) { return newGoTimer() }
