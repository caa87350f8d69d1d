package sqlqueue

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/baton/baton/internal/core/seam"
)

// The pace of the poller.
const (
	fastestPoll = time.Millisecond
	nearPoll    = 40 * time.Millisecond  // the slowest for a waiter that is next
	farPoll     = 250 * time.Millisecond // the slowest for one far back
	backupPoll  = 500 * time.Millisecond // while a listener is live
)

// A client that only waits, once, is usually one of many commands. On a crowded server
// it keeps no connection for a poller, unless its turn seems near. It connects for
// each Poll instead, and these set how seldom that is.
const (
	nearHead     = 4                      // a turn seems near within so many hand-overs,
	stillAfter   = 2 * time.Second        // if the queue has moved within this time
	handOverTime = 100 * time.Millisecond // a guess, for each claim ahead
	slowestPoll  = seam.MaxWaitTTL / 3    // as often as a waiter is renewed anyway
)

// waiter is a claim from its first Join until it holds or leaves.
type waiter struct {
	claim   *seam.Claim
	place   int64     // 0 until the Join is answered
	stepped time.Time // when its latest step was sent
}

// localQueue is the part of a name's queue that is this client's.
type localQueue struct {
	waiters []*waiter // in order of place; never empty
	first   int64     // the place of the queue's first waiter, as far as is known
}

// distance returns about how many hand-overs must happen before the first of the waiters holds.
func (q *localQueue) distance() int64 {
	front := q.waiters[0]
	if front.claim.Shared && front.claim.Limit == 0 {
		return 0 // readers are granted together, however many
	}
	return min(max(front.place-q.first, 0), MaxQueue)
}

// waiters are the claims of one client that may be granted by any client's step.
type waiters struct {
	start func()        // starts the poller; called once, for the first that waits
	news  chan struct{} // tells the poller to plan again

	mu        sync.Mutex
	byID      map[string]*waiter
	byName    map[string]*localQueue
	moved     time.Time // when a queue was last seen to move
	purged    time.Time // when abandoned waiters were last dropped
	lastGrant time.Time // when a waiter of this client was last granted
	crowded   bool      // see [Replicated.Crowded]
	listening bool      // a listener is live
}

func newWaiters(start func()) *waiters {
	return &waiters{
		start:  sync.OnceFunc(start),
		news:   make(chan struct{}, 1),
		byID:   map[string]*waiter{},
		byName: map[string]*localQueue{},
	}
}

func (ws *waiters) drop(w *waiter) {
	delete(ws.byID, w.claim.ID)
	if w.place == 0 {
		return
	}
	q := ws.byName[w.claim.Name]
	at := slices.Index(q.waiters, w)
	if q.waiters = slices.Delete(q.waiters, at, at+1); len(q.waiters) == 0 {
		delete(ws.byName, w.claim.Name)
	}
}

func (ws *waiters) replan() {
	select {
	case ws.news <- struct{}{}:
	default:
	}
}

// sending notes steps that are about to be sent, and gives their claims a [claimState]. It
// reports for each whether its name probably has no other claim.
func (ws *waiters) sending(steps []*seam.Step) (alone []bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	now := time.Now()
	ws.purge(now)
	alone = make([]bool, len(steps))
	for i, step := range steps {
		if step.Claim.Data == nil {
			step.Claim.Data = new(claimState)
		}
		switch w := ws.byID[step.Claim.ID]; {
		case step.Op == seam.Leave && w != nil:
			ws.drop(w)
		case step.Op == seam.Join && w == nil:
			ws.byID[step.Claim.ID] = &waiter{claim: step.Claim, stepped: now}
		case w != nil:
			w.stepped = now
		}
		alone[i] = !stateOf(step.Claim).waited.Load() && ws.byName[step.Claim.Name] == nil
	}
	return alone
}

// purge drops, now and then, the waiters that this client has long stopped renewing.
// A [seam.Claim.Movable] one can pass to another client with no Leave.
func (ws *waiters) purge(now time.Time) {
	if now.Sub(ws.purged) < seam.MaxWaitTTL {
		return
	}
	ws.purged = now
	for _, w := range ws.byID {
		if ws.purged.Sub(w.stepped) > seam.MaxWaitTTL {
			ws.drop(w)
		}
	}
}

// answered notes an answer. It returns the least time until the claim's next Poll.
func (ws *waiters) answered(id string, a Answer) (rest time.Duration) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w := ws.byID[id]
	switch {
	case w == nil: // a grant or a Leave overtook the answer
		return 0
	case a.State != Waiting || a.Place <= 0:
		ws.drop(w)
		return 0
	}
	q := ws.byName[w.claim.Name]
	if q == nil {
		q = new(localQueue)
		ws.byName[w.claim.Name] = q
	}
	if first := a.Place - int64(a.Ahead-1); first > q.first { // one of those ahead holds
		q.first, ws.moved = first, time.Now()
		ws.replan()
	}
	if w.place == 0 {
		w.place = a.Place
		at, _ := slices.BinarySearchFunc(q.waiters, w, func(a, b *waiter) int { return cmp.Compare(a.place, b.place) })
		q.waiters = slices.Insert(q.waiters, at, w)
		ws.moved = time.Now()
		ws.start()
		ws.replan()
	}
	if ws.resting() {
		return min(max(time.Duration(a.Ahead)*handOverTime, time.Since(ws.moved)/4), slowestPoll)
	}
	return 0
}

// resting reports whether the client has one waiter, which does without the poller.
func (ws *waiters) resting() bool {
	if !ws.crowded || len(ws.byID) != 1 || time.Since(ws.lastGrant) < stillAfter {
		return false
	}
	for _, q := range ws.byName {
		return q.waiters[0].place-q.first >= nearHead || time.Since(ws.moved) >= stillAfter
	}
	return false
}

// polling reports whether the poller has work.
func (ws *waiters) polling() bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return len(ws.byName) > 0 && !ws.resting()
}

func (ws *waiters) count() int {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return len(ws.byID)
}

func (ws *waiters) setCrowded(crowded bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.crowded = crowded
	ws.replan()
}

// granted notes a grant, and reports whether the claim was known to wait until now.
func (ws *waiters) granted(id string) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w := ws.byID[id]
	if w != nil {
		ws.drop(w)
		ws.moved = time.Now()
		ws.lastGrant = ws.moved
	}
	return w != nil
}

// advanced notes the place of the first waiter of a name.
func (ws *waiters) advanced(name string, first int64) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if q := ws.byName[name]; q != nil && first > q.first {
		q.first, ws.moved = first, time.Now()
	}
}

func (ws *waiters) setListening(live bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.listening = live
	ws.replan()
}

// plan is when and how the poller asks next.
type plan struct {
	pause  time.Duration // from the last poll; 0 if nobody waits
	name   string        // a queue whose progress to read, if any
	listen bool          // a waiter is near the head, and the server has connections to spare
}

// plan paces the poller by the waiter that is nearest to the head of its queue.
// The pause is an eighth of the time since a queue last moved, so polling
// lengthens a wait by only a small fraction.
func (ws *waiters) plan() plan {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.purge(time.Now())
	switch {
	case len(ws.byName) == 0, ws.resting():
		return plan{}
	case ws.listening:
		return plan{pause: backupPoll}
	}
	pause := min(max(time.Since(ws.moved)/8, fastestPoll), nearPoll)
	nearest, least := "", int64(MaxQueue)
	for name, q := range ws.byName {
		switch distance := q.distance(); {
		case distance == 0:
			return plan{pause: pause, listen: !ws.crowded}
		case distance <= least:
			nearest, least = name, distance
		}
	}
	return plan{pause: min(pause*time.Duration(1+least/2), farPoll), name: nearest, listen: least < Near && !ws.crowded}
}
