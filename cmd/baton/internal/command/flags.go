package command

import (
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/baton/baton"
	"github.com/baton/baton/cmd/baton/internal/child"
	"github.com/baton/baton/internal/seam"
	"github.com/baton/baton/internal/storeurl"
)

// durationFlag takes 90s, 1h30m or bare seconds.
type durationFlag struct {
	value time.Duration
	given bool
}

func (f *durationFlag) Set(text string) (err error) {
	f.value, err = storeurl.ParseDuration(text)
	f.given = true
	return err
}

func (f *durationFlag) String() string {
	if f.value == 0 {
		return ""
	}
	return f.value.String()
}

func (f *durationFlag) Type() string { return "DUR" }

// jobFlags is the part of the command line that run, once and cron share.
type jobFlags struct {
	wait, ttl, maxHold, grace durationFlag
	owner                     string
	busyCode                  int

	name string
	argv []string
}

func (f *jobFlags) register(cmd *cobra.Command, defaultWait string) {
	cmd.DisableFlagsInUseLine = true
	flags := cmd.Flags()
	flags.SetInterspersed(false) // the command's own flags are not ours
	flags.SortFlags = false
	flags.VarP(&f.wait, "wait", "w", "wait at most this long, as 90s or 0.5 (default: "+defaultWait+")")
	flags.Var(&f.ttl, "ttl", "how long the claim outlasts a dead holder (default 15s)")
	flags.Var(&f.maxHold, "max-hold", "end the command, and exit 76, after holding for this long")
	flags.Var(&f.grace, "grace", "time from TERM to KILL (default and limit: a third of the TTL)")
	flags.StringVar(&f.owner, "owner", "", "the `LABEL` that others see on the claim (default host:pid)")
}

func (f *jobFlags) registerBusyCode(cmd *cobra.Command) {
	cmd.Flags().IntVarP(&f.busyCode, "conflict-exit-code", "E", exitBusy, "exit with this `CODE` when the name is busy")
}

// parse takes NAME, one more operand for each label, and the command. Flags may
// follow any operand. As with flock(1), the -- before the command is optional.
func (f *jobFlags) parse(cmd *cobra.Command, args []string, labels ...string) ([]string, error) {
	flags := cmd.Flags()
	dashFirst, dashLast := flags.ArgsLenAtDash() == 0, false
	var operands []string
	for _, label := range append([]string{"NAME"}, labels...) {
		// A -- may come before an operand that starts with a dash, but then a
		// second one is needed: more often the operand was forgotten.
		if len(args) == 0 || (dashFirst || dashLast) && !slices.Contains(args, "--") {
			return nil, usagef("%s is missing; write %s", label, cmd.UseLine())
		}
		operands = append(operands, args[0])
		rest := args[1:]
		if err := flags.Parse(rest); err != nil {
			return nil, usagef("%v", explainFlagError(cmd, err))
		}
		args = flags.Args()
		dashLast = len(args) < len(rest) && rest[len(rest)-len(args)-1] == "--"
	}
	if help, _ := flags.GetBool("help"); help {
		return nil, pflag.ErrHelp
	}
	f.name, f.argv = operands[0], args
	switch {
	case len(args) == 0:
		return nil, usagef("the command is missing; write %s", cmd.UseLine())
	case !dashLast && slices.Contains(args, "--") && child.Check(args[0]).Code != 0:
		return nil, usagef("unexpected %q before --; quote an argument that has spaces or stars, and write %s", args[0], cmd.UseLine())
	case f.busyCode < 0 || f.busyCode > 255:
		return nil, usagef("-E takes an exit code from 0 to 255")
	}
	return operands[1:], seam.CheckName(f.name)
}

// clientOptions are those that the client takes.
func (f *jobFlags) clientOptions() []baton.Option {
	var opts []baton.Option
	if f.ttl.given {
		opts = append(opts, baton.WithTTL(f.ttl.value))
	}
	if f.owner != "" {
		opts = append(opts, baton.WithOwner(f.owner))
	}
	return opts
}

// lockOptions are those that a lock or Once takes.
func (f *jobFlags) lockOptions() []baton.Option {
	var opts []baton.Option
	if f.wait.given {
		opts = append(opts, baton.WithWait(f.wait.value))
	}
	if f.maxHold.given {
		opts = append(opts, baton.WithMaxHold(f.maxHold.value))
	}
	return opts
}
