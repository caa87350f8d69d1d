package command

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/seam"
)

// claimant takes a name for run, once or acquire. It deals with what can happen
// before the grant: an outage, a wait, a busy name and signals.
type claimant struct {
	*app
	claimFlags

	// quietWait keeps a wait out of logs, though not off a terminal. It is set
	// where waiting is the normal course, and output would make cron send mail.
	quietWait bool

	interrupts *interrupts
	display    *waitDisplay
	outage     time.Duration // how much of -w went on waiting for the store
}

// connection says how a claimant reaches its store.
type connection struct {
	wrap        func(seam.Driver) seam.Driver // may be nil
	options     []baton.Option
	outageLimit time.Duration           // applies unless -w or -n is given
	check       func(seam.Traits) error // refuses a kind of store; may be nil
}

// session connects to the store and calls use, with a context that a signal
// can end. It returns the subcommand's error.
func (c *claimant) session(cmd *cobra.Command, how connection, use func(context.Context, *baton.Client) error) error {
	ctx, interrupts := watchInterrupts(cmd.Context(), false)
	defer interrupts.close()
	c.interrupts = interrupts
	expectsBusy := cmd.Flags().Changed("conflict-exit-code")
	c.display = newWaitDisplay(c.app, c.name, c.quietWait || expectsBusy)

	err := c.connectAndUse(ctx, how, use)
	switch interrupted := interrupts.exit(); {
	case interrupted != nil && err != nil:
		return interrupted
	case errors.Is(err, baton.ErrBusy) && expectsBusy && !isTerminal(c.stderr):
		return exitError{code: c.busyCode} // with no message, cron sends no mail
	case errors.Is(err, baton.ErrBusy):
		return exitError{c.busyCode, err.Error()}
	}
	return err
}

func (c *claimant) connectAndUse(ctx context.Context, how connection, use func(context.Context, *baton.Client) error) error {
	opts := append(c.clientOptions(), baton.WithObserver(c.display.observe))
	locks, driver, err := c.newClient(how.wrap, append(opts, how.options...)...)
	if err != nil {
		return err
	}
	defer locks.Close()
	if how.check != nil {
		if err := how.check(driver.Traits()); err != nil {
			return err
		}
	}
	if c.wait.given {
		how.outageLimit = c.wait.value
	}
	start := time.Now()
	if err := c.awaitStore(ctx, driver, how.outageLimit); err != nil {
		return err
	}
	c.outage = time.Since(start)
	c.display.start(ctx, locks)
	defer c.display.stop()
	return use(ctx, locks)
}

// waitOptions returns the option for what is left of -w, if it was given.
func (c *claimant) waitOptions() []baton.Option {
	if !c.wait.given {
		return nil
	}
	return []baton.Option{baton.WithWait(max(0, c.wait.value-c.outage))}
}
