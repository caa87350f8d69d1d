package sqltest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/testkit/await"
	"github.com/baton/baton/test/kit/faultproxy"
)

// RunServer runs the tests that apply to a database across a network.
func RunServer(t *testing.T, newSite func(*testing.T) Site) {
	run(t, newSite, map[string]func(*testing.T, Site){
		"BatchesCheckTheVersionAndTheEpoch":         batchesCheckTheVersionAndTheEpoch,
		"FrozenClientBlocksNoNamePastItsTTL":        frozenClientBlocksNoNamePastItsTTL,
		"AStepIsOneRoundTrip":                       aStepIsOneRoundTrip,
		"CancelledCallKeepsItsConnection":           cancelledCallKeepsItsConnection,
		"WaitersShareOnePoll":                       waitersShareOnePoll,
		"BusyLeavesTheApplicationsTransactionAlone": busyLeavesTheApplicationsTransactionAlone,
	})
}

// A client that goes silent after a request looks to the server like a frozen one.
func frozenClientBlocksNoNamePastItsTTL(t *testing.T, s Site) {
	link := Link(t)
	frozen := Client(t, s.Store(t, link), baton.WithTTL(2*time.Second))
	defer link.Heal()
	lease := Hold(t, frozen.Mutex("job"))
	renewed := make(chan struct{})
	freeze := sync.OnceFunc(func() {
		link.Blackhole(faultproxy.Replies)
		close(renewed)
	})
	thaw := make(chan struct{})
	defer close(thaw)
	link.Intercept(func(request []byte) faultproxy.Action {
		select {
		case <-renewed:
			<-thaw
		default:
			if bytes.Contains(request, []byte("apply_v3")) || bytes.Contains(request, []byte("apply_many_v3")) {
				freeze()
			}
		}
		return faultproxy.Pass
	})
	select {
	case <-renewed:
	case <-Context(t).Done():
		t.Fatal("no renewal was seen")
	}
	_, err := s.Client(t).Mutex("job").Acquire(Context(t))
	Must(t, err)
	if !errors.Is(lease.Err(), baton.ErrLost) {
		t.Errorf("a rival holds, and the frozen client's lease says %v", lease.Err())
	}
}

func aStepIsOneRoundTrip(t *testing.T, s Site) {
	link := Link(t)
	driver := Driver(t, s.Store(t, link))
	Must(t, driver.Ping(Context(t)))
	// The pool may add a ping now and then, so the best of several counts.
	fewest := 100
	for i := range 5 {
		before := link.Requests()
		for _, op := range []seam.Op{seam.Join, seam.Renew, seam.Leave} {
			_, err := Step(t, driver, op, Claim("job", fmt.Sprint("C", i)))
			Must(t, err)
		}
		fewest = min(fewest, link.Requests()-before)
	}
	if fewest != 3 {
		t.Errorf("three steps took %d requests", fewest)
	}
}

func cancelledCallKeepsItsConnection(t *testing.T, s Site) {
	link := Link(t)
	db := s.Open(t, link)
	driver := Driver(t, s.New(db))
	Must(t, driver.Ping(Context(t)))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	link.Intercept(func(request []byte) faultproxy.Action {
		if bytes.Contains(request, []byte("baton_claims")) {
			cancel()
		}
		return faultproxy.Pass
	})
	if _, err := driver.Read(ctx, "job"); err != nil || ctx.Err() == nil || db.Stats().Idle != 1 {
		t.Errorf("got %v and %d idle connections, want the read to finish", err, db.Stats().Idle)
	}
}

func waitersShareOnePoll(t *testing.T, s Site) {
	const waiters = 300
	holder, link, ctx := s.Client(t, baton.WithTTL(time.Hour)), Link(t), Context(t)
	client := Client(t, s.Store(t, link), baton.WithTTL(time.Hour))
	var names []string
	for i := range waiters {
		names = append(names, fmt.Sprint("job/", i))
	}
	s.plant(t, names, 1, farFuture)
	errs := make(chan error, waiters)
	for _, name := range names {
		go func() {
			_, err := client.Mutex(name).Acquire(ctx)
			errs <- err
		}()
	}
	db := s.Open(t, nil)
	await.True(t, "all wait", func() bool { return Number(t, db, "SELECT count(*) FROM baton_claims") == 2*waiters })

	before, start := link.Requests(), time.Now()
	time.Sleep(2 * time.Second)
	if rate := float64(link.Requests()-before) / time.Since(start).Seconds(); rate > waiters/3 {
		t.Errorf("%d idle waiters made %.0f requests a second", waiters, rate)
	}
	var ahead []*seam.Claim // they leave in batches, as a commit for each is slow on a busy machine
	for status, err := range holder.List(ctx, "") {
		Must(t, err)
		ahead = append(ahead, Claim(status.Name, status.Claims[0].ID))
	}
	Together(t, Driver(t, s.Store(t, nil)), seam.Leave, ahead)
	for range waiters {
		Must(t, <-errs)
	}
}

func busyLeavesTheApplicationsTransactionAlone(t *testing.T, s Site) {
	db := s.Open(t, nil)
	Exec(t, db, "CREATE TABLE orders (id integer)")
	Hold(t, s.Client(t).Mutex("job"))
	tx, err := db.BeginTx(Context(t), nil)
	Must(t, err)
	_, err = tx.Exec("INSERT INTO orders VALUES (1)")
	Must(t, err)
	if _, err := Client(t, s.New(db)).Mutex("job").TryAcquire(Context(t)); !errors.Is(err, baton.ErrBusy) {
		t.Errorf("got %v, want ErrBusy", err)
	}
	Must(t, tx.Commit())
	if n := Number(t, db, "SELECT count(*) FROM orders"); n != 1 {
		t.Errorf("%d orders were committed, want 1", n)
	}
}

// NoConflictSurfaces has drivers of the site try one name together. Each step
// must be answered, without the engine's retries, and one claim at most may hold.
func NoConflictSurfaces(t *testing.T, s Site) {
	var wg sync.WaitGroup
	var held sync.Mutex
	for i := range 8 {
		driver := Driver(t, s.Store(t, nil))
		for j := range 4 {
			wg.Go(func() {
				for round := range 15 {
					claim := Claim("job", fmt.Sprintf("C%d-%d-%d", i, j, round))
					result, err := Step(t, driver, seam.Try, claim)
					if err == nil && result.State == seam.Held {
						if !held.TryLock() {
							t.Error("two claims hold")
							return
						}
						_, err = Step(t, driver, seam.Renew, claim)
						held.Unlock()
						_, leaveErr := Step(t, driver, seam.Leave, claim)
						err = errors.Join(err, leaveErr)
					}
					if err != nil {
						t.Error(err)
						return
					}
				}
			})
		}
	}
	wg.Wait()
}

// AgreeOnTime checks that sessions in two time zones of one database each see
// the other's claim as live, and as dead after its TTL.
func AgreeOnTime(t *testing.T, east, west Site) {
	for i, sites := range [][2]Site{{east, west}, {west, east}} {
		holder, rival := Driver(t, sites[0].Store(t, nil)), sites[1].Client(t)
		name := fmt.Sprint("job/", i)
		claim := Claim(name, fmt.Sprint("C", i))
		claim.TTL = time.Second
		Must(t, holder.Ping(Context(t)))
		start := time.Now()
		_, err := Step(t, holder, seam.Join, claim)
		Must(t, err)
		_, err = rival.Mutex(name).Acquire(Context(t))
		Must(t, err)
		if waited := time.Since(start); waited < claim.TTL {
			t.Errorf("a claim of %v was gone after %v", claim.TTL, waited)
		}
		status, err := sites[0].Client(t).Inspect(Context(t), name)
		if err != nil || len(status.Claims) != 1 || time.Since(status.Claims[0].Since).Abs() > hangLimit {
			t.Errorf("got %+v, %v, want a claim that was granted just now", status, err)
		}
	}
}

// ReadOnlyIsAnError checks a read-only server on which the name "held" is held.
func ReadOnlyIsAnError(t *testing.T, store baton.Store) {
	client := Client(t, store)
	for _, name := range []string{"held", "free"} {
		_, err := client.Mutex(name).TryAcquire(Context(t))
		if !errors.Is(err, baton.ErrUnavailable) || errors.Is(err, baton.ErrBusy) || !strings.Contains(err.Error(), "connect to the primary") {
			t.Errorf("%s: got %v, want ErrUnavailable that points to the primary", name, err)
		}
	}
	if err := client.Forget(Context(t), "free"); !errors.Is(err, baton.ErrUnavailable) {
		t.Errorf("Forget: got %v, want ErrUnavailable", err)
	}
	if risks := Risks(t, store); !strings.Contains(strings.Join(risks, "\n"), "read-only replica") {
		t.Errorf("the diagnosis names %q", risks)
	}
}
