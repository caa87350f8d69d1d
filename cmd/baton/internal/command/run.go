package command

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/baton/baton"
)

const exitCodesHelp = `
Exit codes:
  the command's own, or 128+n if signal n ended it
  64   bad usage             76   the lease was lost
  69   store unavailable     77   credentials refused
  75   busy (or -E)          126, 127   cannot run, not found`

// runFlags choose the kind of lock.
type runFlags struct {
	nonblock, shared bool
	limit, weight    int
}

func (a *app) runCommand() *cobra.Command {
	j, f := &job{app: a}, &runFlags{}
	cmd := &cobra.Command{
		Use:   "run [flags] NAME -- CMD...",
		Short: "Run a command while holding a lock",
		Long: `Wait for the lock NAME, run the command, and release the lock when the command
and its process group are gone. If the lease cannot be renewed, the group gets
TERM and then KILL before anyone else can have the lock.

The command gets BATON_NAME, and the fencing token in BATON_TOKEN.
` + exitCodesHelp,
		Example: `  baton run backup -- ./backup.sh
  baton run --store redis://cache:6379 -w 5m deploy -- make deploy
  baton run -n -E 0 sync -- rsync -a src/ dst/     # skip it if it is running
  baton run -s dataset -- ./report.sh              # beside other readers
  baton run --limit 4 gpu -- python train.py       # at most four at once`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := j.parse(cmd, args); err != nil {
				return err
			}
			if err := f.check(cmd.Flags()); err != nil {
				return err
			}
			return j.session(cmd, func(ctx context.Context, locks *baton.Client) error {
				return f.lock(locks, j).Do(ctx, func(_ context.Context, lease *baton.Lease) error {
					return j.supervise(lease, time.Time{})
				})
			})
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&f.nonblock, "nonblock", "n", false, "exit 75 rather than wait")
	flags.BoolVarP(&f.shared, "shared", "s", false, "hold the lock together with other readers")
	flags.IntVar(&f.limit, "limit", 0, "make the lock a semaphore of `N` permits")
	flags.IntVar(&f.weight, "weight", 1, "take `N` permits of the semaphore")
	j.register(cmd, "no limit")
	j.registerBusyCode(cmd)
	return cmd
}

func (f *runFlags) check(flags *pflag.FlagSet) error {
	semaphore := flags.Changed("limit")
	switch {
	case f.nonblock && flags.Changed("wait"):
		return usagef("give -n or -w, not both")
	case f.shared && semaphore:
		return usagef("give -s or --limit, not both")
	case flags.Changed("weight") && !semaphore:
		return usagef("--weight needs --limit")
	case semaphore && f.limit < 1:
		return usagef("--limit must be at least 1")
	}
	return nil
}

func (f *runFlags) lock(locks *baton.Client, j *job) *baton.Lock {
	opts := j.lockOptions()
	if f.nonblock {
		opts = append(opts, baton.WithWait(0))
	}
	switch {
	case f.shared:
		return locks.Shared(j.name, opts...)
	case f.limit > 0:
		return locks.Semaphore(j.name, f.limit, append(opts, baton.WithWeight(f.weight))...)
	}
	return locks.Mutex(j.name, opts...)
}
