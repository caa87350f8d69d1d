package command

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/baton/baton"
)

const (
	// displayDelay keeps a wait that nobody would notice off the terminal.
	displayDelay = 100 * time.Millisecond
	displayPoll  = 2 * time.Second
)

// waitDisplay tells a person what a claim is waiting for, with a line each
// time that the holder changes. A nil display shows nothing.
type waitDisplay struct {
	app     *app
	name    string
	reasons chan string
	cancel  context.CancelFunc
	showing sync.WaitGroup
}

func newWaitDisplay(a *app, name string) *waitDisplay {
	return &waitDisplay{app: a, name: name, reasons: make(chan string, 4)}
}

// waiting says that the claim has to wait. It never blocks.
func (d *waitDisplay) waiting(reason string) {
	if d == nil {
		return
	}
	select {
	case d.reasons <- reason:
	default:
	}
}

func (d *waitDisplay) start(ctx context.Context, locks *baton.Client) {
	if d == nil {
		return
	}
	ctx, d.cancel = context.WithCancel(ctx)
	d.showing.Go(func() { d.show(ctx, locks) })
}

// stop returns when no more will be printed. It may be called again.
func (d *waitDisplay) stop() {
	if d == nil {
		return
	}
	d.cancel()
	d.showing.Wait()
}

func (d *waitDisplay) show(ctx context.Context, locks *baton.Client) {
	var due <-chan time.Time
	var lastReason, lastHolder string
	for {
		select {
		case <-ctx.Done():
			return
		case reason := <-d.reasons:
			if reason != "" && reason != lastReason {
				d.app.say("waiting for %q: %s", d.name, reason)
			}
			lastReason, due = reason, time.After(displayDelay)
		case <-due:
			status, _ := locks.Inspect(ctx, d.name) // the acquire reports an outage
			if id, text := describeHolders(status); id != "" && id != lastHolder {
				d.app.say("waiting for %q, held by %s", d.name, text)
				lastHolder = id
			}
			due = time.After(displayPoll)
		}
	}
}

// describeHolders returns what identifies the first holder, which is empty if
// nobody holds, and a description of them all.
func describeHolders(status baton.Status) (id, text string) {
	holders := 0
	for _, claim := range status.Claims {
		if !claim.Held {
			continue
		}
		if holders++; holders > 1 {
			continue
		}
		id, text = "claim "+claim.ID, claim.Owner
		if text == "" {
			text = "another client"
		}
		if !claim.Since.IsZero() {
			text += fmt.Sprintf(" for %v", max(0, time.Since(claim.Since)).Round(time.Second))
		}
	}
	if holders > 1 {
		text += fmt.Sprintf(", and by %d more", holders-1)
	}
	if waiters := len(status.Claims) - holders; waiters > 1 {
		text += fmt.Sprintf(" (%d are waiting)", waiters)
	}
	return id, text
}
