package history

import (
	"cmp"
	"slices"
)

// checkProgress checks each expectation. A name must be granted exclusively,
// since readers can come and go beside a dead one for ever.
func (c *checker) checkProgress(events []Event, holds map[string][]hold) {
	for i, e := range events {
		if e.Kind != Expect {
			continue
		}
		limit := e.Until.Sub(e.At)
		for _, name := range e.Names {
			if at, found := exclusiveAfter(holds[name], e.At); found && at <= e.Until {
				c.Recovery = max(c.Recovery, at.Sub(e.At))
			} else {
				c.violate(Progress, e.Until, "%s: no exclusive grant in %v without a fault", name, limit)
			}
		}
		if e.Client != "" && !grantedBy(events[i:], e.Client, e.Until) {
			c.violate(Progress, e.Until, "%s was granted nothing in %v without a fault", e.Client, limit)
		}
	}
}

func exclusiveAfter(holds []hold, t Time) (at Time, found bool) {
	first, _ := slices.BinarySearchFunc(holds, t, func(h hold, t Time) int { return cmp.Compare(h.grant.At, t) })
	for _, h := range holds[first:] {
		if !h.ask.Mode.Shared {
			return h.grant.At, true
		}
	}
	return 0, false
}

func grantedBy(events []Event, client string, deadline Time) bool {
	i := slices.IndexFunc(events, func(e Event) bool { return e.Kind == Grant && e.Client == client })
	return i >= 0 && events[i].At <= deadline
}
