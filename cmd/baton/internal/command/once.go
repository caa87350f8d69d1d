package command

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/baton/baton"
	"github.com/baton/baton/batoncron"
)

// tickFlags are the flags that once and cron share.
type tickFlags struct {
	zone        string
	atLeastOnce bool
}

func (f *tickFlags) register(cmd *cobra.Command, j *job) {
	cmd.Flags().StringVar(&f.zone, "tz", "", "the schedule's time `ZONE`, such as Europe/Paris (default UTC)")
	cmd.Flags().BoolVar(&f.atLeastOnce, "at-least-once", false, "take over from a machine whose run fails or dies")
	j.register(cmd, "0; no limit with --at-least-once")
}

func (f *tickFlags) options(j *job) []baton.Option {
	if f.atLeastOnce {
		return append(j.lockOptions(), baton.WithAtLeastOnce())
	}
	return j.lockOptions()
}

// requireStore refuses the default store: cron drops the environment, and with
// a file of its own every host would run the job.
func (a *app) requireStore(cmd *cobra.Command) error {
	if _, ok := a.chosenStore(); !ok {
		return usagef("%s needs --store URL or BATON_STORE, naming a store that all machines share; "+
			"for this machine alone, write --store local", cmd.Name())
	}
	return nil
}

// onceFlags choose the tick.
type onceFlags struct {
	tickFlags
	every          durationFlag
	schedule, tick string
}

func (a *app) onceCommand() *cobra.Command {
	j, f := &job{app: a}, &onceFlags{}
	cmd := &cobra.Command{
		Use:   "once (--every DUR | --schedule SPEC | --tick TIME) [flags] NAME -- CMD...",
		Short: "Run a command on one machine for each tick",
		Long: `Run the command unless some machine has run it for this tick, which is the
latest at or before now. Put the same line in the crontab of many hosts: one
runs the job, and the others exit 0 in silence. There is no default store.

The command is supervised as by run, and also gets BATON_TICK.
` + exitCodesHelp,
		Example: `  baton once --store redis://cache:6379 --every 1h report -- ./report.sh
  baton once --schedule '30 2 * * *' --tz Europe/Paris backup -- ./backup.sh
  baton once --tick 2026-01-31T00:00:00Z --at-least-once invoices -- ./bill.sh`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := j.parse(cmd, args); err != nil {
				return err
			}
			tick, err := f.currentTick(cmd.Flags(), time.Now())
			if err != nil {
				return err
			}
			if err := a.requireStore(cmd); err != nil {
				return err
			}
			return j.session(cmd, func(ctx context.Context, locks *baton.Client) error {
				return j.once(ctx, locks, tick, f.options(j))
			})
		},
	}
	cmd.Flags().Var(&f.every, "every", "a tick this often, counted from the Unix epoch")
	cmd.Flags().StringVar(&f.schedule, "schedule", "", "a tick at each time of a crontab `SPEC`")
	cmd.Flags().StringVar(&f.tick, "tick", "", "the tick itself, as an RFC 3339 `TIME`")
	f.register(cmd, j)
	j.registerBusyCode(cmd)
	return cmd
}

func (f *onceFlags) currentTick(flags *pflag.FlagSet, now time.Time) (time.Time, error) {
	given := slices.DeleteFunc([]string{"every", "schedule", "tick"}, func(name string) bool { return !flags.Changed(name) })
	spec := f.schedule
	switch {
	case len(given) != 1:
		return time.Time{}, usagef("give exactly one of --every, --schedule and --tick")
	case flags.Changed("tz") && given[0] != "schedule":
		return time.Time{}, usagef("--tz needs --schedule")
	case given[0] == "tick":
		tick, err := time.Parse(time.RFC3339, strings.ToUpper(strings.TrimSpace(f.tick)))
		if err != nil {
			return time.Time{}, usagef("--tick %q is not an RFC 3339 time such as 2026-01-31T02:30:00Z", f.tick)
		}
		return tick.Truncate(time.Millisecond), nil
	case given[0] == "every":
		if f.every.value == 0 || f.every.value%time.Millisecond != 0 {
			return time.Time{}, usagef("--every must be whole milliseconds above zero, such as 90s or 1h30m")
		}
		spec = "@every " + f.every.value.String()
	}
	schedule, err := batoncron.Parse(spec, f.zone)
	if err != nil {
		return time.Time{}, err
	}
	return schedule.Latest(now), nil
}

func (j *job) once(ctx context.Context, locks *baton.Client, tick time.Time, opts []baton.Option) error {
	ran, err := locks.Once(ctx, j.name, tick, func(_ context.Context, lease *baton.Lease) error {
		return j.supervise(lease, tick)
	}, opts...)
	if ran || err != nil {
		return err
	}
	status, _ := locks.Inspect(ctx, j.name) // the tick is settled, whatever this says
	if mark := status.LastTick; mark.After(tick) && mark.After(time.Now()) {
		j.say("skipped, as the mark of %q is in the future, at %s; if a wrong clock or --tick put it there, drop it with 'baton forget'",
			j.name, formatTick(mark))
	}
	return nil
}
