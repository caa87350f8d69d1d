//go:build unix

// Command cmd is the program behind scripts/torture.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"golang.org/x/sync/errgroup"

	"github.com/baton/baton/internal/testkit/torture"
)

const usage = `usage: scripts/torture [flags] all | STORE...

Runs client processes against servers on loopback while it injects faults, and
checks what they saw. It exits with 1 if a run fails.

stores: %s

`

const columns = "%-14s %7v %7v %6v %5v %8v %6v %9v %8v %10v\n"

func main() {
	logging.Disable() // go-redis would report each server that a fault took down
	torture.ServeAsClient(nil)

	var cfg torture.Config
	flag.Uint64Var(&cfg.Seed, "seed", 0, "seed of the faults and the load (default random)")
	flag.DurationVar(&cfg.Duration, "duration", time.Minute, "least time for each store; every fault is injected at least once")
	flag.DurationVar(&cfg.Slack, "slack", 2*time.Second, "what a busy machine may add to the time to recover")
	flag.Func("faults", "inject only these faults, with commas between them", func(list string) error {
		cfg.Faults = strings.Split(list, ",")
		return nil
	})
	parallel := flag.Uint("parallel", 4, "how many stores run side by side")
	keep := flag.Bool("keep", false, "keep the timelines of runs that pass too")
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, usage, strings.Join(torture.Stores(), " "))
		flag.PrintDefaults()
	}
	flag.Parse()
	stores := flag.Args()
	if slices.Equal(stores, []string{"all"}) {
		stores = torture.Stores()
	}
	for _, store := range stores {
		if !slices.Contains(torture.Stores(), store) {
			fmt.Fprintf(os.Stderr, "%q is not a store; flags come first\n", store)
			stores = nil
		}
	}
	if len(stores) == 0 || *parallel == 0 {
		flag.Usage()
		os.Exit(2)
	}
	cfg.Seed = cmp.Or(cfg.Seed, 1+rand.Uint64N(1e9))
	if !runAll(cfg, stores, int(*parallel), *keep) {
		os.Exit(1)
	}
}

// runAll prints a row for each store as it ends, and reports whether all passed.
func runAll(cfg torture.Config, stores []string, parallel int, keep bool) bool {
	// The first interrupt lets each run remove its servers' files; a second kills.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	fmt.Printf("seed %d\n", cfg.Seed)
	fmt.Printf(columns, "store", "time", "grants", "faults", "lost", "refused", "ticks", "recovery", "excused", "violations")
	var runs errgroup.Group
	var passes atomic.Int64
	runs.SetLimit(parallel)
	for _, store := range stores {
		cfg := cfg
		cfg.Store = store
		runs.Go(func() error {
			t := &harness{store: store}
			defer t.end()
			if ctx.Err() == nil && report(torture.Run(ctx, t, cfg), keep) {
				passes.Add(1)
			}
			return nil
		})
	}
	_ = runs.Wait() // each has printed its own failure
	return ctx.Err() == nil && int(passes.Load()) == len(stores)
}

func report(r torture.Result, keep bool) (passed bool) {
	fmt.Printf(columns, r.Config.Store, r.Elapsed.Round(time.Second), r.Grants, r.Faults, r.Lost, r.Refused, r.Ticks,
		r.Recovery.Round(100*time.Millisecond), len(r.Excused), len(r.Violations))
	switch err := r.Err(); {
	case err != nil:
		fmt.Fprintln(os.Stderr, err)
		return false
	case keep:
		fmt.Fprintln(os.Stderr, "kept", r.Dir)
	default:
		_ = os.RemoveAll(r.Dir) // it is in the temporary folder anyway
	}
	return true
}
