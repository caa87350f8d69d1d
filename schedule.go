package baton

import (
	"container/heap"
	"math"
	"math/bits"
	"time"
)

const (
	// never is a delay that does not end.
	never time.Duration = math.MaxInt64

	// watchInterval is the longest sleep while there are claims, and so how
	// soon a suspend is noticed.
	watchInterval = 250 * time.Millisecond
)

// schedule has one timer for all the claims of a client, so that a lease costs
// no goroutine. The client's mutex guards it.
type schedule struct {
	epoch  time.Time // times below count from here
	claims claimHeap
	fire   func()
	timer  *time.Timer
	armed  time.Duration // when the timer fires, or never
	skew   time.Duration // wall clock less monotonic clock, at the last jump
}

func (s *schedule) init(fire func()) {
	s.epoch, s.fire, s.armed = time.Now(), fire, never
}

// set has the claim attended to after delay.
func (s *schedule) set(k *claim, now time.Time, delay time.Duration) {
	if delay == never {
		s.remove(k)
		return
	}
	k.due = now.Sub(s.epoch) + max(delay, 1)
	if k.slot < 0 {
		heap.Push(&s.claims, k)
	} else {
		heap.Fix(&s.claims, k.slot)
	}
	s.arm(now)
}

// remove leaves the timer running: one idle firing costs less than resetting
// it for every short hold.
func (s *schedule) remove(k *claim) {
	if k.slot >= 0 {
		heap.Remove(&s.claims, k.slot)
	}
}

// pop removes and returns a claim that is due, if there is one.
func (s *schedule) pop(now time.Time) *claim {
	if len(s.claims) == 0 || s.claims[0].due > now.Sub(s.epoch) {
		return nil
	}
	return heap.Pop(&s.claims).(*claim)
}

func (s *schedule) arm(now time.Time) {
	if len(s.claims) == 0 {
		return
	}
	elapsed := now.Sub(s.epoch)
	at := min(s.claims[0].due, elapsed+watchInterval)
	if at >= s.armed {
		return
	}
	s.armed = at
	if s.timer == nil {
		s.timer = time.AfterFunc(at-elapsed, s.fire)
	} else {
		s.timer.Reset(at - elapsed)
	}
}

// fired notes that the timer has fired. It reports whether the wall clock has
// jumped, which makes every claim's due time wrong.
func (s *schedule) fired(now time.Time) (jumped bool) {
	s.armed = never
	skew := now.Round(0).Sub(s.epoch.Round(0)) - now.Sub(s.epoch)
	if (skew - s.skew).Abs() < clockJump {
		return false
	}
	s.skew = skew
	return true
}

func (s *schedule) stop() {
	if s.timer != nil {
		s.timer.Stop()
	}
}

// align returns a time up to an eighth of delay before from+delay, on a grid
// that all claims share. Those due at about the same time then go in one batch.
func (s *schedule) align(from time.Time, delay time.Duration) time.Time {
	grid := time.Duration(1) << max(bits.Len64(uint64(delay))-4, 0)
	grid = min(grid, 1<<27) // about 130 ms, which keeps bursts small
	at := from.Add(delay)
	return at.Add(-(at.Sub(s.epoch) % grid))
}

type claimHeap []*claim

func (h claimHeap) Len() int           { return len(h) }
func (h claimHeap) Less(i, j int) bool { return h[i].due < h[j].due }

func (h claimHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].slot, h[j].slot = i, j
}

func (h *claimHeap) Push(x any) {
	k := x.(*claim)
	k.slot = len(*h)
	*h = append(*h, k)
}

func (h *claimHeap) Pop() any {
	last := len(*h) - 1
	k := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	k.slot = -1
	return k
}
