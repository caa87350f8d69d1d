// Package redisnode keeps queues of claims on one Redis deployment: a server,
// a Sentinel group or a Cluster. The Redis store is one [Node], and Redlock
// votes among several.
package redisnode

import (
	"context"
	"crypto/rand"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/internal/seam"
	"github.com/baton/baton/store/internal/batch"
)

const (
	// DefaultPrefix starts every key and channel unless another is chosen.
	DefaultPrefix = "baton:"

	// ClaimTTL as a restart guard stands for the TTL of each claim.
	ClaimTTL time.Duration = -1

	// MaxWaiters is the longest queue of a name, as set in queue.lua.
	MaxWaiters = 50000
)

// Config describes a [Node].
type Config struct {
	seam.Env
	Client   redis.UniversalClient
	Prefix   string
	Replicas int           // how many must acknowledge a grant or a renewal
	Guard    time.Duration // the restart guard: 0 for none, or [ClaimTTL]

	// Freed makes this a Redlock node. It is called with a name that has been
	// released since a [Bid] for it failed.
	Freed func(name string)
}

// Node is a [seam.Driver] on one deployment.
type Node struct {
	cfg     Config
	layout  layout
	cluster cluster // nil unless the client is a Cluster's
	header  []any   // the arguments that every batch of steps starts with
	wake    *listener
	warn    sync.Once

	// entry takes the steps of a plain server. On Cluster it takes those whose
	// server is not known, and passes them on to the shards.
	entry  *batch.Queue
	mapped atomic.Bool // whether the Cluster client has a map of the slots

	mu     sync.Mutex
	shards map[*redis.Client]*batch.Queue // nil once closed
}

// New returns a node. It does no I/O.
func New(cfg Config) (*Node, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	n := &Node{cfg: cfg, layout: newLayout(cfg.Prefix), shards: map[*redis.Client]*batch.Queue{}}
	id := ""
	if cfg.Freed == nil {
		id = rand.Text()
	}
	guard := int64(-1)
	if cfg.Guard != ClaimTTL {
		guard = (cfg.Guard + time.Millisecond - 1).Milliseconds()
	}
	n.header = []any{n.layout.channelStem(), id, guard}
	n.wake = newListener(n, n.layout.channelStem()+id)
	if n.cluster, _ = cfg.Client.(cluster); n.cluster != nil {
		n.entry = n.newQueue(n.route)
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
	case cfg.Guard < 0 && cfg.Guard != ClaimTTL, cfg.Guard > 24*time.Hour:
		return seam.Invalidf("the restart guard is %v; it must be from 0 to 24h", cfg.Guard)
	}
	return seam.CheckText("prefix", cfg.Prefix, seam.MaxName)
}

func (n *Node) newQueue(send func(context.Context, []*seam.Step)) *batch.Queue {
	cfg := batch.Config{Send: send, Size: 256, MaxInFlight: 8, Stall: 100 * time.Millisecond}
	if n.cfg.Freed == nil { // Redlock's votes and releases work best in order
		cfg.SecondCallAt = 16
	}
	return batch.New(cfg)
}

// queueFor returns a new queue of steps for one server.
func (n *Node) queueFor(server redis.UniversalClient) *batch.Queue {
	var checked atomic.Bool
	return n.newQueue(func(ctx context.Context, steps []*seam.Step) {
		if n.send(ctx, server, steps) && !checked.Swap(true) {
			n.warnOfEviction(ctx, server)
		}
	})
}

// Traits implements [seam.Driver].
func (n *Node) Traits() seam.Traits { return seam.Traits{} }

// Submit implements [seam.Driver].
func (n *Node) Submit(step *seam.Step) {
	// With a map of the slots, finding the server takes no I/O.
	if n.mapped.Load() && n.toShard(context.Background(), step) == nil {
		return
	}
	n.entry.Add(step)
}

// Ping implements [seam.Driver].
func (n *Node) Ping(ctx context.Context) error {
	server, err := n.serverOf(ctx, n.layout.prefix+aux)
	if err != nil {
		return err
	}
	return n.fail(server, server.Ping(ctx).Err())
}

// Close implements [seam.Driver].
func (n *Node) Close(ctx context.Context) error {
	n.mu.Lock()
	shards := n.shards
	n.shards = nil
	n.mu.Unlock()
	var wg sync.WaitGroup
	for _, shard := range shards {
		wg.Go(func() { shard.Close(ctx) })
	}
	wg.Go(func() { n.entry.Close(ctx) })
	n.wake.close(ctx)
	wg.Wait()
	return nil
}
