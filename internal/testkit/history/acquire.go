package history

import (
	"cmp"
	"fmt"
	"slices"
)

// acquire is all that a history says of one acquire and its lease.
type acquire struct {
	ask   Event
	grant Event // zero without a lease
	end   Event // zero if the process was killed first
	until Time  // the last ValidUntil that the holder read
}

func (a *acquire) granted() bool { return a.grant.Kind == Grant }

// over returns when the lease stopped being live. A holder that was stopped or
// killed counts for as long as it was entitled to believe in its lease.
func (a *acquire) over() Time {
	if a.end.Kind == "" {
		return a.until
	}
	return min(a.end.At, a.until)
}

// wasLive is false of a lease that had ended before its holder saw it.
func (a *acquire) wasLive() bool { return a.grant.At < a.over() }

// released reports whether the holder ended the lease while it was valid.
func (a *acquire) released() bool { return a.end.Kind == Release && a.end.At < a.until }

// hold is a lease as it bears on one of its names.
type hold struct {
	*acquire
	name  string
	token int64
}

func (h hold) String() string {
	return fmt.Sprintf("%s (%s, token %d)", h.ask.actor(), h.ask.Mode, h.token)
}

// acquiresOf gathers the events of each acquire, in the order of asking.
func acquiresOf(events []Event) (acquires []*acquire) {
	byActor := map[string]*acquire{}
	for _, e := range events {
		if e.Kind == Ask {
			byActor[e.actor()] = &acquire{ask: e}
			acquires = append(acquires, byActor[e.actor()])
		}
	}
	for _, e := range events {
		a := byActor[e.actor()]
		if a == nil {
			continue
		}
		switch e.Kind {
		case Grant:
			a.grant, a.until = e, max(a.until, e.Until)
		case Trust:
			a.until = max(a.until, e.Until)
		case Release, Lose, Skip, GiveUp:
			a.end = e
		}
	}
	return acquires
}

// holdsOf returns the holds of each name, in the order of their grants.
func holdsOf(acquires []*acquire) map[string][]hold {
	byName := map[string][]hold{}
	for _, a := range acquires {
		if !a.granted() {
			continue
		}
		for i, name := range a.ask.Names {
			h := hold{acquire: a, name: name}
			if i < len(a.grant.Tokens) { // a missing token is reported as 0
				h.token = a.grant.Tokens[i]
			}
			byName[name] = append(byName[name], h)
		}
	}
	for _, holds := range byName {
		slices.SortStableFunc(holds, func(a, b hold) int { return cmp.Compare(a.grant.At, b.grant.At) })
	}
	return byName
}
