package workload

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton/baton/internal/testkit/leakcheck"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

// turn is a lock that serves its waiters in order.
type turn chan struct{}

func (t turn) Release(context.Context) error { <-t; return nil }

func (t turn) acquire(ctx context.Context) (turn, error) {
	select {
	case t <- struct{}{}:
		return t, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func load(t *testing.T, shape Shape, mutex func(name string) Mutex) *Load {
	t.Helper()
	l, err := New(shape, "p-", func() (Client, error) {
		return func(name string) (Mutex, error) { return mutex(name), nil }, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	l.newTimer = newGoTimer // which follows the clock of synctest
	return l
}

func near[N ~int64 | ~float64](got, want N) bool {
	return math.Abs(float64(got-want)) <= float64(want)/100
}

func TestEachShapeHasItsNamesAndRate(t *testing.T) {
	for shape, want := range map[Shape]struct {
		names int
		rate  float64
	}{Solo: {1, 1000}, Spread: {64, 64000}, Hot: {1, 1000}} {
		synctest.Test(t, func(t *testing.T) {
			locks := map[string]turn{}
			got, err := load(t, shape, func(name string) Mutex {
				if locks[name] == nil {
					locks[name] = make(turn, 1)
				}
				lock := locks[name]
				return func(ctx context.Context) (Lease, error) {
					time.Sleep(time.Millisecond)
					return lock.acquire(ctx)
				}
			}).Run(t.Context(), time.Second)
			if err != nil || len(locks) != want.names || !near(got.Rate, want.rate) {
				t.Errorf("%s: %d names, %+v, %v; want %+v", shape.Name, len(locks), got, err, want)
			}
			for name, lock := range locks {
				if len(lock) > 0 || !strings.HasPrefix(name, "p-") {
					t.Errorf("%q is still held, or lacks the prefix", name)
				}
			}
		})
	}
}

func TestAFairQueueWaitsForAllTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lock := make(turn, 1)
		got, err := load(t, Hot, func(string) Mutex { return Adapt(lock.acquire) }).Run(t.Context(), time.Second)
		if err != nil || !near(got.P50, 30*time.Millisecond) || got.Max != 31*time.Millisecond {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}

func TestAStarvedWaiterCountsWithItsWaitSoFar(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lock, made := make(turn, 1), 0
		got, err := load(t, Hot, func(string) Mutex {
			if made++; made == 1 {
				return Adapt(lock.acquire)
			}
			return func(ctx context.Context) (Lease, error) {
				time.Sleep(3 * time.Second)
				return lock.acquire(ctx)
			}
		}).Run(t.Context(), time.Second)
		if want := (Result{Rate: 500, P99: time.Second, Max: time.Second, Grants: 531}); err != nil || got != want {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	})
}

func TestHotCatchesALockThatAdmitsTwo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lock := make(turn, 2)
		_, err := load(t, Hot, func(string) Mutex { return Adapt(lock.acquire) }).Run(t.Context(), time.Second)
		if !errors.Is(err, ErrOverlap) || len(lock) > 0 {
			t.Errorf("got %v, with %d holders left", err, len(lock))
		}
	})
}

func TestTheFirstErrorEndsTheRound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lock, broken, start := make(turn, 1), errors.New("broken"), time.Now()
		var calls atomic.Int32
		_, err := load(t, Hot, func(string) Mutex {
			return func(ctx context.Context) (Lease, error) {
				if calls.Add(1) == 100 {
					return nil, broken
				}
				return lock.acquire(ctx)
			}
		}).Run(t.Context(), time.Hour)
		if !errors.Is(err, broken) || time.Since(start) > time.Second || len(lock) > 0 {
			t.Errorf("got %v after %v, with %d holders left", err, time.Since(start), len(lock))
		}
	})
}

func TestAWaiterThatIsNeverServedIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := load(t, Solo, func(string) Mutex { return Adapt(make(turn).acquire) }).Run(t.Context(), time.Second)
		if err == nil || !strings.Contains(err.Error(), "still waited") {
			t.Errorf("got %v", err)
		}
	})
}

func TestPercentilesAreWithinOnePercent(t *testing.T) {
	for unit := int64(1); unit < 1e15; unit *= 7 {
		var h histogram
		for i := range int64(1000) {
			h.add(time.Duration((i + 1) * unit))
		}
		for _, p := range []int64{1, 50, 99, 100} {
			if got, want := h.percentile(float64(p)), time.Duration(10*p*unit); !near(got, want) {
				t.Errorf("p%d is %v, want %v", p, got, want)
			}
		}
	}
}

func TestMedianIgnoresOrderAndOutliers(t *testing.T) {
	self := func(n float64) float64 { return n }
	if odd, even := Median([]float64{90, 1, 2}, self), Median([]float64{4, 90, 1, 2}, self); odd != 2 || even != 3 {
		t.Errorf("got %v and %v", odd, even)
	}
}

func TestFiguresAreShortAndReadable(t *testing.T) {
	for _, c := range [][2]string{
		{FormatNumber(0), "0"}, {FormatNumber(0.03125), "0.0312"}, {FormatNumber(99.99), "100"}, {FormatNumber(1234567.8), "1,234,568"},
		{FormatDuration(45678), "45.7 µs"}, {FormatDuration(1500 * time.Millisecond), "1,500 ms"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestTheExactTimerWakesAndIsNeverEarly(t *testing.T) {
	timer, err := newExactTimer()
	if err != nil {
		t.Fatal(err)
	}
	defer timer.close()
	for _, d := range []time.Duration{0, time.Millisecond, 0, 3 * time.Millisecond} {
		start := time.Now()
		if err := timer.sleep(d); err != nil || time.Since(start) < d {
			t.Errorf("a sleep of %v took %v, and gave %v", d, time.Since(start), err)
		}
	}
}
