package workload

import "time"

// timer lets one goroutine sleep.
type timer interface {
	sleep(time.Duration) error
	close()
}

// goTimer uses [time.Sleep].
type goTimer struct{}

func newGoTimer() (timer, error) { return goTimer{}, nil }

func (goTimer) sleep(d time.Duration) error {
	time.Sleep(d)
	return nil
}

func (goTimer) close() {}
