package batch

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton/baton/internal/core/seam"
)

// runCallers has each caller take steps one after another, with a pause of its own between
// them. A call takes 2 ms. It returns the size of each call, and the gap that preceded it.
func runCallers(callers, steps int, pause func(caller int) time.Duration) (sizes []int, gaps []time.Duration) {
	returned := time.Now()
	q := New(Config{Size: 128, MaxInFlight: 1, Stall: stall, Gather: true, Send: func(_ context.Context, steps []*seam.Step) {
		sizes, gaps = append(sizes, len(steps)), append(gaps, time.Since(returned))
		time.Sleep(2 * time.Millisecond)
		returned = time.Now()
		Fail(steps, nil)
	}})
	defer q.Close(context.Background())
	var wg sync.WaitGroup
	for caller := range callers {
		wg.Go(func() {
			for range steps {
				time.Sleep(pause(caller))
				done := make(chan struct{})
				q.Add(&seam.Step{Deadline: time.Now().Add(time.Hour), Done: func(seam.Result, error) { close(done) }})
				<-done
			}
		})
	}
	wg.Wait()
	return sizes, gaps
}

func TestCallersThatComeBackAtOnceShareACall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sizes, gaps := runCallers(32, 20, func(caller int) time.Duration { return time.Duration(caller+1) * time.Microsecond })
		// The first caller leaves alone, and so one is always a call behind.
		if slices.Min(sizes[1:20]) < 31 || slices.Max(gaps[:20]) > 32*time.Microsecond {
			t.Errorf("the calls carry %v steps, after gaps of %v", sizes, gaps)
		}
	})
}

func TestFewCallersAreNotWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, gaps := runCallers(fewestToAwait-1, 20, func(caller int) time.Duration { return time.Duration(caller*caller+1) * 10 * time.Microsecond })
		if slices.Max(gaps[:20]) > 10*time.Microsecond {
			t.Errorf("the gaps between calls are %v", gaps)
		}
	})
}

func TestWaitsInVainAreShortAndGrowRare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent []time.Time
		var q *Queue
		q = New(Config{Size: 128, MaxInFlight: 1, Stall: stall, Gather: true, Send: func(context.Context, []*seam.Step) {
			sent = append(sent, time.Now())
			// Each call brings the steps of the next: many and few in turn.
			for i := 0; len(sent) < 500 && i < []int{20, 2}[len(sent)%2]; i++ {
				q.Add(&seam.Step{Deadline: time.Now().Add(time.Hour)})
			}
			time.Sleep(10 * time.Millisecond)
		}})
		defer q.Close(context.Background())
		q.Add(&seam.Step{Deadline: time.Now().Add(time.Hour)})
		time.Sleep(time.Minute)
		synctest.Wait()
		waits := 0
		for i := range sent[1:] {
			switch gap := sent[i+1].Sub(sent[i]) - 10*time.Millisecond; {
			case gap > longestAwait:
				t.Errorf("call %d waited for %v", i, gap)
			case gap > 0:
				waits++
			}
		}
		if len(sent) != 500 || waits == 0 || waits > 20 {
			t.Errorf("%d of %d calls waited", waits, len(sent))
		}
	})
}
