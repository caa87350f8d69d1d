package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/testkit/await"
	"github.com/baton/baton/store/redisstore"
	rt "github.com/baton/baton/test/kit/redistest"
	"github.com/baton/baton/test/kit/testserver"
)

// maxWaiters is the longest queue of a name, as the manual gives it.
const maxWaiters = 50_000

var unguarded = redisstore.WithRestartGuard(0)

// bare returns a driver with no engine, so that nothing renews its claims.
func bare(t *testing.T, server *testserver.Redis, opts ...redisstore.Option) seam.Driver {
	return driverOf(t, redisstore.New(server.Client, append([]redisstore.Option{unguarded}, opts...)...), func(string, int64) {})
}

func driverOf(t *testing.T, store baton.Store, wake func(id string, token int64)) seam.Driver {
	driver, err := seam.Open(store, seam.Env{Log: slog.New(slog.DiscardHandler), Wake: wake, WakeAll: func() {}})
	rt.OK(t, err)
	t.Cleanup(func() { rt.OK(t, driver.Close(context.Background())) })
	return driver
}

func claimOn(name, id string, ttl time.Duration) *seam.Claim {
	return &seam.Claim{Mode: seam.Mode{Weight: 1}, Name: name, ID: id, TTL: ttl}
}

// submit sends a step for each claim, all together.
func submit(driver seam.Driver, op seam.Op, claims ...*seam.Claim) ([]seam.Result, []error) {
	results, errs := make([]seam.Result, len(claims)), make([]error, len(claims))
	var wg sync.WaitGroup
	wg.Add(len(claims))
	for i, claim := range claims {
		driver.Submit(&seam.Step{Op: op, Claim: claim, Deadline: time.Now().Add(time.Minute), Done: func(r seam.Result, err error) {
			results[i], errs[i] = r, err
			wg.Done()
		}})
	}
	wg.Wait()
	return results, errs
}

// untilAnswered repeats a step through the errors that follow a restart.
func untilAnswered(t *testing.T, driver seam.Driver, op seam.Op, claim *seam.Claim) (result seam.Result) {
	t.Helper()
	await.True(t, "the step is answered", func() bool {
		results, errs := submit(driver, op, claim)
		result = results[0]
		return errs[0] == nil
	})
	return result
}

func queueKey(t *testing.T, server *testserver.Redis, name string) string {
	keys := server.Client.Keys(t.Context(), "*}queue1:"+name).Val()
	if len(keys) != 1 {
		t.Fatalf("the queue keys of %s are %q", name, keys)
	}
	return keys[0]
}

func commandsRun(t *testing.T, server *testserver.Redis) (n int) {
	_, err := fmt.Sscan(server.Client.InfoMap(t.Context(), "stats").Item("Stats", "total_commands_processed"), &n)
	rt.OK(t, err)
	return n
}

func TestUncontendedStepsTakeOneRoundTripAndFewCommands(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	p := rt.Open(t, server.URL)
	rt.OK(t, p.Try("warm"))
	const cycles = 50
	requests, commands := p.Link.Requests(), commandsRun(t, server)
	for range cycles {
		rt.OK(t, p.Try("job"))
	}
	// A stall on a busy machine opens another connection, which costs a few more.
	if requests = p.Link.Requests() - requests; requests > 2*cycles+5 {
		t.Errorf("%d cycles took %d requests", cycles, requests)
	}
	if commands = commandsRun(t, server) - commands; commands > 9*cycles+10 {
		t.Errorf("%d cycles took %d commands", cycles, commands)
	}
	if rt.Channels(t, server) > 0 {
		t.Error("a client that never waited has subscribed")
	}
}

// Steps that are alike share their arguments, which must not reach a step that differs.
func TestStepsOfOneCallKeepTheirOwnTerms(t *testing.T) {
	t.Parallel()
	driver, random := bare(t, testserver.StartRedis(t)), rand.New(rand.NewPCG(5, 6))
	claims, terms := make([]*seam.Claim, 200), *claimOn("", "", time.Minute)
	for i := range claims {
		switch random.IntN(12) {
		case 0:
			terms.TTL += time.Minute
		case 1:
			terms.Owner = fmt.Sprint("owner ", i)
		case 2:
			terms.Tick++
		case 3:
			terms.Shared = !terms.Shared
		}
		terms.Name, terms.ID = fmt.Sprint("job/", i), fmt.Sprint("C", i)
		claims[i] = new(terms)
	}
	start := time.Now()
	_, errs := submit(driver, seam.Join, claims...)
	rt.OK(t, errors.Join(errs...))
	for _, c := range claims {
		queue, err := driver.Read(t.Context(), c.Name)
		rt.OK(t, err)
		if e := queue.Entries; len(e) != 1 || e[0].ID != c.ID || e[0].Owner != c.Owner || e[0].Mode != c.Mode || e[0].Tick != c.Tick ||
			e[0].Expires.Sub(start).Round(time.Minute) != c.TTL {
			t.Errorf("%+v is stored as %+v", c, e)
		}
	}
}

func TestHandOverCostsTheWaiterNoRequest(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	handOverUnasked(t, rt.Open(t, server.URL), rt.Open(t, server.URL), "job", server)
}

func TestLongestQueueRefusesTheNextAndHandsOverAtTheSameCost(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	driver := bare(t, server)
	cost := func(name string, waiters int) int {
		holder := claimOn(name, "HOLDER", time.Hour)
		submit(driver, seam.Join, holder)
		submit(driver, seam.Join, claimOn(name, "FIRST", time.Hour))
		// Those in between are written directly, which takes far less time.
		fill, expiry := []any{"zadd", queueKey(t, server, name)}, time.Now().Add(time.Hour).UnixMilli()
		for i := 2; i < waiters; i++ {
			fill = append(fill, 0, fmt.Sprintf("cW%d %015[1]d %015d - 0 1 x 1 0 0 ", i, expiry),
				0, fmt.Sprintf("w%015d W%[1]d", i), 0, fmt.Sprintf("e%015d W%d", expiry, i))
		}
		patient := server.Client.WithTimeout(time.Minute)
		rt.OK(t, patient.Do(t.Context(), fill...).Err())
		if last, errs := submit(driver, seam.Join, claimOn(name, "LAST", time.Hour)); last[0].State != seam.Waiting {
			t.Fatalf("waiter %d got %+v, %v", waiters, last[0], errs[0])
		}
		if waiters == maxWaiters {
			_, err := rt.Open(t, server.URL).Mutex(name).Acquire(t.Context())
			rt.Is(t, err, baton.ErrBusy, "the queue is full, with 50000 waiters")
		}
		before := rt.Calls(t, server, "zrangebylex")
		submit(driver, seam.Leave, holder)
		return rt.Calls(t, server, "zrangebylex") - before
	}
	if short, long := cost("short", 3), cost("long", maxWaiters); long != short || short == 0 {
		t.Fatalf("a hand-over reads %d members of a short queue, and %d of the longest", short, long)
	}
}

func TestKeysOfDeadClientsExpireByThemselves(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	driver := bare(t, server)
	reader, patient := claimOn("job", "READER", time.Second), claimOn("job", "PATIENT", time.Hour)
	reader.Shared = true
	submit(driver, seam.Join, reader, claimOn("job", "WRITER", time.Second), patient)
	submit(driver, seam.Leave, patient)
	rt.Clean(t, server)
}

func TestExpiredWaitersDoNotPileUp(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	driver := bare(t, server)
	patient := claimOn("job", "PATIENT", time.Hour)
	submit(driver, seam.Join, claimOn("job", "HOLDER", time.Hour))
	submit(driver, seam.Join, patient)
	key := queueKey(t, server, "job")
	size := server.Do("zcard", key)
	for i := range 100 {
		submit(driver, seam.Join, claimOn("job", fmt.Sprint("DEAD", i), 100*time.Millisecond))
	}
	await.True(t, "only the live waiter is stored", func() bool {
		submit(driver, seam.Poll, patient)
		return server.Do("zcard", key) == size
	})
}

func TestLockKeyLivesAsLongAsTheLastSharedHolder(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	p := rt.Open(t, server.URL)
	long, err := p.Shared("job", baton.WithTTL(time.Hour)).Acquire(t.Context())
	rt.OK(t, err)
	_, err = p.Shared("job").Acquire(t.Context())
	rt.OK(t, err)
	both := server.Client.PTTL(t.Context(), "baton:job").Val()
	rt.OK(t, long.Release(t.Context()))
	if one := server.Client.PTTL(t.Context(), "baton:job").Val(); both < 59*time.Minute || one > 61*time.Second || one <= 0 {
		t.Fatalf("the key's TTL was %v with both holders, and is %v with the brief one", both, one)
	}
}

func TestDeletingTheLockKeyEndsItsSharedHolders(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	driver := bare(t, server)
	old, fresh := claimOn("job", "OLD", time.Hour), claimOn("job", "FRESH", time.Hour)
	old.Shared, fresh.Shared = true, true
	submit(driver, seam.Join, old)
	server.Do("del", "baton:job")
	submit(driver, seam.Join, fresh)
	if results, _ := submit(driver, seam.Renew, old, fresh); results[0].State != seam.Gone || results[1].State != seam.Held {
		t.Fatalf("the renewals are %+v", results)
	}
}

func TestMalformedQueueFailsOnlyItsOwnStep(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	driver := bare(t, server)
	submit(driver, seam.Join, claimOn("bad", "A", time.Hour), claimOn("bad", "B", time.Hour))
	key := queueKey(t, server, "bad")
	for i, corrupt := range [][]any{
		{"set", key, "text"},
		{"zadd", key, 0, "w"},
		{"zadd", key, 0, "w000000000000001 NOBODY"},
		{"zadd", key, 0, "e0 X", 0, "cX 1 2 c 0 0 x 1 0 0 "},
		{"zadd", key, 0, "h0 X", 0, "cX nonsense"},
	} {
		server.Do("flushall")
		server.Do(corrupt...)
		server.Do("client", "pause", 20) // so that the steps after the first share a batch
		results, errs := submit(driver, seam.Join,
			claimOn("first", "F", time.Hour), claimOn("before", "G", time.Hour), claimOn("bad", "C", time.Hour), claimOn("after", "H", time.Hour))
		if !seam.IsPermanent(errs[2]) || results[1].State != seam.Held || results[3].State != seam.Held {
			t.Errorf("case %d: the results are %+v, and the errors %v", i, results, errs)
		}
	}
}

func TestLostReplyToAReleaseIsNoLoss(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	p := rt.Open(t, server.URL)
	rt.OK(t, p.Hold("job").Release(t.Context())) // so that the server has the script
	lease := p.Hold("job")
	dropped := p.Link.DropReply(1, p.Claims("job")[0].ID)
	rt.OK(t, lease.Release(t.Context()))
	rt.Await(t, "the reply is dropped", dropped)
	rt.Clean(t, server)
}

func TestSilentSubscriptionIsReplaced(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	a, b := rt.Open(t, server.URL), rt.Open(t, server.URL)
	handOverUnasked(t, a, b, "job", server)
	subscribed := rt.Calls(t, server, "subscribe")
	b.Link.Strand()
	await.True(t, "the client subscribes again", func() bool { return rt.Calls(t, server, "subscribe") > subscribed })
	handOverUnasked(t, a, b, "job", server)
}

func TestLostWakeUpIsMadeUpForByAPoll(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t, "user mute on >pw ~* resetchannels +@all")
	held := rt.Open(t, "redis://mute:pw@"+server.Addr+testserver.Unguarded).Hold("job")
	b := rt.Open(t, server.URL, baton.WithTTL(time.Hour))
	wins := b.Queue(b.Mutex("job"))
	await.True(t, "the waiter listens", func() bool { return rt.Channels(t, server) == 1 })
	rt.OK(t, held.Release(t.Context()))
	wins()
	rt.OK(t, b.Close())
	await.True(t, "the subscription ends", func() bool { return rt.Channels(t, server) == 0 })
}

func TestListReadsInPages(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	driver := bare(t, server)
	claims := make([]*seam.Claim, 10000)
	for i := range claims {
		claims[i] = claimOn(fmt.Sprint("n/", i), "C", time.Hour)
	}
	submit(driver, seam.Join, claims...)
	submit(driver, seam.Join, claimOn("n/0", "WAITER", time.Hour), claimOn("n/1", "WAITER", time.Hour))
	server.Do("del", "baton:n/0") // which leaves it with only a waiter

	seen := map[string]int{}
	for queue, err := range driver.List(t.Context(), "n/") {
		if rt.OK(t, err); len(seen) == 0 && rt.Calls(t, server, "getrange") > 1000 {
			t.Fatal("more than a page was read for the first name")
		}
		seen[queue.Name]++
	}
	if len(seen) != len(claims) || seen["n/0"] != 1 || seen["n/1"] != 1 {
		t.Fatalf("%d names were listed, n/0 %d times and n/1 %d times", len(seen), seen["n/0"], seen["n/1"])
	}
}

func TestClaimThatJoinsAgainThroughAnotherClientKeepsItsPlaceAndExpiry(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	first, second := bare(t, server), bare(t, server)
	token := expect(t, first, seam.Join, claimOn("job", "HOLDER", time.Hour), seam.Held).Token
	for _, op := range []seam.Op{seam.Renew, seam.Join} {
		again := expect(t, second, op, claimOn("job", "HOLDER", time.Second), seam.Held).Token
		if ttl := server.Client.PTTL(t.Context(), "baton:job").Val(); again != token || ttl < 50*time.Minute {
			t.Fatalf("after step %d, token %d is %d, and has %v left", op, token, again, ttl)
		}
	}
	var woken atomic.Int64
	third := driverOf(t, redisstore.New(server.Client, unguarded), func(_ string, token int64) { woken.Store(token) })
	expect(t, second, seam.Join, claimOn("job", "WAITER", time.Hour), seam.Waiting)
	expect(t, third, seam.Join, claimOn("job", "WAITER", time.Hour), seam.Waiting)
	await.True(t, "both clients listen", func() bool { return rt.Channels(t, server) == 2 })
	expect(t, first, seam.Leave, claimOn("job", "HOLDER", time.Hour), seam.Left)
	await.True(t, "the client that joined last is woken", func() bool { return woken.Load() > token })
}
