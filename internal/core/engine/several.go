package engine

import (
	"slices"
	"strings"
	"time"
)

// A request for several names takes them in sorted order, and keeps what it has
// while it waits. That cannot deadlock, but one hot name would keep the cold names
// before it locked. So once a wait has taken longer than getting the earlier names
// did, the request gives those up, keeps its place in the queue, and takes them
// again afterwards.
//
// Taking names out of order can deadlock, so such a wait is short, and ends in
// the same way. A request that has had to change its order too often
// starts again in sorted order and gives up nothing more, so it is always served.
const (
	maxReorders = 3

	// leastPatience keeps a wait of a moment from changing the order.
	leastPatience = time.Millisecond

	// outOfOrderPatience bounds a wait that may be part of a deadlock. It must not grow
	// with the waits before it: each stall would then lengthen the next.
	outOfOrderPatience = 10 * time.Millisecond
)

// nameOrder is what an acquisition needs to choose the order of its names.
type nameOrder struct {
	firstAskedAt   time.Time // when it began to ask for the first name of its present order
	presentAskedAt time.Time // the same for the name that it asks for now
	reorders       int
}

// timeToReorder returns how much longer the caller may keep its names while it
// waits for the next.
func (a *Acquisition) timeToReorder(now Time) time.Duration {
	// Resumed claims never wait, and one that must stay may be under another client's lease.
	if len(a.granted) == 0 || a.reorders > maxReorders || a.Resume != nil || a.granted[0].mustStay() || !a.toldToWait() {
		return never
	}
	patience := max(a.presentAskedAt.Sub(a.firstAskedAt), leastPatience)
	if a.names[len(a.granted)] < a.names[0] { // only the first name is ever out of order
		patience = outOfOrderPatience
	}
	return patience - now.since(a.presentAskedAt)
}

// reorder gives up the names that the caller has. The present name becomes its first,
// unless that has happened too often.
func (a *Acquisition) reorder(now Time) {
	present := a.names[len(a.granted)]
	a.names = a.Names
	if a.reorders++; a.reorders > maxReorders && present != a.Names[0] {
		a.withdraw(now)
		a.granted, a.claimErr = nil, nil
		a.askForNextName(now)
		return
	}
	a.abandonClaims(now)
	others := slices.DeleteFunc(slices.Clone(a.Names), func(name string) bool { return name == present })
	a.names, a.granted, a.firstAskedAt = append([]string{present}, others...), nil, a.presentAskedAt
}

// sortGrants puts the claims in the order of the request's names.
func (a *Acquisition) sortGrants() {
	if a.reorders > 0 {
		slices.SortFunc(a.granted, func(x, y *claim) int { return strings.Compare(x.Name, y.Name) })
	}
}
