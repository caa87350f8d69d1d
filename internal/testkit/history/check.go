package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Property is something that must be true of a history.
type Property string

// The properties that [Check] checks.
const (
	Exclusion    Property = "exclusion"     // no lease begins under a conflicting one
	Limits       Property = "limits"        // live permits fit their semaphore
	ToldFirst    Property = "told-first"    // neither is broken by a lease that its holder did not get to release
	RisingTokens Property = "rising-tokens" // a token is above those of earlier conflicting leases
	NoLostUpdate Property = "lost-update"   // the fenced counter counts every write
	TickOnce     Property = "tick-once"     // no tick runs twice, or after a later one
	TickNotLost  Property = "tick-not-lost" // no tick is skipped that nobody can have marked
	Progress     Property = "progress"      // grants resume after a fault
	NoResidue    Property = "residue"       // released names leave nothing in the store
	HonestErrors Property = "honest-errors" // every error is one that a fault explains, and no client crashes
	EnoughGrants Property = "enough-grants" // the run did enough to mean something
	FaultsFired  Property = "faults-fired"  // each kind of fault took effect
)

// Rules say what a run was meant to do, and what its store admits.
type Rules struct {
	MinGrants int
	Faults    []string // each must have fired
	Excuses   []Excuse
}

// Excuse admits that a fault can make the store forget what it acknowledged.
// It covers a clash between two leases only if the first was asked for before
// the fault ended, and the second granted between its start and For after its
// end. Progress, residue and the fenced counter are never excused.
type Excuse struct {
	Fault    string
	Property Property
	For      time.Duration
}

// Violation is one way in which a history breaks a property.
type Violation struct {
	Property Property
	At       Time
	Text     string
	Excuse   string // the fault that excuses it, if any
}

// Report is the verdict on a history, and its figures.
type Report struct {
	Violations []Violation // in order of time; the run passes if there are none
	Excused    []Violation

	Grants   int
	Lost     int // leases that ended other than by their release
	Ticks    int
	Writes   int           // that the fence let through
	Refused  int           // by the fence
	Faults   int           // that fired
	Recovery time.Duration // the longest that a name took to be granted after a fault
}

type checker struct {
	Rules
	Report
	faults []Event
}

// Check judges events, which are in order of time.
func Check(events []Event, rules Rules) Report {
	c := &checker{Rules: rules}
	c.survey(events)
	acquires := acquiresOf(events)
	holds := holdsOf(acquires)
	for _, name := range slices.Sorted(maps.Keys(holds)) {
		c.checkOverlaps(holds[name])
		c.checkTokens(holds[name])
		c.checkTicks(holds[name])
	}
	c.checkSkips(acquires)
	c.checkCounters(events)
	c.checkProgress(events, holds)
	c.checkEffort(acquires)
	for _, list := range [][]Violation{c.Violations, c.Excused} {
		slices.SortStableFunc(list, func(a, b Violation) int { return cmp.Compare(a.At, b.At) })
	}
	return c.Report
}

// survey takes in the events that speak for themselves.
func (c *checker) survey(events []Event) {
	for _, e := range events {
		switch e.Kind {
		case Fault:
			if e.Hits > 0 {
				c.faults = append(c.faults, e)
			}
		case Write:
			c.Writes++
		case Refuse:
			c.Refused++
		case Residue:
			c.violate(NoResidue, e.At, "the store still has %q", e.Text)
		case Misreport:
			c.violate(HonestErrors, e.At, "%s got: %s", e.actor(), e.Text)
		case Crash:
			c.violate(HonestErrors, e.At, "%s crashed: %s", e.Client, e.Text)
		}
	}
}

// checkEffort fails a run that passes only because little happened.
func (c *checker) checkEffort(acquires []*acquire) {
	for _, a := range acquires {
		if !a.granted() {
			continue
		}
		c.Grants++
		if !a.released() {
			c.Lost++
		}
	}
	if c.Grants < c.MinGrants {
		c.violate(EnoughGrants, 0, "there were %d grants, and must be %d", c.Grants, c.MinGrants)
	}
	c.Report.Faults = len(c.faults)
	for _, name := range c.Rules.Faults {
		if !slices.ContainsFunc(c.faults, func(f Event) bool { return f.Text == name }) {
			c.violate(FaultsFired, 0, "the fault %q never fired", name)
		}
	}
}

func (c *checker) violate(p Property, at Time, format string, args ...any) {
	c.Violations = append(c.Violations, Violation{Property: p, At: at, Text: fmt.Sprintf(format, args...)})
}

// clash reports that second broke a property, unless the fault named by excuse
// accounts for that.
func (c *checker) clash(p Property, second hold, excuse, format string, args ...any) {
	v := Violation{Property: p, At: second.grant.At, Text: second.name + ": " + fmt.Sprintf(format, args...), Excuse: excuse}
	if excuse == "" {
		c.Violations = append(c.Violations, v)
	} else {
		c.Excused = append(c.Excused, v)
	}
}

// excuse returns the fault for which the store may have forgotten first by the
// time that it granted second, or "".
func (c *checker) excuse(p Property, first, second hold) string {
	for _, x := range c.Excuses {
		if x.Property != p {
			continue
		}
		for _, f := range c.faults {
			if f.Text == x.Fault && first.ask.At < f.Until && f.At < second.grant.At && second.grant.At < f.Until.Add(x.For) {
				return f.Text
			}
		}
	}
	return ""
}
