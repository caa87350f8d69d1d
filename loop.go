package baton

import (
	"sync"
	"time"

	"github.com/baton/baton/internal/core/engine"
	"github.com/baton/baton/internal/core/seam"
)

// engineLoop is the part of a client that connects its engine to the world: the
// engine does no I/O, so this reads the clock, runs the timer and sends the steps.
type engineLoop struct {
	clock func() engine.Time

	// mu guards the fields below, and every acquisition and lease. It is never held
	// over I/O or a user's code. Take it with lock and unlock, unless the code
	// needs no time and can make no step.
	mu      sync.Mutex
	engine  *engine.Engine
	now     engine.Time // when mu was taken
	timer   *time.Timer
	timerAt time.Time // when the timer fires; zero if it is not running
}

// lock takes the client's mutex, and returns the time once it has it.
func (c *Client) lock() engine.Time {
	c.mu.Lock()
	c.now = c.clock()
	return c.now
}

// unlock releases the mutex, and then sends the steps that the engine has made.
// A driver may answer from within Submit, which takes the mutex again.
func (c *Client) unlock() { c.unlockAndSendInline(0) }

// unlockAndSendInline is unlock for a caller that will now wait for its step anyway,
// and that nothing can interrupt within limit. The driver may then make the call
// on this goroutine.
func (c *Client) unlockAndSendInline(limit time.Duration) {
	step := c.engine.TakeSteps()
	if limit > 0 && step != nil && step.Next == nil {
		step.BlockUntil = c.now.Steady.Add(min(limit, engine.FirstAnswer))
	}
	c.armTimer()
	c.mu.Unlock()
	for step != nil {
		s := step
		step, s.Next = s.Next, nil
		s.Done = func(res seam.Result, err error) {
			if joined := c.engine.Tuning.Joined; joined != nil && s.Op == seam.Join {
				joined(err)
			}
			c.engine.Finish(c.lock(), s, res, err)
			c.unlock()
		}
		c.driver.Submit(&s.Step)
	}
}

// armTimer only ever brings the timer forward. One idle firing costs less than
// resetting it for every short hold.
func (c *Client) armTimer() {
	delay, needed := c.engine.NextTick(c.now)
	if !needed {
		return
	}
	at := c.now.Steady.Add(delay)
	switch {
	case c.timer == nil:
		c.timer = time.AfterFunc(delay, c.tick)
	case c.timerAt.IsZero() || at.Before(c.timerAt):
		c.timer.Reset(delay)
	default:
		return
	}
	c.timerAt = at
}

func (c *Client) tick() {
	now := c.lock()
	defer c.unlock()
	c.timerAt = time.Time{}
	c.engine.Tick(now)
}

func (c *Client) wokenByStore(id string, token int64) {
	if woken := c.engine.Tuning.Woken; woken != nil {
		woken()
	}
	c.wake(id, token)
}

func (c *Client) wake(id string, token int64) {
	c.engine.Wake(c.lock(), id, token)
	c.unlock()
}

func (c *Client) wakeAll() {
	c.engine.WakeAll(c.lock())
	c.unlock()
}

func (c *Client) noteConnected() {
	c.lock()
	defer c.unlock()
	c.engine.NoteConnected()
}

func (c *Client) stopEngine() {
	c.lock()
	defer c.unlock()
	c.engine.Stop()
	if c.timer != nil {
		c.timer.Stop()
	}
}

// signal wakes a goroutine that waits for the engine. Its channel is made only
// when the goroutine really has to wait. The client's mutex guards it.
type signal struct{ c chan struct{} }

// channel returns a channel that receives after each later call of send.
func (s *signal) channel() <-chan struct{} {
	if s.c == nil {
		s.c = make(chan struct{}, 1)
	}
	return s.c
}

func (s *signal) send() {
	select {
	case s.c <- struct{}{}:
	default:
	}
}

// awaitAll waits for each of the channels to close, or for the timeout.
func awaitAll[T any](channels []<-chan struct{}, timeout <-chan T) {
	for _, c := range channels {
		if timeout == nil {
			<-c // much cheaper than a select
			continue
		}
		select {
		case <-c:
		case <-timeout:
			return
		}
	}
}
