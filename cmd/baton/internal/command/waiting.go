package command

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/baton/baton"
)

// A wait is reported once it has lasted for the delay. After that, the name's
// holder is looked up at each poll interval. A log gets fewer lines than a terminal.
const (
	terminalDelay, terminalPoll = 100 * time.Millisecond, 2 * time.Second
	logDelay, logPoll           = 2 * time.Second, 30 * time.Second
)

// waitDisplay says on stderr what a claim is waiting for, with a line each time
// that the holder changes.
type waitDisplay struct {
	app         *app
	name        string
	delay, poll time.Duration
	quiet       bool    // only a wait for an outer baton is shown
	outerTokens []int64 // the name's tokens in BATON_HELD, if this baton runs under others

	reasons chan string // gets the Reason of each EventWaiting
	outages chan error
	cancel  context.CancelFunc
	showing sync.WaitGroup

	// These are what the last lines said.
	lastReason, lastHolder string
}

// newWaitDisplay returns a display. If quietInLogs is set, an ordinary wait is
// shown only on a terminal.
func newWaitDisplay(a *app, name string, quietInLogs bool) *waitDisplay {
	d := &waitDisplay{
		app: a, name: name, delay: terminalDelay, poll: terminalPoll,
		outerTokens: outerTokens(name), reasons: make(chan string, 4), outages: make(chan error, 1), cancel: func() {},
	}
	if !isTerminal(a.stderr) {
		d.poll, d.quiet = logPoll, quietInLogs
		if len(d.outerTokens) == 0 {
			d.delay = logDelay
		}
	}
	return d
}

// waiting notes that the claim has to wait. It never blocks.
func (d *waitDisplay) waiting(reason string) {
	select {
	case d.reasons <- reason:
	default:
	}
}

// outage notes that the store is failing. It never blocks.
func (d *waitDisplay) outage(cause error) {
	select {
	case d.outages <- cause:
	default:
	}
}

func (d *waitDisplay) start(ctx context.Context, locks *baton.Client) {
	ctx, d.cancel = context.WithCancel(ctx)
	d.showing.Go(func() { d.show(ctx, locks) })
}

// stop returns when no more will be printed. It may be called again, and on a
// nil display.
func (d *waitDisplay) stop() {
	if d != nil {
		d.cancel()
		d.showing.Wait()
	}
}

func (d *waitDisplay) show(ctx context.Context, locks *baton.Client) {
	var due <-chan time.Time
	var reason string
	for {
		select {
		case <-ctx.Done():
			return
		case reason = <-d.reasons:
			if due == nil && (!d.quiet || len(d.outerTokens) > 0) {
				due = time.After(d.delay)
			}
		case err := <-d.outages:
			d.app.say("%v: %s; retrying", baton.ErrUnavailable, errorText(err))
		case <-due:
			if status, err := locks.Inspect(ctx, d.name); err == nil { // the acquire itself reports an outage
				d.print(status, reason)
			}
			due = time.After(d.poll)
		}
	}
}

// print says what has changed since the last call.
func (d *waitDisplay) print(status baton.Status, reason string) {
	if reason != "" && reason != d.lastReason && !d.quiet {
		d.app.say("waiting for %q: %s", d.name, reason)
	}
	holder, text := describeHolders(status)
	switch {
	case holder == "" || holder == d.lastHolder:
	case heldWith(status, d.outerTokens):
		d.app.say("waiting for %q, held by the baton that started this one; if that is waiting for this command, "+
			"neither will ever finish: use another name, or leave out the inner baton", d.name)
	case !d.quiet:
		d.app.say("waiting for %q, held by %s", d.name, text)
	}
	d.lastReason, d.lastHolder = reason, holder
}

// describeHolders returns an id of the first holder, and a description of all
// the holders. Both are empty if nobody holds.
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
