package sqlqueue

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/baton/baton/internal/seam"
)

// The pace of the poller.
const (
	fastestPoll = time.Millisecond
	nearPoll    = 40 * time.Millisecond  // the slowest for a waiter that is next
	farPoll     = 250 * time.Millisecond // the slowest for one far back
	backupPoll  = 500 * time.Millisecond // while a listener is live
)

// waiter is a claim from its first Join until it holds or leaves.
type waiter struct {
	claim *seam.Claim
	place int64 // 0 until the Join is answered
}

// line is the part of a name's queue that is this client's.
type line struct {
	waiters []*waiter // in order of place; never empty
	first   int64     // the place of the queue's first waiter, as far as is known
}

// distance returns about how many hand-overs the foremost waiter is from its own.
func (l *line) distance() int64 {
	front := l.waiters[0]
	if front.claim.Shared && front.claim.Limit == 0 {
		return 0 // readers are granted together, however many
	}
	return min(max(front.place-l.first, 0), MaxQueue)
}

// waiters are the claims of one client that may be granted by any client's step.
type waiters struct {
	start func()        // starts the poller; called once, for the first that waits
	news  chan struct{} // tells the poller to plan again

	mu       sync.Mutex
	byID     map[string]*waiter
	lines    map[string]*line // by name
	moved    time.Time        // when a queue was last seen to move
	listened bool             // a listener is live
}

func newWaiters(start func()) *waiters {
	return &waiters{
		start: sync.OnceFunc(start),
		news:  make(chan struct{}, 1),
		byID:  map[string]*waiter{},
		lines: map[string]*line{},
	}
}

func (ws *waiters) drop(w *waiter) {
	delete(ws.byID, w.claim.ID)
	if w.place == 0 {
		return
	}
	l := ws.lines[w.claim.Name]
	at := slices.Index(l.waiters, w)
	if l.waiters = slices.Delete(l.waiters, at, at+1); len(l.waiters) == 0 {
		delete(ws.lines, w.claim.Name)
	}
}

func (ws *waiters) tell() {
	select {
	case ws.news <- struct{}{}:
	default:
	}
}

func (ws *waiters) submitted(step *seam.Step) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	switch w := ws.byID[step.Claim.ID]; {
	case step.Op == seam.Leave && w != nil:
		ws.drop(w)
	case step.Op == seam.Join && w == nil:
		ws.byID[step.Claim.ID] = &waiter{claim: step.Claim}
	}
}

func (ws *waiters) answered(id string, a Answer) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w := ws.byID[id]
	switch {
	case w == nil: // a grant or a Leave overtook the answer
		return
	case a.State != Waiting || a.Place <= 0:
		ws.drop(w)
		return
	}
	l := ws.lines[w.claim.Name]
	if l == nil {
		l = new(line)
		ws.lines[w.claim.Name] = l
	}
	l.first = max(l.first, a.Place-int64(a.Ahead-1)) // one of those ahead holds
	if w.place == 0 {
		w.place = a.Place
		at, _ := slices.BinarySearchFunc(l.waiters, w, func(a, b *waiter) int { return cmp.Compare(a.place, b.place) })
		l.waiters = slices.Insert(l.waiters, at, w)
		ws.moved = time.Now()
		ws.start()
		ws.tell()
	}
}

// waitFor reports whether any claim of this client waits for the name.
func (ws *waiters) waitFor(name string) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.lines[name] != nil
}

// granted notes a grant and reports whether it is news.
func (ws *waiters) granted(id string) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w := ws.byID[id]
	if w != nil {
		ws.drop(w)
		ws.moved = time.Now()
	}
	return w != nil
}

// advanced notes the place of the first waiter of a name.
func (ws *waiters) advanced(name string, first int64) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if l := ws.lines[name]; l != nil && first > l.first {
		l.first, ws.moved = first, time.Now()
	}
}

func (ws *waiters) setListened(live bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.listened = live
	ws.tell()
}

// plan is when and how the poller asks next.
type plan struct {
	pause time.Duration // from the last poll; 0 if nobody waits
	name  string        // a queue whose progress to read, if any
}

// plan paces the poller by the foremost waiter. The pause grows with the time
// for which nothing has moved, so it adds a small part to any wait.
func (ws *waiters) plan() plan {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	switch {
	case len(ws.lines) == 0:
		return plan{}
	case ws.listened:
		return plan{pause: backupPoll}
	}
	pause := min(max(time.Since(ws.moved)/8, fastestPoll), nearPoll)
	nearest, least := "", int64(MaxQueue)
	for name, l := range ws.lines {
		switch distance := l.distance(); {
		case distance == 0:
			return plan{pause: pause}
		case distance <= least:
			nearest, least = name, distance
		}
	}
	return plan{pause: min(pause*time.Duration(1+least/2), farPoll), name: nearest}
}
