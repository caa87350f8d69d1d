package history

import (
	"cmp"
	"slices"
)

// checkTicks checks the runs of Once on a name, which are at most once.
func (c *checker) checkTicks(holds []hold) {
	runs := slices.DeleteFunc(slices.Clone(holds), func(h hold) bool { return h.ask.Tick == 0 })
	c.Ticks += len(runs)
	slices.SortStableFunc(runs, func(a, b hold) int { return cmp.Compare(b.ask.Tick, a.ask.Tick) })
	for i, h := range runs {
		var witness hold
		var excuse string
		for _, o := range runs[:i] {
			if o.ask.Tick == h.ask.Tick || o.grant.At < h.ask.At {
				if witness, excuse = o, c.excuse(TickOnce, o, h); excuse == "" {
					break
				}
			}
		}
		if witness.acquire != nil {
			c.clash(TickOnce, h, excuse, "%s ran tick %d after %s ran tick %d", h, h.ask.Tick, witness, witness.ask.Tick)
		}
	}
}

// checkSkips checks that some other caller can have marked each skipped tick:
// one that had asked by then, for that tick or a later, and did not skip too.
func (c *checker) checkSkips(acquires []*acquire) {
	var skips []*acquire
	for _, a := range acquires {
		if a.end.Kind == Skip {
			skips = append(skips, a)
		}
	}
	slices.SortStableFunc(skips, func(a, b *acquire) int { return cmp.Compare(a.end.At, b.end.At) })
	marks := map[string]int64{}
	for _, skip := range skips {
		for ; len(acquires) > 0 && acquires[0].ask.At < skip.end.At; acquires = acquires[1:] {
			if a := acquires[0]; a.end.Kind != Skip {
				marks[a.ask.Names[0]] = max(marks[a.ask.Names[0]], a.ask.Tick)
			}
		}
		if name := skip.ask.Names[0]; marks[name] < skip.ask.Tick {
			c.violate(TickNotLost, skip.end.At, "%s: %s skipped tick %d, which nobody can have marked", name, skip.ask.actor(), skip.ask.Tick)
		}
	}
}
