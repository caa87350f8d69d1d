package sqlqueue

import (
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
	claim    *seam.Claim
	place    int64 // 0 until the Join is answered
	distance int64 // at most this many other waiters are ahead
}

// waiters are the claims of one client that may be granted by any client's step.
type waiters struct {
	start func()        // starts the poller; called once, for the first that waits
	news  chan struct{} // tells the poller to plan again

	mu       sync.Mutex
	joining  map[string]*waiter // by id
	waiting  map[string]*waiter
	moved    time.Time // when a queue was last seen to move
	listened bool      // a listener is live
}

func newWaiters(start func()) *waiters {
	return &waiters{
		start:   sync.OnceFunc(start),
		news:    make(chan struct{}, 1),
		joining: map[string]*waiter{},
		waiting: map[string]*waiter{},
	}
}

func (ws *waiters) find(id string) *waiter {
	if w := ws.waiting[id]; w != nil {
		return w
	}
	return ws.joining[id]
}

func (ws *waiters) drop(id string) {
	delete(ws.joining, id)
	delete(ws.waiting, id)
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
	switch id := step.Claim.ID; {
	case step.Op == seam.Leave:
		ws.drop(id)
	case step.Op == seam.Join && ws.find(id) == nil:
		ws.joining[id] = &waiter{claim: step.Claim}
	}
}

func (ws *waiters) answered(id string, a Answer) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	switch w := ws.find(id); {
	case w == nil: // a grant or a Leave overtook the answer
	case a.State != Waiting:
		ws.drop(id)
	case a.Place != w.place:
		w.place, w.distance = a.Place, int64(a.Ahead-1)
		delete(ws.joining, id)
		ws.waiting[id] = w
		ws.moved = time.Now()
		ws.start()
		ws.tell()
	default:
		w.distance = min(w.distance, int64(a.Ahead-1))
	}
}

// granted notes a grant and reports whether it is news.
func (ws *waiters) granted(id string) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.find(id) == nil {
		return false
	}
	ws.drop(id)
	ws.moved = time.Now()
	return true
}

// advanced notes the place of the first waiter of a name.
func (ws *waiters) advanced(name string, first int64) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.waiting {
		if distance := max(w.place-first, 0); w.claim.Name == name && distance < w.distance {
			w.distance, ws.moved = distance, time.Now()
		}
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
	case len(ws.waiting) == 0:
		return plan{}
	case ws.listened:
		return plan{pause: backupPoll}
	}
	pause := min(max(time.Since(ws.moved)/8, fastestPoll), nearPoll)
	var front *waiter
	for _, w := range ws.waiting {
		// Readers are granted together, however far back.
		if w.distance <= 0 || w.claim.Shared && w.claim.Limit == 0 {
			return plan{pause: pause}
		}
		if front == nil || w.distance < front.distance {
			front = w
		}
	}
	pause *= time.Duration(1 + min(front.distance, MaxQueue)/2)
	return plan{pause: min(pause, farPoll), name: front.claim.Name}
}
