package main

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"math"
	mathrand "math/rand/v2"
	"net"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"

	"github.com/baton/baton/internal/storeurl"
	"github.com/baton/baton/internal/workload"
)

func goRedis(s *scope, addr string, dial storeurl.Dialer) *redis.Client {
	client := redis.NewClient(&redis.Options{
		Addr: addr, Dialer: dial, PoolSize: poolSize, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled, EndpointType: maintnotifications.EndpointTypeNone},
	})
	s.Cleanup(func() { _ = client.Close() })
	return client
}

// redsyncPeer returns redsync on the servers, with that mean pause between tries.
// Under failFastName it returns once a majority has answered, as Baton does. Its
// calls to the other nodes may then overtake each other, which leaves stray keys
// and is not safe on a name with waiters.
func redsyncPeer(name string, pause time.Duration, addrs ...string) contender {
	failFast := name == failFastName
	options := []redsync.Option{
		redsync.WithExpiry(ttl), redsync.WithTries(math.MaxInt), redsync.WithFailFast(failFast),
		// Without jitter, waiters that have split the nodes would split them again.
		redsync.WithRetryDelayFunc(func(int) time.Duration { return pause/2 + mathrand.N(pause) }),
	}
	return contender{name, func(s *scope, dial storeurl.Dialer) workload.Client {
		var pools []redsyncredis.Pool
		for _, addr := range addrs {
			pools = append(pools, goredis.NewPool(goRedis(s, addr, dial)))
		}
		locks := redsync.New(pools...)
		return func(name string) (workload.Mutex, error) {
			return func(ctx context.Context) (workload.Lease, error) {
				mutex := locks.NewMutex(name, options...) // a new one each time, as late calls still read the last
				return release(func(ctx context.Context) error {
					_, err := mutex.UnlockContext(ctx)
					if _, broken := errors.AsType[*redsync.RedisError](err); failFast && !broken {
						return nil
					}
					return err
				}), mutex.LockContext(ctx)
			}, nil
		}
	}}
}

func redislockPeer(addr string) contender {
	options := &redislock.Options{RetryStrategy: redislock.LinearBackoff(retry)}
	return contender{redislockName, func(s *scope, dial storeurl.Dialer) workload.Client {
		locks := redislock.New(goRedis(s, addr, dial))
		return func(name string) (workload.Mutex, error) {
			return func(ctx context.Context) (workload.Lease, error) { return locks.Obtain(ctx, name, ttl, options) }, nil
		}
	}}
}

func rueidisPeer(addr string) contender {
	return contender{rueidisName, func(s *scope, dial storeurl.Dialer) workload.Client {
		locks, err := rueidislock.NewLocker(rueidislock.LockerOption{
			ClientOption: rueidis.ClientOption{
				InitAddress: []string{addr}, ForceSingleClient: true,
				DialCtxFn: func(ctx context.Context, addr string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
					return dial(ctx, "tcp", addr)
				},
			},
			KeyMajority: 1, NoLoopTracking: true, KeyValidity: ttl,
			TryNextAfter: ttl, // a call's timeout, after which a waiter may never be woken
		})
		s.check(err)
		s.Cleanup(locks.Close)
		users := map[string]int{}
		return func(name string) (workload.Mutex, error) {
			users[name]++
			return func(ctx context.Context) (workload.Lease, error) {
				if users[name] > 1 {
					return rueidisWait(ctx, locks, name)
				}
				_, unlock, err := locks.WithContext(ctx, name)
				return release(func(context.Context) error { unlock(); return nil }), err
			}, nil
		}
	}}
}

// rueidisWait asks anew every two seconds. rueidislock can miss a release, and
// the last waiters of a round have no later one to wake them.
func rueidisWait(ctx context.Context, locks rueidislock.Locker, name string) (workload.Lease, error) {
	for ctx.Err() == nil {
		attempt, cancel := context.WithCancel(ctx) // a deadline would bound the lease too
		timer := time.AfterFunc(2*time.Second, cancel)
		_, unlock, err := locks.WithContext(attempt, name)
		if timer.Stop() {
			return release(func(context.Context) error { unlock(); cancel(); return nil }), err
		}
		if err == nil {
			unlock()
		}
	}
	return nil, ctx.Err()
}

var deleteIfOwn = redis.NewScript(`return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0`)

func setNXPeer(addr string) contender {
	return contender{"bare SET NX", func(s *scope, dial storeurl.Dialer) workload.Client {
		client := goRedis(s, addr, dial)
		return func(name string) (workload.Mutex, error) {
			keys, owner := []string{name}, rand.Text()
			unlock := release(func(ctx context.Context) error { return deleteIfOwn.Run(ctx, client, keys, owner).Err() })
			return func(ctx context.Context) (workload.Lease, error) {
				return unlock, poll(ctx, func() (bool, error) { return client.SetNX(ctx, name, owner, ttl).Result() })
			}, nil
		}
	}}
}
