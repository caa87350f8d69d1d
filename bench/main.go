// Command bench measures Baton and its peers on the same real servers, which it
// starts. Run it with scripts/bench; docs/performance.md has the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

// config is what the command line chooses.
type config struct {
	stores, measures []string
	rounds           int
	duration         time.Duration
	profiles         string
	root             string
	quick, save      bool
	redraw           bool
	command          string
}

func main() {
	logging.Disable() // what go-redis logs also comes back as an error
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run is the whole command. It goes on past a measure that fails, so that one
// fault does not lose the other figures.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	c, err := parse(args, stderr)
	if err != nil {
		return err
	}
	var got results
	var errs []error
	for _, st := range stores {
		if !c.redraw && slices.Contains(c.stores, st.id) && ctx.Err() == nil {
			records, err := c.measureStore(ctx, st, stderr)
			got, errs = append(got, records...), append(errs, err)
		}
	}
	if c.save || c.redraw {
		saved, err := save(c.root, got)
		errs = append(errs, err)
		if c.redraw {
			got = saved
		}
	}
	if !c.quick {
		for _, t := range got.tables() {
			t.writeText(stdout)
		}
	}
	return errors.Join(append(errs, context.Cause(ctx))...)
}

func parse(args []string, stderr io.Writer) (*config, error) {
	c := &config{command: strings.Join(append([]string{"scripts/bench"}, args...), " ")}
	c.root = cmp.Or(os.Getenv("BATON_ROOT"), "..") // scripts/bench sets it
	flags := flag.NewFlagSet("scripts/bench", flag.ContinueOnError)
	flags.SetOutput(stderr)
	for _, st := range stores {
		c.stores = append(c.stores, st.id)
	}
	for _, m := range measures {
		c.measures = append(c.measures, m.id)
	}
	listFlag(flags, "stores", &c.stores)
	listFlag(flags, "shapes", &c.measures)
	flags.IntVar(&c.rounds, "rounds", 5, "rounds of each shape for each contender; where nobody waits, each is split into five")
	flags.DurationVar(&c.duration, "duration", time.Second, "the length of a round")
	flags.StringVar(&c.profiles, "profile", "", "write CPU profiles of Baton, from rounds of their own, to this `folder`")
	flags.BoolVar(&c.save, "save", false, "merge the figures into "+resultsFile+", and rewrite the manual's table")
	flags.BoolVar(&c.redraw, "redraw", false, "measure nothing; rewrite the manual's table from the saved figures")
	flags.BoolVar(&c.quick, "quick", false, "only check that the benchmark works, with one tiny round of everything, and print no figures")
	switch err := flags.Parse(args); {
	case err != nil:
		return nil, err
	case flags.NArg() > 0:
		return nil, fmt.Errorf("unexpected %q; see -help", flags.Arg(0))
	case c.rounds < 1 || c.duration < 10*time.Millisecond:
		return nil, errors.New("-rounds must be at least 1, and -duration at least 10ms")
	case c.quick && c.save:
		return nil, errors.New("the figures of -quick mean nothing, so -save refuses them")
	case c.quick:
		c.rounds, c.duration = 1, 40*time.Millisecond
	}
	return c, nil
}

// listFlag lets the user narrow a list, which starts with every choice.
func listFlag(flags *flag.FlagSet, name string, list *[]string) {
	all := *list
	flags.Func(name, "a comma-separated `list` of "+strings.Join(all, ", ")+" (default all)", func(text string) error {
		*list = strings.Split(text, ",")
		for _, choice := range *list {
			if !slices.Contains(all, choice) {
				return fmt.Errorf("%q is not one of %s", choice, strings.Join(all, ", "))
			}
		}
		return nil
	})
}

// sized returns a size for a real run, or the one for -quick.
func sized[T any](c *config, full, quick T) T {
	if c.quick {
		return quick
	}
	return full
}
