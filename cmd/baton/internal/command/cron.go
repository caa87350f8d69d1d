package command

import (
	"context"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/baton/baton"
	"github.com/baton/baton/batoncron"
)

func (a *app) cronCommand() *cobra.Command {
	j, f := &job{app: a, repeats: true}, &tickFlags{}
	cmd := &cobra.Command{
		Use:   "cron [flags] NAME SPEC -- CMD...",
		Short: "Run a command on a schedule, on one machine for each tick",
		Long: `Keep running, and at each tick of the schedule run the command unless another
machine does. Each tick's outcome is logged to stderr. A failed run or a store
outage costs that tick at most, and missed ticks are skipped. There is no
default store.

SPEC is five crontab fields, or six with seconds first; or @hourly, @daily,
@weekly, @monthly, @yearly or '@every 90s'.

The command is supervised as by run, and also gets BATON_TICK. TERM or Ctrl-C
is passed on to it, and when it has ended cron exits 0.`,
		Example: `  baton cron --store redis://cache:6379 report '*/15 * * * *' -- ./report.sh
  baton cron --tz America/New_York --at-least-once backup @daily -- ./backup.sh`,
		RunE: func(cmd *cobra.Command, args []string) error {
			operands, err := j.parse(cmd, args, "SPEC")
			if err != nil {
				return err
			}
			schedule, err := batoncron.Parse(operands[0], f.zone)
			if err != nil {
				return err
			}
			if err := a.requireStore(cmd); err != nil {
				return err
			}
			return j.session(cmd, func(ctx context.Context, locks *baton.Client) error {
				return batoncron.Run(ctx, locks, batoncron.Job{
					Name:     j.name,
					Schedule: schedule,
					Options:  f.options(j),
					Logger:   a.logger(slog.LevelInfo),
					Func: func(_ context.Context, lease *baton.Lease, tick time.Time) error {
						return j.supervise(lease, tick)
					},
				})
			})
		},
	}
	f.register(cmd, j)
	return cmd
}
