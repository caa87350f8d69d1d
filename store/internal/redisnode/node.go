// Package redisnode keeps queues of claims on one Redis deployment: a server,
// a Sentinel group or a Cluster. The Redis store is one [Node], and Redlock
// votes among several.
package redisnode

import (
	"cmp"
	"context"
	"crypto/rand"
	"net"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/store/internal/batch"
)

const (
	// DefaultPrefix starts every key and channel unless another is chosen.
	DefaultPrefix = "baton:"

	// MaxWaiters is the longest queue of a name.
	MaxWaiters = 50000
)

// Mode says what a [Node] is used for, which decides how it keeps a name.
type Mode uint8

const (
	// Plain keeps the holder in a string key, as clients that use SET NX do.
	Plain Mode = iota

	// Redisson keeps the holder in a hash, as Redisson's RLock does, and
	// exchanges notices of releases with Redisson's clients.
	Redisson

	// RedlockNode has the keys of Plain, but stores no waiters. It takes the
	// steps [Vote], [Bid] and [Adopt] in place of Join and Try.
	RedlockNode
)

// Config describes a [Node].
type Config struct {
	seam.Env
	Client   redis.UniversalClient
	Mode     Mode
	Prefix   string
	Replicas int           // how many must acknowledge a grant or a renewal
	Guard    time.Duration // the restart guard: 0 for none, or [seam.GuardTTL]

	// Freed is called by a [RedlockNode] with a name that has been released since
	// a [Bid] for it failed.
	Freed func(name string)
}

// Node is a [seam.Driver] on one deployment.
type Node struct {
	cfg     Config
	layout  *layout
	scripts scripts
	cluster cluster // nil unless the client is a Cluster's
	header  []any   // the arguments that every call of the main script starts with
	wake    *wakeListener
	guard   time.Duration // its length, or 0
	born    time.Time

	// dialPrimary connects to the server that the sentinels name; nil without Sentinel.
	dialPrimary func(ctx context.Context, network, addr string) (net.Conn, error)

	// These say when the small scripts are used; see lone.go.
	lonePause atomic.Int32 // how many more steps skip those for a free name
	busyPause atomic.Int32 // and how many skip the one for a busy name
	calmUntil atomic.Int64 // the node's age until which they may grant; 0 if they do not suit the server
	calmEpoch atomic.Int64 // the epoch that they then grant in

	loggedIn      atomic.Bool  // the server has accepted the credentials
	readOnly      atomic.Bool  // the user may not write
	doubtsPrimary atomic.Bool  // answers count only with a proof; see primary.go
	nextNotice    atomic.Int64 // the node's age at which a read next checks the epoch
	states        sync.Map     // the *serverState of each primary's client
	marks         seenMarks

	life  context.Context // ends on Close
	end   context.CancelFunc
	tasks sync.WaitGroup // the goroutines of [Node.background]

	// entry takes the steps of a plain server. On Cluster it takes those whose
	// server is not known, and passes them on to the shards.
	entry  *batch.Queue
	mapped atomic.Bool // whether the Cluster client has a map of the slots

	// mu guards the maps, which are nil once the node is closed.
	mu       sync.Mutex
	shards   map[*redis.Client]*batch.Queue
	releases map[redis.UniversalClient]*releaseListener
}

// New returns a node. It does no I/O.
func New(cfg Config) (*Node, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	n := &Node{
		cfg: cfg, layout: newLayout(cfg.Prefix, cfg.Mode),
		shards: map[*redis.Client]*batch.Queue{}, releases: map[redis.UniversalClient]*releaseListener{},
	}
	n.cluster, _ = cfg.Client.(cluster)

	id := rand.Text()
	channel := n.layout.channelStem() + id
	if cfg.Mode == RedlockNode { // whose clients all share one channel
		id, channel = "-", n.layout.channelStem()
	}
	n.guard, n.born, n.dialPrimary = seam.GuardLength(cfg.Guard), time.Now(), sentinelDialer(cfg.Client)
	n.life, n.end = context.WithCancel(context.Background())
	n.scripts = n.newScripts()
	n.header = []any{"", n.layout.channelStem(), id, cfg.Replicas}
	n.wake = newWakeListener(n, channel)
	if n.cluster != nil {
		n.entry = batch.New(n.batchConfig(n.route))
	} else {
		n.entry = n.queueFor(cfg.Client)
	}
	return n, nil
}

func (cfg Config) check() error {
	_, ring := cfg.Client.(*redis.Ring)
	_, pipeliner := cfg.Client.(*redis.AutoPipeliner)
	switch client := reflect.ValueOf(cfg.Client); {
	case !client.IsValid() || client.Kind() == reflect.Pointer && client.IsNil():
		return seam.Invalidf("the Redis client is nil")
	case ring:
		return seam.Invalidf("a redis.Ring moves a name to another server when one fails, which grants it twice; use a Client or a ClusterClient")
	case pipeliner:
		return seam.Invalidf("a redis.AutoPipeliner repeats commands and hides its servers; give the client under it, whose calls Baton combines itself")
	case cfg.Replicas < 0:
		return seam.Invalidf("the number of replicas is %d; it must be 0 or more", cfg.Replicas)
	}
	return cmp.Or(seam.CheckGuard(cfg.Guard), seam.CheckText("prefix", cfg.Prefix, seam.MaxName))
}

// age is the node's monotonic clock.
func (n *Node) age() time.Duration { return time.Since(n.born) }

// background runs f on a goroutine that Close cancels and waits for. Once the node
// is closed it runs nothing, and reports false.
func (n *Node) background(timeout time.Duration, f func(context.Context)) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.shards == nil {
		return false
	}
	n.tasks.Go(func() {
		ctx, cancel := context.WithTimeout(n.life, timeout)
		defer cancel()
		f(ctx)
	})
	return true
}

func (n *Node) batchConfig(send func(context.Context, []*seam.Step)) batch.Config {
	cfg := batch.Config{Send: send, Size: 256, MaxInFlight: 8, Stall: 100 * time.Millisecond, ShareContexts: true}
	if n.cfg.Mode != RedlockNode { // Redlock's votes and releases work best in order
		cfg.OverlapAt, cfg.LeavesFirst = 24, true
	}
	return cfg
}

// queueFor returns a new queue of steps for one server.
func (n *Node) queueFor(server redis.UniversalClient) *batch.Queue {
	cfg := n.batchConfig(func(ctx context.Context, steps []*seam.Step) { n.send(ctx, server, steps) })
	cfg.Direct = honoursDeadlines(server) && n.cfg.Replicas == 0 && n.dialPrimary == nil // WAIT can need more time than a caller lends
	return batch.New(cfg)
}

// honoursDeadlines reports whether a client's calls return by their context's
// deadline. By default go-redis applies only its own timeouts.
func honoursDeadlines(server redis.UniversalClient) bool {
	client, ok := server.(*redis.Client)
	return ok && client.Options().ContextTimeoutEnabled && client.Options().ReadTimeout >= 0 && client.Options().WriteTimeout >= 0
}

// Traits implements [seam.Driver].
func (n *Node) Traits() seam.Traits { return seam.Traits{Guard: n.guard, ListScans: true} }

// Submit implements [seam.Driver].
func (n *Node) Submit(step *seam.Step) {
	// With a map of the slots, finding the server takes no I/O.
	if n.mapped.Load() && n.toShard(context.Background(), step) == nil {
		return
	}
	n.entry.Add(step)
}

// Close implements [seam.Driver].
func (n *Node) Close(ctx context.Context) error {
	n.mu.Lock()
	shards, releases := n.shards, n.releases
	n.shards, n.releases = nil, nil
	n.mu.Unlock()
	var wg sync.WaitGroup
	for _, shard := range shards {
		wg.Go(func() { shard.Close(ctx) })
	}
	for _, listener := range releases {
		wg.Go(func() { listener.close(ctx) })
	}
	wg.Go(func() { n.entry.Close(ctx) })
	n.wake.close(ctx)
	wg.Wait()
	n.end()
	seam.Wait(ctx, &n.tasks)
	return nil
}
