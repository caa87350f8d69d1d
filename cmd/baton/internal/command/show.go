package command

import (
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/baton/baton/cmd/baton/internal/view"
)

func (a *app) showCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "show NAME",
		Short:   "Show who holds a name, since when, and who waits",
		Example: `  baton show --store redis://cache:6379 backup`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usagef("show takes one NAME")
			}
			locks, _, err := a.open(cmd.Context())
			if err != nil {
				return err
			}
			defer locks.Close()
			status, err := locks.Inspect(cmd.Context(), args[0])
			switch {
			case err != nil:
				return err
			case asJSON:
				return a.printJSON(view.Of(status))
			}
			return printStatus(a.stdout, view.Of(status))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printStatus(out io.Writer, s view.Status) error {
	held := len(s.Holders())
	summary := fmt.Sprintf("%s: %d holding, %d waiting", plain(s.Name), held, len(s.Claims)-held)
	if len(s.Claims) == 0 {
		summary = plain(s.Name) + ": free"
	}
	if !s.LastTick.IsZero() {
		summary += "; last tick " + formatTick(s.LastTick)
	}
	if _, err := fmt.Fprintln(out, summary); err != nil || len(s.Claims) == 0 {
		return err
	}
	return printClaims(out, s.Claims)
}

func printClaims(out io.Writer, claims []view.Claim) error {
	t := newTable(out, "STATE", "MODE", "OWNER", "FOR", "SINCE", "TOKEN", "CLAIM")
	for _, c := range claims {
		state, since, token := "waiting", "", ""
		if c.Held {
			state = "holding"
		}
		if !c.Since.IsZero() {
			since = c.Since.Local().Format(time.RFC3339)
		}
		if c.Token > 0 {
			token = strconv.FormatInt(c.Token, 10)
		}
		t.add(state, c.Mode(), c.Owner, age(c.Since), since, token, c.ID)
	}
	return t.flush()
}
