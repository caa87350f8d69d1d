package redlock_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/storeurl"
	"github.com/baton/baton/internal/testkit/await"
	"github.com/baton/baton/test/kit/guardtest"
	rt "github.com/baton/baton/test/kit/redistest"
	"github.com/baton/baton/test/kit/testserver"
)

// awaitEveryNode waits until the guard of each node has passed.
func awaitEveryNode(t *testing.T, p *rt.Peer, servers []*testserver.Redis) {
	for i := range servers {
		name := fmt.Sprint("first", i)
		free := block(name, servers[i])
		rt.OK(t, p.Hold(name).Release(t.Context()))
		free()
	}
}

func TestGuard(t *testing.T) {
	t.Parallel()
	allNodes := func(checkpoint, forget func(*testserver.Redis)) func(*testing.T) {
		return func(t *testing.T) {
			nodes := testserver.StartRedlock(t, 3)
			store, clients, err := storeurl.Store(nodes.GuardedURL+"?restart_guard=5s", nil)
			rt.OK(t, err)
			t.Cleanup(func() { _ = clients.Close() })
			awaitEveryNode(t, rt.Open(t, nodes.GuardedURL+"?restart_guard=5s"), nodes.Servers)
			each := func(do func(*testserver.Redis)) func() {
				return func() {
					for _, server := range nodes.Servers {
						do(server)
					}
				}
			}
			guardtest.Run(t, guardtest.Site{Store: store, Guard: 5 * time.Second, Checkpoint: each(checkpoint), Forget: each(forget)})
		}
	}
	const query = "?restart_guard=3s"
	rt.SideBySide(t, map[string]func(*testing.T){
		"OutlastsARestartOfEveryNode": allNodes(func(s *testserver.Redis) { s.Do("save") }, (*testserver.Redis).Restart),
		"OutlastsAFlushOfEveryNode":   allNodes(func(*testserver.Redis) {}, func(s *testserver.Redis) { s.Do("flushall") }),
		"MakesANodeAbstain": func(t *testing.T) {
			nodes := testserver.StartRedlock(t, 3)
			p := rt.Open(t, nodes.GuardedURL+query)
			awaitEveryNode(t, p, nodes.Servers)
			free := block("job", nodes.Servers[2])
			tick := time.Now()
			if ran, err := p.Once(t.Context(), "job", tick, nothing); !ran || err != nil {
				t.Fatalf("Once gives %v, %v", ran, err)
			}
			free()

			// The one node that remembers the tick fails, and the other is emptied.
			nodes.Servers[0].Do("flushall")
			rt.OK(t, p.Try("other"))
			nodes.Servers[1].Kill()
			next := rt.Open(t, nodes.GuardedURL+query)
			if ran, err := next.Once(t.Context(), "job", tick, nothing); ran || err == nil {
				t.Fatalf("Once for a tick that may have run gives %v, %v", ran, err)
			}
		},
		"WaitsForTheDisksOfAHandleWithoutINFO": func(t *testing.T) {
			nodes := testserver.StartRedlock(t, 3, "appendonly yes", "user app on >pw ~* &* +@all -@dangerous")
			p := rt.Open(t, strings.Replace(nodes.GuardedURL, "://", "://app:pw@", 1)+query)
			awaitEveryNode(t, p, nodes.Servers)
			handle, err := p.Hold("job", baton.WithTTL(time.Hour)).Detach(t.Context())
			rt.OK(t, err)
			_, err = p.Resume(t.Context(), handle)
			rt.OK(t, err)
		},
		"RefusesAHandleThatARestartWouldFree": func(t *testing.T) {
			nodes := testserver.StartRedlock(t, 3)
			p := rt.Open(t, nodes.GuardedURL+query)
			awaitEveryNode(t, p, nodes.Servers)
			_, err := p.Hold("job", baton.WithTTL(time.Hour)).Detach(t.Context())
			rt.Is(t, err, baton.ErrInvalid, "appendonly yes")
		},
	})
}

func TestNodeThatAnswersLateIsCheckedBeforeItVotes(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartRedlock(t, 3)
	late := nodes.Servers[2]
	late.Kill()
	// The last two nodes are databases of one server, under two spellings of its address.
	p := rt.Open(t, "redlock:"+nodes.Servers[0].URL+" "+nodes.Servers[1].URL+" "+testserver.StartRedis(t).URL+" "+
		late.GuardedURL+"/1 redis://[::ffff:127.0.0.1]"+late.Addr[len("127.0.0.1"):]+"/2")
	rt.OK(t, p.Try("job"))
	late.Restart()
	await.True(t, "the store is refused", func() bool { return errors.Is(p.Try("job"), baton.ErrInvalid) })
}
