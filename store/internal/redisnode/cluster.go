package redisnode

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/internal/seam"
	"github.com/baton/baton/store/internal/batch"
)

// cluster is what is used of a [redis.ClusterClient]. Calls go to the client of
// each primary, since a WAIT must share the connection of its write.
//
// Every call names a key that never exists. Cluster therefore refuses it while
// the slot migrates, and no script sees half of a name's keys.
type cluster interface {
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	ForEachMaster(ctx context.Context, fn func(context.Context, *redis.Client) error) error
	ReloadState(ctx context.Context)
}

// redirectPause lets the map of the slots be reloaded, or a migration go on.
const redirectPause = 25 * time.Millisecond

var errMoving = errors.New("the name's Cluster slot is being moved")

func (n *Node) serverOf(ctx context.Context, key string) (redis.UniversalClient, error) {
	if n.cluster == nil {
		return n.cfg.Client, nil
	}
	return n.primaryOf(ctx, key)
}

func (n *Node) primaryOf(ctx context.Context, key string) (*redis.Client, error) {
	primary, err := n.cluster.MasterForKey(ctx, key)
	if err != nil {
		return nil, n.fail(n.cfg.Client, err)
	}
	n.mapped.Store(true)
	return primary, nil
}

// servers returns every primary.
func (n *Node) servers(ctx context.Context) ([]redis.UniversalClient, error) {
	if n.cluster == nil {
		return []redis.UniversalClient{n.cfg.Client}, nil
	}
	var mu sync.Mutex
	var servers []redis.UniversalClient
	err := n.cluster.ForEachMaster(ctx, func(_ context.Context, primary *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		servers = append(servers, primary)
		return nil
	})
	return servers, n.fail(n.cfg.Client, err)
}

// toShard queues a step for the primary of its slot, unless it returns an error.
func (n *Node) toShard(ctx context.Context, step *seam.Step) error {
	primary, err := n.primaryOf(ctx, n.layout.prefix+step.Claim.Name)
	if err != nil {
		return err
	}
	n.mu.Lock()
	shard := n.shards[primary]
	if shard == nil && n.shards != nil {
		shard = n.queueFor(primary)
		n.shards[primary] = shard
	}
	n.mu.Unlock()
	if shard == nil {
		return seam.ErrDriverClosed
	}
	shard.Add(step)
	return nil
}

// route passes on the first steps of a client, and those that were redirected.
func (n *Node) route(ctx context.Context, steps []*seam.Step) {
	again := n.mapped.Load()
	if again {
		sleep(ctx, redirectPause)
	}
	for i, step := range steps {
		if again && time.Until(step.Deadline) < redirectPause {
			step.Done(seam.Result{}, n.fail(n.cfg.Client, errMoving))
		} else if err := n.toShard(ctx, step); err != nil {
			if !n.mapped.Load() {
				batch.Fail(steps[i:], err)
				return
			}
			step.Done(seam.Result{}, err)
		}
	}
}

// moved takes note of a failed call, and reports whether to route it again.
// Any failure can be that of a primary which has been replaced.
func (n *Node) moved(ctx context.Context, err error) bool {
	if n.cluster == nil || err == nil {
		return false
	}
	if ctx.Err() != context.Canceled {
		n.cluster.ReloadState(ctx)
	}
	return redirected(err)
}

// run makes calls outside any batch, each on its own server.
func (n *Node) run(ctx context.Context, replicate bool, calls ...*call) error {
	for {
		byServer := map[redis.UniversalClient][]*call{}
		for _, c := range calls {
			server, err := n.serverOf(ctx, c.key)
			if err != nil {
				return err
			}
			byServer[server] = append(byServer[server], c)
		}
		calls = nil
		for server, group := range byServer {
			n.exec(ctx, server, group, replicate)
			for _, c := range group {
				if n.moved(ctx, c.Err()) {
					c.Cmd = redis.NewCmd(ctx, slices.Clone(c.Args())...)
					calls = append(calls, c)
				} else if err := errors.Join(c.Err(), c.unreplicated); err != nil {
					return n.fail(server, err)
				}
			}
		}
		if len(calls) == 0 {
			return nil
		}
		if !sleep(ctx, redirectPause) {
			return n.fail(n.cfg.Client, errMoving)
		}
	}
}

// bySlot splits items into groups that one call can carry.
func bySlot[T any](n *Node, items []T, name func(T) string) [][]T {
	if n.cluster == nil || len(items) == 1 {
		return [][]T{items}
	}
	var groups [][]T
	index := map[uint16]int{}
	for _, item := range items {
		slot := slotOf(n.layout.prefix + name(item))
		i, ok := index[slot]
		if !ok {
			i, index[slot] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}

// sharedKey returns the key of a kind that a name shares with the others of its
// slot, or without Cluster with all others.
func (n *Node) sharedKey(kind, name string) string {
	if n.cluster == nil {
		return n.layout.prefix + aux + kind
	}
	return n.layout.key(slotOf(n.layout.prefix+name), kind, "")
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
