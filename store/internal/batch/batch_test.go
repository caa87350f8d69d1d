package batch

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton/baton/internal/core/seam"
)

const stall = 50 * time.Millisecond

// server answers each call when told to.
type server struct {
	*Queue
	calls  chan int // the size of each
	answer chan struct{}
	errs   chan error // the outcome of each step
}

func serve(t *testing.T, flights, crowd int) *server {
	s := &server{calls: make(chan int, 100), answer: make(chan struct{}), errs: make(chan error, 100)}
	s.Queue = New(Config{Size: 4, MaxInFlight: flights, Stall: stall, OverlapAt: crowd, Send: func(ctx context.Context, steps []*seam.Step) {
		s.calls <- len(steps)
		select {
		case <-s.answer:
		case <-ctx.Done():
		}
		Fail(steps, ctx.Err())
	}})
	t.Cleanup(func() { s.Close(context.Background()) })
	return s
}

func (s *server) add(n int, timeout time.Duration) {
	for range n {
		s.Add(&seam.Step{Deadline: time.Now().Add(timeout), Done: func(_ seam.Result, err error) { s.errs <- err }})
		synctest.Wait()
	}
}

func TestStepsCombineOnlyWhileACallIsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := serve(t, 2, 0), time.Now()
		var sizes []int
		for range 2 {
			s.add(7, time.Hour)
			for range 3 {
				sizes = append(sizes, <-s.calls)
				s.answer <- struct{}{}
			}
			synctest.Wait()
		}
		if want := []int{1, 4, 2, 1, 4, 2}; !slices.Equal(sizes, want) || time.Since(start) > 0 {
			t.Errorf("the calls carry %v steps, over %v; want %v at once", sizes, time.Since(start), want)
		}
	})
}

func TestLeavesGoFirstOnlyWhereThatIsHarmless(t *testing.T) {
	ops := map[rune]seam.Op{'j': seam.Join, 'r': seam.Renew, 'l': seam.Leave}
	for _, tc := range []struct {
		cfg         Config
		steps, want string // a step is its op and its claim
	}{
		{Config{}, "j0 j1 l2 r3 l4", "j0 / j1 l2 r3 l4 /"},
		{Config{LeavesFirst: true}, "j0 j1 l2 r3 l4 l5", "j0 / l2 l4 j1 r3 / l5 /"},
		{Config{LeavesFirst: true}, "j0 r1 l1 l2", "j0 / l2 r1 l1 /"},
		{Config{LeavesApart: true}, "j0 j1 l2 r3 l4", "j0 / l2 l4 / j1 r3 /"},
		{Config{LeavesApart: true}, "j0 j1 l2 r3 l4 l5", "j0 / l2 l4 j1 r3 / l5 /"},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg, claims := tc.cfg, new([10]seam.Claim)
			var got []string
			labels := map[*seam.Step]string{}
			answer := make(chan struct{})
			cfg.Size, cfg.MaxInFlight, cfg.Stall, cfg.Gather = 4, 1, stall, true
			cfg.Send = func(_ context.Context, steps []*seam.Step) {
				for _, s := range steps {
					got = append(got, labels[s])
				}
				got = append(got, "/")
				<-answer
			}
			q := New(cfg)
			defer q.Close(context.Background())
			for label := range strings.FieldsSeq(tc.steps) {
				step := &seam.Step{Op: ops[rune(label[0])], Claim: &claims[label[1]-'0'], Deadline: time.Now().Add(time.Hour)}
				labels[step] = label
				q.Add(step)
				synctest.Wait()
			}
			close(answer)
			if synctest.Wait(); strings.Join(got, " ") != tc.want {
				t.Errorf("the calls are %v, want %s", got, tc.want)
			}
		})
	}
}

func TestLaterAnswerShowsAStepToBeStuckOnlyIfCallsOverlap(t *testing.T) {
	for flights, want := range map[int]time.Duration{1: time.Second, 2: 3 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var progress atomic.Pointer[seam.Progress]
			sent := time.Now()
			serve(t, flights, 0).Add(&seam.Step{Deadline: sent.Add(time.Hour), Progress: &progress, Done: func(seam.Result, error) {}})
			progress.Load().Note(sent.Add(2*time.Second), sent.Add(time.Second))
			if got := progress.Load().Silence(sent.Add(3*time.Second), sent); got != want {
				t.Errorf("with %d calls at a time the silence is %v, want %v", flights, got, want)
			}
		})
	}
}

func TestStuckCallHoldsUpOthersOnlyForTheStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := serve(t, 2, 0), time.Now()
		s.add(3, time.Hour)
		if first, second := <-s.calls, <-s.calls; first != 1 || second != 2 || time.Since(start) != stall {
			t.Errorf("the calls carry %d and %d steps, %v apart", first, second, time.Since(start))
		}
		s.add(1, time.Second)
		if err := <-s.errs; !errors.Is(err, errBacklog) || len(s.calls) > 0 {
			t.Errorf("with every flight stuck, a step ends with %v after %d more calls", err, len(s.calls))
		}
	})
}

func TestBacklogStartsTwoMoreCallsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(t, 8, 3)
		for _, tc := range []struct{ add, calls int }{{3, 1}, {1, 2}, {2, 2}, {1, 3}, {7, 3}} {
			if s.add(tc.add, time.Hour); len(s.calls) != tc.calls {
				t.Errorf("after %d more steps, %d calls are out; want %d", tc.add, len(s.calls), tc.calls)
			}
		}
		close(s.answer)
		for range 14 {
			if err := <-s.errs; err != nil {
				t.Error(err)
			}
		}
	})
}

func TestAFewStepsWaitOnlyForTheLatestCall(t *testing.T) {
	for _, tc := range []struct {
		name     string
		returns  []int // the calls that return, of two
		wantWait time.Duration
	}{
		{"both return", []int{0, 1}, 0},
		{"the earlier is stuck", []int{1}, 0},
		{"the latest is stuck", []int{0}, stall},
	} {
		synctest.Test(t, func(t *testing.T) {
			calls := make(chan chan struct{}, 3)
			s := &server{errs: make(chan error, 100)}
			s.Queue = New(Config{Size: 8, MaxInFlight: 8, Stall: stall, OverlapAt: 4, Send: func(ctx context.Context, steps []*seam.Step) {
				answer := make(chan struct{})
				calls <- answer
				select {
				case <-answer:
				case <-ctx.Done():
				}
				Fail(steps, ctx.Err())
			}})
			defer s.Close(context.Background())
			start := time.Now()
			s.add(1+4+1, time.Hour)
			out := []chan struct{}{<-calls, <-calls}
			for _, i := range tc.returns {
				close(out[i])
			}
			if <-calls; time.Since(start) != tc.wantWait {
				t.Errorf("%s: the last step left after %v, want %v", tc.name, time.Since(start), tc.wantWait)
			}
		})
	}
}

func TestCloseEndsEveryStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(t, 1, 0)
		s.add(3, time.Hour)
		s.Close(t.Context())
		s.add(1, time.Hour)
		for i := range 4 {
			if err := <-s.errs; err == nil {
				t.Errorf("step %d succeeded", i)
			}
		}
	})
}

// addDirect adds a step that may block for a second, and returns a channel that
// is closed when Add returns.
func (s *server) addDirect() <-chan struct{} {
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		s.Add(&seam.Step{
			Deadline: time.Now().Add(time.Hour), BlockUntil: time.Now().Add(time.Second),
			Done: func(_ seam.Result, err error) { s.errs <- err },
		})
	}()
	synctest.Wait()
	return returned
}

// warmUp makes one quick call. Being the first, it is left to a worker.
func (s *server) warmUp() {
	<-s.addDirect()
	<-s.calls
	s.answer <- struct{}{}
	synctest.Wait()
	s.errs = make(chan error, cap(s.errs))
}

func TestOnlyALoneStepIsSentByItsCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := serve(t, 2, 0), time.Now()
		s.cfg.Direct = true
		s.warmUp()
		first := s.addDirect()
		<-s.addDirect()
		<-s.addDirect()
		select {
		case <-first:
			t.Fatal("Add returned before the call that it should make itself")
		case s.answer <- struct{}{}:
		}
		<-first
		if a, b := <-s.calls, <-s.calls; a != 1 || b != 2 || time.Since(start) > 0 {
			t.Errorf("the calls carry %d and %d steps, over %v", a, b, time.Since(start))
		}
	})
}

func TestLeavePassesOnlyTheJoinOfAnotherClaim(t *testing.T) {
	own, other := new(seam.Claim), new(seam.Claim)
	for name, tc := range map[string]struct {
		ahead  seam.Step
		op     seam.Op
		passes bool
	}{
		"a leave behind another's join":    {seam.Step{Op: seam.Join, Claim: other}, seam.Leave, true},
		"a leave behind its own join":      {seam.Step{Op: seam.Join, Claim: own}, seam.Leave, false},
		"a leave behind another's renewal": {seam.Step{Op: seam.Renew, Claim: other}, seam.Leave, false},
		"a join behind another's join":     {seam.Step{Op: seam.Join, Claim: other}, seam.Join, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := serve(t, 2, 24)
			s.cfg.Direct = true
			s.warmUp()
			later, ignore := time.Now().Add(time.Hour), func(seam.Result, error) {}
			tc.ahead.Deadline, tc.ahead.Done = later, ignore
			s.Add(&tc.ahead)
			synctest.Wait()
			go s.Add(&seam.Step{Op: tc.op, Claim: own, Deadline: later, BlockUntil: later, Done: ignore})
			if synctest.Wait(); (len(s.calls) == 2) != tc.passes {
				t.Errorf("%s: %d calls are out", name, len(s.calls))
			}
		})
	}
}

func TestStuckCallerIsOvertakenAndReturnsInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := serve(t, 2, 0), time.Now()
		s.cfg.Direct, s.cfg.ShareContexts = true, true
		s.warmUp()
		returned := s.addDirect()
		s.add(1, time.Hour)
		if <-s.calls; <-s.calls != 1 || time.Since(start) != stall {
			t.Errorf("the second call left after %v", time.Since(start))
		}
		if <-returned; time.Since(start) != time.Second || !errors.Is(<-s.errs, context.DeadlineExceeded) {
			t.Errorf("Add returned after %v", time.Since(start))
		}
	})
}

func TestSharedContextNeverEndsLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache contextCache
		defer cache.release()
		get := func(timeout time.Duration) context.Context {
			return cache.get(t.Context(), time.Now(), time.Now().Add(timeout))
		}
		long, short := get(10*time.Second), get(time.Second)
		time.Sleep(5 * time.Millisecond)
		if get(10*time.Second) != long || get(time.Second) != short {
			t.Error("calls with nearly the same deadline have contexts of their own")
		}
		if get(990*time.Millisecond) == short || get(2*time.Second) == short || long.Err() == nil {
			t.Error("a context was shared with another deadline, or was dropped and not cancelled")
		}
	})
}
