package command

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/baton/baton"
	"github.com/baton/baton/cmd/baton/internal/child"
)

// job runs the user's command under a lease, for run, once and cron.
type job struct {
	*app
	jobFlags

	// repeats is set for cron, which outlives the command and so keeps Ctrl-C.
	repeats bool

	interrupts *interrupts
	display    *waitDisplay      // nil unless a person is watching
	supervisor *child.Supervisor // made ahead of need

	// Of the latest grant.
	grantedAt  time.Time
	grantedTTL time.Duration
}

// session connects to the store and calls use, with a context that a signal
// can end. The command is looked for first: a typing mistake should neither
// wait for the lock nor use up a tick.
func (j *job) session(cmd *cobra.Command, use func(context.Context, *baton.Client) error) error {
	if err := j.outcome(child.Check(j.argv[0])); err != nil {
		return err
	}
	ctx, interrupts := watchInterrupts(cmd.Context(), j.repeats)
	defer interrupts.close()
	j.interrupts = interrupts
	if !j.repeats {
		var err error
		if j.supervisor, err = child.Prepare(); err != nil { // it starts up while the store answers
			return exitError{child.CannotRun, err.Error()}
		}
		defer j.supervisor.Close()
		if isTerminal(j.stderr) {
			j.display = newWaitDisplay(j.app, j.name)
		}
	}
	locks, _, err := j.open(ctx, append(j.clientOptions(), baton.WithObserver(j.observe))...)
	if err == nil {
		defer locks.Close()
		j.display.start(ctx, locks)
		defer j.display.stop()
		err = use(ctx, locks)
	}
	return j.conclude(cmd, err)
}

// conclude turns the error of a session into the subcommand's.
func (j *job) conclude(cmd *cobra.Command, err error) error {
	exit, _ := errors.AsType[exitError](err)
	switch interrupted := j.interrupts.exit(); {
	case interrupted != nil && j.repeats:
		return nil
	case interrupted != nil && err != nil:
		return interrupted
	case exit.code == exitLost && exit.message != "":
		return exit // the library has logged its own account of the loss
	case errors.Is(err, baton.ErrBusy) && cmd.Flags().Changed("conflict-exit-code") && j.display == nil:
		return exitError{code: j.busyCode} // the caller expects it, so cron need send no mail
	case errors.Is(err, baton.ErrBusy):
		return exitError{j.busyCode, err.Error()}
	}
	return err
}

func (j *job) observe(event baton.Event) {
	switch event.Kind {
	case baton.EventWaiting:
		j.display.waiting(event.Reason)
	case baton.EventAcquired:
		j.grantedAt, j.grantedTTL = time.Now(), event.TTL
	}
}

// supervise runs the command once. The tick is zero for run.
func (j *job) supervise(lease *baton.Lease, tick time.Time) error {
	j.display.stop()
	signals, err := j.interrupts.forward()
	if err != nil {
		return err
	}
	supervisor := j.supervisor
	if supervisor == nil {
		if supervisor, err = child.Prepare(); err != nil {
			return exitError{child.CannotRun, err.Error()}
		}
		defer supervisor.Close()
	}
	grace := j.graceTime()
	result := supervisor.Run(child.Job{
		Args:       j.argv,
		Env:        environment(lease, tick),
		Deadline:   j.deadline(lease, grace),
		Poll:       min(j.grantedTTL/50, time.Second),
		Lost:       lease.Context().Done(),
		Grace:      grace,
		Signals:    signals,
		Background: j.repeats,
		Suspending: func(left time.Duration) {
			j.say("suspended: nothing renews the lease, so the command ends in %v unless it is resumed", left.Truncate(100*time.Millisecond))
		},
	})
	if result.Expired {
		return j.expiry(lease)
	}
	return j.outcome(result)
}

func (j *job) outcome(result child.Result) error {
	if result.Code == 0 {
		return nil
	}
	return exitError{result.Code, result.Problem}
}

// expiry explains why the command was ended.
func (j *job) expiry(lease *baton.Lease) error {
	cause := "could not be renewed in time"
	switch {
	case j.nearMaxHold(time.Now().Add(j.maxHoldGrace())):
		cause = fmt.Sprintf("reached its --max-hold of %v", j.maxHold.value)
	case lease.Err() != nil:
		cause = "was lost"
	}
	return exitError{exitLost, fmt.Sprintf("the lease on %q %s, so the command was ended", j.name, cause)}
}

func (j *job) graceTime() time.Duration {
	if longest := j.grantedTTL / 3; !j.grace.given || j.grace.value > longest {
		return longest
	}
	return j.grace.value
}

// maxHoldGrace is the grace at the end of --max-hold, which must not use up
// much of a short one.
func (j *job) maxHoldGrace() time.Duration { return min(j.graceTime(), j.maxHold.value/10) }

// nearMaxHold reports whether t is in the grace of --max-hold, or past it.
func (j *job) nearMaxHold(t time.Time) bool {
	return j.maxHold.given && t.Sub(j.grantedAt) >= j.maxHold.value-j.maxHoldGrace()
}

// deadline returns a reader of the command's deadline, which follows the lease
// for as long as that is valid.
func (j *job) deadline(lease *baton.Lease, grace time.Duration) func() child.Deadline {
	last := child.Deadline{Term: j.grantedAt, Kill: j.grantedAt}
	return func() child.Deadline {
		if end := lease.ValidUntil(); lease.Err() == nil {
			last = child.Deadline{Term: end.Add(-grace), Kill: end}
			if j.nearMaxHold(end) {
				last.Term = end.Add(-j.maxHoldGrace())
			}
		}
		return last
	}
}

// environment always sets BATON_TICK, so that none is inherited from an outer baton.
func environment(lease *baton.Lease, tick time.Time) []string {
	formatted := ""
	if !tick.IsZero() {
		formatted = formatTick(tick)
	}
	return []string{
		"BATON_NAME=" + lease.Name(),
		"BATON_TOKEN=" + strconv.FormatInt(lease.Token(), 10),
		"BATON_TICK=" + formatted,
	}
}

// formatTick gives the same text on every machine.
func formatTick(tick time.Time) string { return tick.UTC().Format(time.RFC3339Nano) }
