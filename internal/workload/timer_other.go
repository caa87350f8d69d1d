//go:build !linux

package workload

// newExactTimer uses Go's own timers. Linux has a more exact one; see timer_linux.go.
func newExactTimer() (timer, error) { return newGoTimer() }
