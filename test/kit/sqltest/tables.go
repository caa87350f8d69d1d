package sqltest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/testkit/await"
)

const (
	maxQueue = 10_000 // the most claims that a name takes
	near     = 16     // how many claims at the head of a queue a waiter looks at
)

// Run runs the tests that apply to every SQL store.
func Run(t *testing.T, newSite func(*testing.T) Site) {
	run(t, newSite, map[string]func(*testing.T, Site){
		"ManyCreateTheTablesTogether":         manyCreateTheTablesTogether,
		"NewerSchemaIsRefusedUntouched":       newerSchemaIsRefusedUntouched,
		"DroppedTableIsALossAndComesBack":     droppedTableIsALossAndComesBack,
		"DeadClaimsAreSwept":                  deadClaimsAreSwept,
		"FullQueueIsBusy":                     fullQueueIsBusy,
		"ListKeepsQueuesWholeAcrossPages":     listKeepsQueuesWholeAcrossPages,
		"RowWithoutATokenIsNoGrant":           rowWithoutATokenIsNoGrant,
		"MalformedRowHidesNoOtherName":        malformedRowHidesNoOtherName,
		"RenewalsInBulkReviveNothing":         renewalsInBulkReviveNothing,
		"JoinsInBulkKeepEveryRule":            func(t *testing.T, s Site) { JoinsKeepEveryRule(t, s, 100) },
		"ReleaseMissesNoWaiter":               releaseMissesNoWaiter,
		"ReleasesInBulkAnswerEachClaim":       releasesInBulkAnswerEachClaim,
		"TokensRiseAfterARestore":             tokensRiseAfterARestore,
		"ManyJobsAreListedOnceEach":           manyJobsAreListedOnceEach,
		"BatchesAnswerEachStep":               BatchesAnswerEachStep,
		"SmallPoolsServeLocksAndQueries":      smallPoolsServeLocksAndQueries,
		"ExhaustedPoolEndsTheLeaseInTime":     exhaustedPoolEndsTheLeaseInTime,
		"WaiterFarBackIsWokenByAnotherClient": waiterFarBackIsWokenByAnotherClient,
		"ManyReadersAreWokenByOneRelease":     manyReadersAreWokenByOneRelease,
	})
}

const farFuture = 4102444800_000000 // the year 2100

// plant writes rows as another client would have. The first of each name holds.
func (s Site) plant(t *testing.T, names []string, each int, expires int64) {
	t.Helper()
	db := s.Open(t, nil)
	Must(t, Driver(t, s.New(db)).Ping(Context(t)))
	var rows []string
	for _, name := range names {
		literal := fmt.Sprintf(s.Bytes, name)
		for place := 1; place <= each; place++ {
			rows = append(rows, fmt.Sprintf("(%s, %d, '%s', %[1]s, FALSE, 1, 0, 0, %[2]d, %[4]t, 1, %d)",
				literal, place, rand.Text(), place == 1, expires))
		}
	}
	for chunk := range slices.Chunk(rows, 500) {
		Exec(t, db, "INSERT INTO baton_claims (name, place, id, owner, shared, weight, permits, tick, token, held, since, expires) VALUES "+
			strings.Join(chunk, ","))
	}
}

func manyCreateTheTablesTogether(t *testing.T, s Site) {
	drivers := make([]seam.Driver, 12)
	for i := range drivers {
		db := s.Open(t, nil)
		Must(t, db.PingContext(Context(t)))
		drivers[i] = Driver(t, s.New(db))
	}
	// The engine would hide a failure by trying again; Ping does not.
	errs := make(chan error)
	for _, driver := range drivers {
		go func() { errs <- driver.Ping(t.Context()) }()
	}
	for range drivers {
		if err := <-errs; err != nil {
			t.Error(err)
		}
	}
	Hold(t, s.Client(t).Mutex("job"))
}

func newerSchemaIsRefusedUntouched(t *testing.T, s Site) {
	running, db := s.Client(t), s.Open(t, nil)
	Must(t, Hold(t, running.Mutex("job")).Release(t.Context()))
	s.plant(t, []string{"job"}, 1, 1) // a step or a sweep would remove it
	Exec(t, db, "UPDATE baton_meta SET version = 2", "DROP TABLE baton_marks")

	for _, client := range []*baton.Client{running, s.Client(t)} {
		_, acquireErr := client.Mutex("job").Acquire(Context(t))
		_, inspectErr := client.Inspect(Context(t), "job")
		for _, err := range []error{acquireErr, inspectErr, client.Forget(Context(t), "job")} {
			if err == nil || !strings.Contains(err.Error(), "upgrade Baton") || errors.Is(err, baton.ErrUnavailable) {
				t.Errorf("got %v, want a refusal that says to upgrade", err)
			}
		}
	}
	if n := Number(t, db, "SELECT count(*) FROM baton_claims WHERE expires = 1"); n != 1 {
		t.Error("the newer schema's row was removed")
	}
	if _, err := column(db, "SELECT tick FROM baton_marks"); err == nil {
		t.Error("a table was created in the newer schema")
	}
}

func droppedTableIsALossAndComesBack(t *testing.T, s Site) {
	client := s.Client(t)
	before := Hold(t, client.Mutex("job"))
	Exec(t, s.Open(t, nil), "DROP TABLE baton_claims")
	if s.Postgres { // it sees that the table is another, and starts the guard
		if _, err := client.Mutex("job").TryAcquire(Context(t)); !errors.Is(err, baton.ErrUnavailable) || !strings.Contains(err.Error(), "replaced") {
			t.Errorf("got %v, want the guard", err)
		}
		return
	}
	if err := before.Release(t.Context()); !errors.Is(err, baton.ErrLost) {
		t.Errorf("release: got %v, want ErrLost", err)
	}
	if after := Hold(t, client.Mutex("job")); after.Token() <= before.Token() {
		t.Errorf("token %d follows %d", after.Token(), before.Token())
	}
}

func deadClaimsAreSwept(t *testing.T, s Site) {
	s.plant(t, []string{"alive"}, 2, farFuture)
	var names []string
	for i := range 150 {
		names = append(names, fmt.Sprint("dead/", i))
	}
	s.plant(t, names, 2, 1)
	Must(t, Hold(t, s.Client(t).Mutex("unrelated")).Release(t.Context()))

	db := s.Open(t, nil)
	await.True(t, "the dead claims are gone", func() bool { return Number(t, db, "SELECT count(*) FROM baton_claims WHERE expires = 1") == 0 })
	if n := Number(t, db, "SELECT count(*) FROM baton_claims"); n != 2 {
		t.Errorf("%d claims remain, want the 2 live ones", n)
	}
}

func fullQueueIsBusy(t *testing.T, s Site) {
	s.plant(t, []string{"job"}, maxQueue, farFuture)
	client := s.Client(t)
	_, err := client.Mutex("job").Acquire(Context(t))
	if !errors.Is(err, baton.ErrBusy) || !strings.Contains(err.Error(), "the queue is full") {
		t.Fatalf("got %v, want ErrBusy for a full queue", err)
	}
	Exec(t, s.Open(t, nil), "DELETE FROM baton_claims WHERE place = 5000")
	result, err := Step(t, Driver(t, s.Store(t, nil)), seam.Join, Claim("job", "LAST"))
	if err != nil || result.State != seam.Waiting {
		t.Errorf("with a gap in the queue: got %+v, %v, want to wait", result, err)
	}
}

func listKeepsQueuesWholeAcrossPages(t *testing.T, s Site) {
	s.plant(t, []string{"q/a", "q/a!", "q/é", "r"}, 700, farFuture)
	s.plant(t, []string{"q/b"}, 1300, farFuture)
	got := map[string]int{}
	for status, err := range s.Client(t).List(Context(t), "q/") {
		Must(t, err)
		got[status.Name] += len(status.Claims)
	}
	if want := map[string]int{"q/a": 700, "q/a!": 700, "q/b": 1300, "q/é": 700}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func rowWithoutATokenIsNoGrant(t *testing.T, s Site) {
	driver, claim := Driver(t, s.Store(t, nil)), Claim("job", "MINE")
	_, err := Step(t, driver, seam.Join, claim)
	Must(t, err)
	Exec(t, s.Open(t, nil), "UPDATE baton_claims SET token = 0, weight = -1, permits = -1")
	if result, err := Step(t, driver, seam.Renew, claim); err == nil {
		t.Errorf("its own renewal got %+v, want an error", result)
	}
	if _, err := s.Client(t).Shared("job").TryAcquire(Context(t)); !errors.Is(err, baton.ErrBusy) {
		t.Errorf("another client got %v, want ErrBusy", err)
	}
}

func smallPoolsServeLocksAndQueries(t *testing.T, s Site) {
	for size := 1; size <= 2; size++ {
		db := s.Open(t, nil)
		db.SetMaxOpenConns(size)
		Contend(t, []*baton.Client{Client(t, s.New(db)), s.Client(t)}, 10, 2, func(ctx context.Context) error {
			_, err := db.ExecContext(ctx, "SELECT 1")
			return err
		})
	}
}

func exhaustedPoolEndsTheLeaseInTime(t *testing.T, s Site) {
	db := s.Open(t, nil)
	db.SetMaxOpenConns(1)
	lease := Hold(t, Client(t, s.New(db), baton.WithTTL(2*time.Second)).Mutex("job"))
	conn, err := db.Conn(Context(t))
	Must(t, err)
	defer conn.Close()

	_, err = s.Client(t).Mutex("job").Acquire(Context(t))
	Must(t, err)
	if !errors.Is(lease.Err(), baton.ErrLost) {
		t.Errorf("a rival holds, and the first lease says %v", lease.Err())
	}
}

// With an hour's TTL, nothing but a wake-up ends these waits in time.
func waiterFarBackIsWokenByAnotherClient(t *testing.T, s Site) {
	others := Driver(t, s.Store(t, nil))
	var ahead []*seam.Claim
	for i := range near - 1 {
		ahead = append(ahead, Claim("job", fmt.Sprint("AHEAD", i)))
		_, err := Step(t, others, seam.Join, ahead[i])
		Must(t, err)
	}
	lease := Queue(t, s.Client(t, baton.WithTTL(time.Hour)), "job")
	for _, claim := range ahead {
		_, err := Step(t, others, seam.Leave, claim)
		Must(t, err)
	}
	lease()
}

// There are more readers than one reply has room for.
func manyReadersAreWokenByOneRelease(t *testing.T, s Site) {
	readers := make([]*seam.Claim, 100)
	var woken atomic.Int64
	driver, err := seam.Open(s.Store(t, nil), seam.Env{Log: slog.New(slog.DiscardHandler), Wake: func(string, int64) { woken.Add(1) }})
	Must(t, err)
	defer driver.Close(Context(t))
	for i := range readers {
		readers[i] = Claim("job", fmt.Sprint("READER", i))
		readers[i].Shared = true
	}
	writer := []*seam.Claim{Claim("job", "WRITER")}
	Together(t, driver, seam.Join, writer)
	Together(t, driver, seam.Join, readers)
	Together(t, driver, seam.Leave, writer)
	await.True(t, "every reader is woken", func() bool { return woken.Load() == int64(len(readers)) })
}

func malformedRowHidesNoOtherName(t *testing.T, s Site) {
	s.plant(t, []string{"a", "b", "c"}, 1, farFuture)
	db, where := s.Open(t, nil), " WHERE name = "+fmt.Sprintf(s.Bytes, "b")
	Exec(t, db, "UPDATE baton_claims SET token = -1, weight = -1, owner = "+fmt.Sprintf(s.Bytes, "\xff\x00")+where)
	if !s.Postgres {
		Exec(t, db, "UPDATE baton_claims SET held = 7, shared = -1"+where)
	}
	var names []string
	for queue, err := range Driver(t, s.New(db)).List(Context(t), "") {
		Must(t, err)
		names = append(names, queue.Name)
	}
	if want := []string{"a", "b", "c"}; !slices.Equal(names, want) {
		t.Errorf("got %q, want %q", names, want)
	}
}

// Winding the counter back is what restoring a dump does to it.
func tokensRiseAfterARestore(t *testing.T, s Site) {
	client, db := s.Client(t), s.Open(t, nil)
	before := Hold(t, client.Mutex("job"))
	Must(t, before.Release(Context(t)))
	Exec(t, db, fmt.Sprintf(s.SetToken, before.Token()-time.Second.Microseconds()))
	if after := Hold(t, client.Mutex("job")); after.Token() <= before.Token() {
		t.Errorf("token %d follows %d", after.Token(), before.Token())
	}
}

// The marks and the run logs end their pages at different names.
func manyJobsAreListedOnceEach(t *testing.T, s Site) {
	const jobs = 10_000
	db := s.Open(t, nil)
	driver := Driver(t, s.New(db))
	Must(t, driver.Ping(Context(t)))
	rows := map[string][]string{}
	for i := range jobs {
		name := fmt.Sprintf(s.Bytes, fmt.Sprint("job/", i))
		if i%3 > 0 {
			rows["baton_marks"] = append(rows["baton_marks"], fmt.Sprintf("(%s, 1, 'C')", name))
		}
		if i%3 == 0 || i%2 == 0 {
			rows["baton_runs"] = append(rows["baton_runs"], fmt.Sprintf("(%s, %d, %[1]s)", name, i))
		}
	}
	for table, rows := range rows {
		Exec(t, db, "INSERT INTO "+table+" VALUES "+strings.Join(rows, ","))
	}
	start, seen := time.Now(), map[int]bool{}
	for job, err := range driver.ListJobs(Context(t), "job/") {
		Must(t, err)
		i, _ := strconv.Atoi(strings.TrimPrefix(job.Name, "job/"))
		damaged := i == 0 // its version is 0
		if seen[i] || (job.Mark.Tick > 0) != (i%3 > 0) || (string(job.Runs.Data) == job.Name) != (i%3 == 0 || i%2 == 0) || (job.Err != nil) != damaged {
			t.Fatalf("got %+v, seen before: %t", job, seen[i])
		}
		seen[i] = true
	}
	if len(seen) != jobs {
		t.Errorf("got %d jobs, want %d", len(seen), jobs)
	}
	t.Logf("the listing took %v", time.Since(start))
}
