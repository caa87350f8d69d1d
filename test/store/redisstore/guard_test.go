package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/storeurl"
	"github.com/baton/baton/store/redisstore"
	"github.com/baton/baton/test/kit/faultproxy"
	"github.com/baton/baton/test/kit/guardtest"
	rt "github.com/baton/baton/test/kit/redistest"
	"github.com/baton/baton/test/kit/testserver"
)

// The guards leave a busy machine the time to renew, and the suite the time for its steps.
const (
	suiteGuard = 5 * time.Second
	suiteQuery = "?restart_guard=5s"
	shortGuard = "?restart_guard=3s"
)

// withoutInfo is a user who may run neither INFO nor CONFIG.
const withoutInfo = "user app on >pw ~* &* +@all -@dangerous"

func asApp(url string) string { return strings.Replace(url, "://", "://app:pw@", 1) }

func storeAt(t *testing.T, url string, dial storeurl.Dialer) baton.Store {
	store, clients, err := storeurl.Store(url, dial)
	rt.OK(t, err)
	t.Cleanup(func() { _ = clients.Close() })
	return store
}

// movingAddress leads to whichever server it was last pointed at, as a proxy does.
type movingAddress struct {
	atomic.Pointer[testserver.Redis]
}

func (a *movingAddress) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, a.Load().Addr)
}

func TestGuardOutlastsEachLoss(t *testing.T) {
	t.Parallel()
	flush := func(s *testserver.Redis) (func(), func()) { return nil, func() { s.Do("flushall") } }
	restart := func(s *testserver.Redis) (func(), func()) { return nil, s.Restart }
	snapshot := func(s *testserver.Redis) (func(), func()) { return func() { s.Do("save") }, s.Restart }
	oneServer := func(url func(string) string, lose func(*testserver.Redis) (checkpoint, forget func()), settings ...string) func(*testing.T) {
		return func(t *testing.T) {
			server := testserver.StartRedis(t, append(settings, withoutInfo)...)
			checkpoint, forget := lose(server)
			guardtest.Run(t, guardtest.Site{
				Store: storeAt(t, url(server.GuardedURL+suiteQuery), nil), Guard: suiteGuard, Checkpoint: checkpoint, Forget: forget,
			})
		}
	}
	promotion := func(url func(string) string) func(*testing.T) {
		return func(t *testing.T) {
			primary, address := testserver.StartRedis(t, withoutInfo), &movingAddress{}
			replica := primary.StartReplica(withoutInfo)
			address.Store(primary)
			guardtest.Run(t, guardtest.Site{
				Store: storeAt(t, url(primary.GuardedURL+suiteQuery), address.dial), Guard: suiteGuard,
				Checkpoint: func() { replica.StopReplicating(primary) },
				Forget: func() {
					replica.Do("replicaof", "no", "one")
					address.Store(replica)
					primary.Kill()
				},
			})
		}
	}
	plain := func(url string) string { return url }
	redisson := func(url string) string { return url + "&layout=redisson" }
	rt.SideBySide(t, map[string]func(*testing.T){
		"Flush":                 oneServer(plain, flush),
		"Restart":               oneServer(plain, restart),
		"Snapshot":              oneServer(plain, snapshot),
		"SnapshotOfEvictingOne": oneServer(plain, snapshot, "maxmemory-policy allkeys-lru"),
		"SnapshotInRedissons":   oneServer(redisson, snapshot),
		"SnapshotWithoutINFO":   oneServer(asApp, snapshot),
		"Promotion":             promotion(plain),
		"PromotionWithoutINFO":  promotion(asApp),
		"Sentinel": func(t *testing.T) {
			group := testserver.StartRedisSentinel(t, 1)
			guardtest.Run(t, guardtest.Site{
				Store: storeAt(t, group.GuardedURL+suiteQuery, nil), Guard: suiteGuard,
				Checkpoint: func() { group.Servers[1].StopReplicating(group.Servers[0]) },
				Forget: func() {
					group.FailOver()
					group.AwaitSuccessor(group.Servers[0])
					group.Servers[0].Kill()
				},
			})
		},
		"Cluster": func(t *testing.T) {
			cluster := testserver.StartRedisCluster(t, 1)
			primary, replica := cluster.Pair("{one}")
			guardtest.Run(t, guardtest.Site{
				Store: storeAt(t, cluster.GuardedURL+suiteQuery+"&prefix={one}", nil), Guard: suiteGuard,
				Checkpoint: func() { replica.StopReplicating(primary) },
				Forget:     func() { cluster.TakeOver(replica, "{one}") },
			})
		},
	})
}

// awaitGuard returns a peer once the guard of a new server has passed.
func awaitGuard(t *testing.T, url string, opts ...baton.Option) *rt.Peer {
	t.Helper()
	p := rt.Open(t, url, opts...)
	rt.OK(t, p.Hold("first").Release(t.Context()))
	return p
}

// awaitUptime waits until a guard that counts from the servers' start has passed.
func awaitUptime(seconds int, servers ...*testserver.Redis) {
	for _, s := range servers {
		s.Await(func(ctx context.Context) error {
			var up int
			if _, _ = fmt.Sscan(s.Client.InfoMap(ctx, "server").Item("Server", "uptime_in_seconds"), &up); up <= seconds {
				return fmt.Errorf("%s has been up for %d s", s.Addr, up)
			}
			return nil
		})
	}
}

// answer returns the first answer to a try of a new claim, and removes the claim.
func answer(t *testing.T, driver seam.Driver, name string) seam.Result {
	t.Helper()
	claim := claimOn(name, "TRY", time.Minute)
	result := untilAnswered(t, driver, seam.Try, claim)
	untilAnswered(t, driver, seam.Leave, claim)
	return result
}

func wantGuard(t *testing.T, driver seam.Driver, name, cause string) {
	t.Helper()
	if got := answer(t, driver, name); got.State != seam.Guarded || !strings.Contains(got.Reason, cause) {
		t.Fatalf("a try for %s is answered %+v; want a guard, as Redis %s", name, got, cause)
	}
}

func wantGrant(t *testing.T, driver seam.Driver, name string) {
	t.Helper()
	if got := answer(t, driver, name); got.State != seam.Held {
		t.Fatalf("a try for %s is answered %+v", name, got)
	}
}

func TestWhatStartsAGuard(t *testing.T) {
	t.Parallel()
	rt.SideBySide(t, map[string]func(*testing.T){
		"NewServerByDefault": func(t *testing.T) {
			server := testserver.StartRedis(t)
			if got := answer(t, driverOf(t, redisstore.New(server.Client), nil), "job"); got.State != seam.Guarded || got.GuardLeft > seam.DefaultGuard {
				t.Fatalf("the answer is %+v", got)
			}
			rt.Is(t, rt.Open(t, server.GuardedURL).Try("job"), baton.ErrUnavailable, "Redis has just started", "restart_guard=0")
		},
		"NotTheFirstUseOfARunningServer": func(t *testing.T) {
			server := testserver.StartRedis(t)
			awaitUptime(3, server)
			wantGrant(t, rt.Open(t, server.GuardedURL+shortGuard).Driver, "job")
		},
		"FlushMetByANewClient": func(t *testing.T) {
			server := testserver.StartRedis(t)
			awaitGuard(t, server.GuardedURL+shortGuard)
			server.Do("flushdb")
			wantGuard(t, rt.Open(t, server.GuardedURL+shortGuard).Driver, "job", "has been flushed")
		},
		"DeletedKeysMetByAnOldClient": func(t *testing.T) {
			server := testserver.StartRedis(t)
			p := awaitGuard(t, server.GuardedURL+shortGuard)
			server.Do("del", "baton:\x1fepoch1")
			wantGuard(t, p.Driver, "job", "has lost its data")
		},
		"NotARestartThatLosesNothing": func(t *testing.T) {
			server := testserver.StartRedis(t, "appendonly yes", "appendfsync always")
			p := awaitGuard(t, server.GuardedURL+shortGuard)
			server.Restart()
			wantGrant(t, p.Driver, "job")
		},
		"RestartWithALogThatLags": func(t *testing.T) {
			server := testserver.StartRedis(t, logged...)
			p := awaitGuard(t, server.GuardedURL+shortGuard)
			server.Restart()
			wantGuard(t, p.Driver, "job", "has restarted")
		},
		"NotAReplicaThatComesAndGoes": func(t *testing.T) {
			server := testserver.StartRedis(t)
			p := awaitGuard(t, server.GuardedURL+shortGuard)
			replica := server.StartReplica()
			wantGrant(t, p.Driver, "job")
			replica.Kill()
			server.Do("script", "flush")
			wantGrant(t, p.Driver, "job")
		},
		"NotAPromotionOfAReplicaThatHadEveryWrite": func(t *testing.T) {
			primary := testserver.StartRedis(t)
			replica := primary.StartReplica()
			awaitUptime(3, replica)
			awaitGuard(t, primary.GuardedURL+shortGuard+"&replicas=1").Hold("held", baton.WithTTL(time.Hour))
			primary.Kill()
			replica.Do("replicaof", "no", "one")
			next := rt.Open(t, replica.GuardedURL+shortGuard)
			wantGrant(t, next.Driver, "job")
			rt.Is(t, next.Try("held"), baton.ErrBusy)
		},
		"PromotionAfterAClientThatWaitedForNoReplica": func(t *testing.T) {
			primary := testserver.StartRedis(t)
			replica := primary.StartReplica()
			awaitUptime(3, replica)
			awaitGuard(t, primary.GuardedURL+shortGuard+"&replicas=1")
			awaitGuard(t, primary.GuardedURL+shortGuard)
			replica.StopReplicating(primary)
			replica.Do("replicaof", "no", "one")
			wantGuard(t, rt.Open(t, replica.GuardedURL+shortGuard+"&replicas=1").Driver, "job", "has failed over")
		},
		"ChangeToAPolicyThatEvicts": func(t *testing.T) {
			server := testserver.StartRedis(t)
			held := awaitGuard(t, server.GuardedURL+shortGuard).Hold("job", baton.WithTTL(time.Hour))
			server.Do("config", "set", "maxmemory-policy", "volatile-lru")
			rt.Renews(t, held)
			rt.Renews(t, held)
			server.Do("del", "baton:job")
			next := awaitGuard(t, server.GuardedURL+shortGuard)
			rt.Is(t, next.Try("job"), baton.ErrBusy)
		},
		"TTLLengthensOnlyTheWait": func(t *testing.T) {
			driver := bare(t, testserver.StartRedis(t), redisstore.WithRestartGuard(redisstore.ClaimTTL))
			long, short := untilAnswered(t, driver, seam.Try, claimOn("job", "A", time.Hour)), untilAnswered(t, driver, seam.Try, claimOn("job", "B", time.Second))
			if long.GuardLeft < 59*time.Minute || short.GuardLeft < 2*time.Second || short.GuardLeft > seam.DefaultGuard {
				t.Fatalf("a TTL of an hour waits for %v, and one of a second for %v", long.GuardLeft, short.GuardLeft)
			}
		},
	})
}

func TestClusterPaysTheGuardOnceForEachNode(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartRedisCluster(t, 1)
	url := cluster.GuardedURL + shortGuard
	primary, replica := cluster.Pair("baton:job")
	var names []string // in as many slots of that primary
	for i := 0; len(names) < 6; i++ {
		if name := fmt.Sprint("n", i); cluster.Primary("baton:"+name) == primary {
			names = append(names, name)
		}
	}
	awaitUptime(3, cluster.Servers...)
	p := rt.Open(t, url)
	wantGrant(t, p.Driver, names[0])

	passGuard := func(cause string) {
		t.Helper()
		wantGuard(t, rt.Open(t, url).Driver, "job", cause)
		rt.OK(t, p.Hold("job").Release(t.Context()))
	}
	cluster.TakeOver(replica, "baton:job")
	passGuard("has failed over")
	wantGrant(t, rt.Open(t, url).Driver, names[0]) // whose record names the old primary
	wantGrant(t, rt.Open(t, url).Driver, names[1]) // which has none
	replica.Do("flushall")
	passGuard("has been flushed")
	wantGrant(t, rt.Open(t, url).Driver, names[0])
	wantGrant(t, p.Driver, names[2])

	held := p.Hold(names[3], baton.WithTTL(time.Hour))
	other := cluster.Servers[0]
	if other == primary {
		other = cluster.Servers[1]
	}
	cluster.Migrate("baton:"+names[3], other, nil)
	rt.Renews(t, held)
	rt.Is(t, rt.Open(t, url).Try(names[3]), baton.ErrBusy)
}

func TestHandleOutlastsTheGuardOnlyWhereItIsKept(t *testing.T) {
	t.Parallel()
	detach := func(t *testing.T, p *rt.Peer) (string, error) {
		return p.Hold("job", baton.WithTTL(72*time.Hour)).Detach(t.Context())
	}
	survives := func(t *testing.T, url, handle string) {
		next := awaitGuard(t, url+shortGuard)
		rt.Is(t, next.Try("job"), baton.ErrBusy)
		_, err := next.Resume(t.Context(), handle)
		rt.OK(t, err)
	}
	// While a sync is going on, Redis answers without having written its file.
	duringASync := func(url func(string) string) func(*testing.T) {
		return func(t *testing.T) {
			if runtime.GOOS != "linux" {
				t.Skip("only Linux can slow a server's disk")
			}
			server := testserver.StartRedis(t, append([]string{withoutInfo}, logged...)...)
			syncs := server.RestartOnSlowDisk(700 * time.Millisecond)
			p := awaitGuard(t, url(server.GuardedURL+shortGuard))
			server.Await(func(ctx context.Context) error {
				server.Do("incr", "writes")
				if server.Client.InfoMap(ctx, "persistence").Item("Persistence", "aof_pending_bio_fsync") != "1" {
					return errors.New("no sync is going on")
				}
				return nil
			})
			before := syncs()
			handle, err := detach(t, p)
			rt.OK(t, err)
			if syncs() == before {
				t.Error("the claim was detached before any sync had ended")
			}
			if p.Seen(baton.EventRenewFailed) > 0 {
				t.Error("the wait for the disk was reported as a failed renewal")
			}
			server.Restart()
			survives(t, server.GuardedURL, handle)
		}
	}
	rt.SideBySide(t, map[string]func(*testing.T){
		"OnASlowDisk":            duringASync(func(url string) string { return url }),
		"OnASlowDiskWithoutINFO": duringASync(asApp),
		"Nowhere": func(t *testing.T) {
			p := awaitGuard(t, testserver.StartRedis(t).GuardedURL+shortGuard)
			_, err := detach(t, p)
			rt.Is(t, err, baton.ErrInvalid, "appendonly yes", "replica", "restart_guard")
			_, err = p.Hold("brief", baton.WithTTL(2*time.Second)).Detach(t.Context())
			rt.OK(t, err)
		},
		"OnDisk": func(t *testing.T) {
			server := testserver.StartRedis(t, logged...)
			handle, err := detach(t, awaitGuard(t, server.GuardedURL+shortGuard))
			rt.OK(t, err)
			server.Restart()
			survives(t, server.GuardedURL, handle)
		},
		"NotInAFileThatIsNeverSynced": func(t *testing.T) {
			p := awaitGuard(t, testserver.StartRedis(t, "appendonly yes", "appendfsync no").GuardedURL+shortGuard)
			_, err := detach(t, p)
			rt.Is(t, err, baton.ErrUnavailable, "appendfsync everysec")
		},
		"OnAReplica": func(t *testing.T) {
			primary := testserver.StartRedis(t)
			replica, replication := rt.StartReplica(t, primary)
			p := awaitGuard(t, primary.GuardedURL+shortGuard)
			replication.Blackhole(faultproxy.Both)
			lease := p.Hold("job", baton.WithTTL(72*time.Hour))
			ctx, cancel := context.WithTimeout(t.Context(), 700*time.Millisecond)
			defer cancel()
			if _, err := lease.Detach(ctx); err == nil {
				t.Fatal("a claim that the replica lacks was detached")
			}
			replication.Heal()
			handle, err := lease.Detach(t.Context())
			rt.OK(t, err)
			primary.Kill()
			replica.Do("replicaof", "no", "one")
			survives(t, replica.GuardedURL, handle)
		},
	})
}
