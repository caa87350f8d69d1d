package child

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Only a call during initialization keeps the main goroutine on the main thread.
func init() {
	if os.Getpid() == 1 {
		runtime.LockOSThread()
	}
}

// Reaping calls run and returns its result. If this is process 1, as in a
// container, it meanwhile collects the orphans that end, which would otherwise
// stay as zombies. It must be called on the main goroutine.
//
// The kernel hands orphans to the main thread, and run starts its processes from
// other threads. So a wait for the main thread's children alone never takes an
// exit status that run is waiting for.
func Reaping(run func() int) int {
	if os.Getpid() != 1 {
		return run()
	}
	childEnded := make(chan os.Signal, 1)
	signal.Notify(childEnded, syscall.SIGCHLD)
	defer signal.Stop(childEnded)
	result := make(chan int)
	go func() { result <- run() }()
	for {
		if pid, _ := unix.Wait4(-1, nil, unix.WNOHANG|unix.WNOTHREAD, nil); pid > 0 {
			continue
		}
		select {
		case <-childEnded:
		case code := <-result:
			return code
		}
	}
}
