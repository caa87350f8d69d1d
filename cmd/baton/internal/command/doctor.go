package command

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/baton/baton"
	"github.com/baton/baton/cmd/baton/internal/doctor"
	"github.com/baton/baton/internal/storeurl"
)

func (a *app) doctorCommand() *cobra.Command {
	var asJSON bool
	ttl := durationFlag{value: 15 * time.Second}
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that a store can keep locks, and name its risky settings",
		Long: `Connect to the store, then take, hand over and release a lock with a name of its
own. Report what was measured, which promises hold there, and each risky setting
with its fix. The exit code is 0 if locking works, even with risks.`,
		Example: `  baton doctor --store redis://cache:6379
  baton doctor --store zk://zk1,zk2,zk3 --ttl 2s`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			url := a.storeURL()
			store, handle, err := storeurl.Store(url, nil)
			if err != nil {
				return err
			}
			defer handle.Close()
			report, err := doctor.Examine(cmd.Context(), store, ttl.value, baton.WithLogger(a.logger(slog.LevelError)),
				baton.WithObserver(func(e baton.Event) {
					if e.Kind == baton.EventWaiting && e.Reason != "" {
						a.say("waiting: %s", e.Reason)
					}
				}))
			if report == nil {
				return err
			}
			if report.Store = storeurl.Label(url); asJSON {
				return cmp.Or(err, a.printJSON(report))
			}
			return cmp.Or(err, a.printReport(report))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().Var(&ttl, "ttl", "the TTL to ask for")
	return cmd
}

func (a *app) printReport(r *doctor.Report) error {
	t := newTable(a.stdout, "store", r.Store)
	t.add("server", r.Server)
	t.add("round trip", r.RoundTrip.String())
	if r.Works {
		t.add("locking", fmt.Sprintf("works: taken in %v, handed over in %v, released in %v", r.Acquire, r.HandOver, r.Release))
		t.add("TTL", fmt.Sprintf("%v granted for %v asked", r.TTLGranted, r.TTLAsked))
		t.add("wake-ups", map[bool]string{true: "arrive", false: "do not arrive, so waiters poll"}[r.WakeUps])
	} else {
		t.add("locking", "DOES NOT WORK")
	}
	if err := t.flush(); err != nil {
		return err
	}
	if r.Works {
		fmt.Fprintln(a.stdout)
		t = newTable(a.stdout, "PROMISE", "HERE")
		for _, p := range r.Promises {
			t.add(fmt.Sprintf("%-3s %s", p.ID, p.Name), p.Verdict)
		}
		if err := t.flush(); err != nil {
			return err
		}
	}
	for _, risk := range r.Risks {
		label := ""
		if len(risk.Promises) > 0 {
			label = " (" + strings.Join(risk.Promises, ", ") + ")"
		}
		fmt.Fprintf(a.stdout, "\nrisk: %s%s\n fix: %s\n", plain(risk.Problem), label, plain(risk.Fix))
	}
	return nil
}
