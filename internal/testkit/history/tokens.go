package history

import (
	"cmp"
	"slices"
)

// checkTokens checks the tokens of a name. It walks down from the highest, and
// remembers for each mode the earliest grant so far.
func (c *checker) checkTokens(holds []hold) {
	holds = slices.Clone(holds)
	slices.SortStableFunc(holds, func(a, b hold) int { return cmp.Compare(b.token, a.token) })
	var earliest []hold
	for i, h := range holds {
		if h.token < 1 {
			c.clash(RisingTokens, h, "", "%s has no positive token", h)
		}
		if twin, found := twinOf(h, holds[:i]); found {
			c.clash(RisingTokens, h, "", "%s has the token of %s", h, twin)
			continue
		}
		for _, higher := range earliest {
			c.checkRise(higher, h)
		}
		switch j := slices.IndexFunc(earliest, func(o hold) bool { return o.ask.Mode == h.ask.Mode }); {
		case j < 0:
			earliest = append(earliest, h)
		case h.grant.At < earliest[j].grant.At:
			earliest[j] = h
		}
	}
}

// twinOf finds a conflicting hold with the token of h, at the end of holds.
func twinOf(h hold, holds []hold) (twin hold, found bool) {
	for _, o := range slices.Backward(holds) {
		if o.token != h.token {
			break
		}
		if o.ask.Mode.conflicts(h.ask.Mode) {
			return o, true
		}
	}
	return hold{}, false
}

// checkRise reports h if it was granted after a lease with a higher token.
func (c *checker) checkRise(higher, h hold) {
	switch {
	case !higher.ask.Mode.conflicts(h.ask.Mode):
	case higher.grant.At < h.ask.At:
		c.clash(RisingTokens, h, c.excuse(RisingTokens, higher, h), "%s was asked for after the grant of %s", h, higher)
	case higher.grant.At < h.grant.At && h.wasLive():
		// Either the token fell, or h was granted first and then forgotten.
		excuse := cmp.Or(c.excuse(RisingTokens, higher, h), c.excuse(Exclusion, h, higher))
		c.clash(RisingTokens, h, excuse, "%s was live after the grant of %s", h, higher)
	}
}
