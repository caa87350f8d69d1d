package workload

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// kernelTimer lets one goroutine sleep for an exact time.
//
// On Linux, Go waits for its own timers in whole milliseconds. A reply that arrives
// during a time.Sleep of 1 ms starts that wait again, so the length of a hold would
// depend on which lock is measured. A timer of the kernel has no such fault.
type kernelTimer struct {
	fd   int
	file *os.File
}

func newExactTimer() (timer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	return &kernelTimer{fd: fd, file: os.NewFile(uintptr(fd), "timer")}, nil
}

func (t *kernelTimer) sleep(d time.Duration) error {
	if d <= 0 { // which would turn the timer off
		return nil
	}
	if err := unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(d.Nanoseconds())}, nil); err != nil {
		return os.NewSyscallError("timerfd_settime", err)
	}
	var expirations [8]byte
	_, err := t.file.Read(expirations[:])
	return err
}

func (t *kernelTimer) close() { _ = t.file.Close() }
