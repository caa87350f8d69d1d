package command

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/baton/baton/cmd/baton/internal/child"
)

// interrupts routes the signals that ask Baton to end. Until the command
// starts they end the wait; from then on they are the command's to act on.
type interrupts struct {
	received  chan os.Signal
	forwarded chan os.Signal
	routing   sync.WaitGroup

	mu      sync.Mutex
	started bool
	ended   error // how to exit, once a signal has ended the context
}

// watchInterrupts returns a context that a signal ends. If always is set, it
// does so even after the command has started.
func watchInterrupts(ctx context.Context, always bool) (context.Context, *interrupts) {
	const burst = 16
	ctx, cancel := context.WithCancel(ctx)
	in := &interrupts{received: make(chan os.Signal, burst), forwarded: make(chan os.Signal, burst)}
	child.NotifyEnding(in.received)
	in.routing.Go(func() {
		defer cancel()
		for sig := range in.received {
			in.mu.Lock()
			if in.ended == nil && (always || !in.started) {
				in.ended = exitError{code: child.Signalled + int(sig.(syscall.Signal))}
				cancel()
			}
			in.mu.Unlock()
			select {
			case in.forwarded <- sig:
			default: // the command is over
			}
		}
	})
	return ctx, in
}

// forward returns the signals for a command that is about to start, or an
// error if one came too early for that.
func (in *interrupts) forward() (<-chan os.Signal, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.started = true
	return in.forwarded, in.ended
}

// exit returns how to exit if a signal has ended the context, or else nil.
func (in *interrupts) exit() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.ended
}

func (in *interrupts) close() {
	signal.Stop(in.received)
	close(in.received)
	in.routing.Wait()
}
