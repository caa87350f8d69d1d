//go:build !linux

package child

// Reaping calls run and returns its result. Only on Linux can this program be
// process 1, and have orphans to collect.
func Reaping(run func() int) int { return run() }
