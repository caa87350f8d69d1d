package batch

import "time"

// The callers that a call has answered often have another step at once. If the next call
// left with the first of them, the rest would need a call of their own, and the callers
// would stay split from then on. So the worker lets them catch up first.

const (
	// fewestToAwait is the smallest batch whose callers are worth waiting for.
	fewestToAwait = 8

	// longestAwait bounds that wait, which is also no longer than the last call took.
	longestAwait = time.Millisecond

	// After a wait has timed out, the next few calls leave without waiting. Their number grows
	// by skipsPerMiss with each timeout, up to mostSkips, and falls by one with each wait that succeeds.
	skipsPerMiss = 4
	mostSkips    = 64
)

// gathering is the state of [Config.Gather]. The queue's mutex guards it.
type gathering struct {
	usual     int           // the largest batch since a wait last timed out or was skipped
	complete  chan struct{} // set while a worker waits, and closed once that many steps are waiting
	skipsLeft int           // how many more calls leave without waiting
	nextSkips int           // what skipsLeft becomes after the next timeout
}

// arrived notes how many steps are waiting.
func (g *gathering) arrived(waiting int) {
	if g.complete != nil && waiting >= g.usual {
		close(g.complete)
		g.complete = nil
	}
}

// gather lets the callers of a batch add their next steps. Took is how long its call lasted.
func (q *Queue) gather(took time.Duration) {
	q.mu.Lock()
	if q.cfg.Gather {
		q.awaitUsualBatch(min(took, longestAwait))
	}
	worthYielding := q.cfg.Gather || len(q.waiting) < q.tooFew()
	q.mu.Unlock()
	if worthYielding {
		yield()
	}
}

// awaitUsualBatch waits until the usual number of steps are waiting, or for limit. It needs
// the queue's mutex, and releases it meanwhile.
func (q *Queue) awaitUsualBatch(limit time.Duration) {
	g := &q.gathering
	if g.skipsLeft > 0 {
		g.usual, g.skipsLeft = 0, g.skipsLeft-1
	}
	if g.usual < fewestToAwait || len(q.waiting) >= g.usual || g.complete != nil {
		return
	}
	complete := make(chan struct{})
	g.complete = complete
	q.mu.Unlock()
	select {
	case <-complete:
	case <-time.After(limit):
	}
	q.mu.Lock()
	if g.complete == complete {
		*g = gathering{skipsLeft: g.nextSkips, nextSkips: min(g.nextSkips+skipsPerMiss, mostSkips)}
	} else {
		g.nextSkips = max(g.nextSkips-1, 0)
	}
}

// yield returns once the goroutines that this one has woken have had their turn. After
// runtime.Gosched, an idle processor would resume this one before most of them.
func yield() {
	done := make(chan struct{})
	go close(done)
	go func() {}() // the newest goroutine runs next, so this sends the other to the back
	<-done
}
