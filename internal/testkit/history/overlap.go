package history

import "slices"

// checkOverlaps compares each grant of a name with the leases then live.
func (c *checker) checkOverlaps(holds []hold) {
	var live []hold
	for _, h := range holds {
		if !h.wasLive() {
			continue
		}
		live = slices.DeleteFunc(live, func(o hold) bool { return o.over() <= h.grant.At })
		var sharers []hold
		for _, o := range live {
			if o.ask.Mode.Shared && h.ask.Mode.Shared {
				sharers = append(sharers, o)
				continue
			}
			p := Exclusion
			if !o.released() {
				p = ToldFirst
			}
			c.clash(p, h, c.excuse(p, o, h), "%s began %v before the end of %s", h, o.over().Sub(h.grant.At), o)
		}
		c.checkPermits(h, sharers)
		live = append(live, h)
	}
}

// checkPermits checks that h fits beside the shared leases that are live.
func (c *checker) checkPermits(h hold, sharers []hold) {
	fitsWithout := func(gone func(hold) bool) bool {
		modes := []Mode{h.ask.Mode}
		for _, o := range sharers {
			if !gone(o) {
				modes = append(modes, o.ask.Mode)
			}
		}
		return fit(modes...)
	}
	if fitsWithout(func(hold) bool { return false }) {
		return
	}
	p := Limits
	if fitsWithout(func(o hold) bool { return !o.released() }) {
		p = ToldFirst
	}
	// The leases that the store cannot have forgotten must still fit.
	excuse := ""
	if !fitsWithout(func(o hold) bool {
		fault := c.excuse(p, o, h)
		excuse = max(excuse, fault)
		return fault != ""
	}) {
		excuse = ""
	}
	c.clash(p, h, excuse, "%s began beside %v", h, sharers)
}
