package redlock

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/internal/redisnode"
	"github.com/baton/baton/internal/seam"
)

// flushWait is how long Close lets releases reach the slower nodes.
const flushWait = 200 * time.Millisecond

type node struct {
	*redisnode.Node
	label  string       // for messages
	sweeps atomic.Int32 // removals that wait to be repeated
}

type driver struct {
	config
	env    seam.Env
	nodes  []*node
	quorum int
	tokens proposer
	life   context.Context
	end    context.CancelFunc
	calls  sync.WaitGroup

	// mu guards the fields below and every claim. It is not held during a call
	// to a node or to the core.
	mu      sync.Mutex
	lines   map[string]*line
	vetting vetting
	leaves  int           // sent to nodes, and not yet answered
	flushed chan struct{} // set by Close, and closed when leaves is 0
}

func open(env seam.Env, clients []redis.UniversalClient, cfg config) (seam.Driver, error) {
	if cfg.err != nil {
		return nil, cfg.err
	}
	if len(clients) == 0 {
		return nil, seam.Invalidf("Redlock has no nodes; give it three or five")
	}
	d := &driver{config: cfg, env: env, quorum: len(clients)/2 + 1, lines: map[string]*line{}}
	for i, client := range clients {
		n, err := redisnode.New(redisnode.Config{
			Env:    seam.Env{Log: env.Log, WakeAll: d.freedAll},
			Client: client, Prefix: cfg.prefix, Guard: cfg.guard, Freed: d.freed,
		})
		if err != nil {
			return nil, err
		}
		d.nodes = append(d.nodes, &node{Node: n, label: fmt.Sprintf("node %d (%s)", i+1, redisnode.Address(client))})
	}
	if err := d.checkListedOnce(clients); err != nil {
		return nil, err
	}
	d.life, d.end = context.WithCancel(context.Background())
	return d, nil
}

// spare is how many nodes a majority can do without.
func (d *driver) spare() int { return len(d.nodes) - d.quorum }

func (d *driver) Traits() seam.Traits { return seam.Traits{Unordered: true, NoSemaphore: true} }

func (d *driver) Submit(step *seam.Step) {
	d.mu.Lock()
	next := d.plan(step)
	d.mu.Unlock()
	next()
}

func (d *driver) Close(ctx context.Context) error {
	flushed := make(chan struct{})
	d.mu.Lock()
	d.end()
	if d.leaves == 0 {
		close(flushed)
	} else {
		d.flushed = flushed
	}
	d.mu.Unlock()
	select {
	case <-flushed:
	case <-time.After(flushWait):
	case <-ctx.Done():
	}
	var wg sync.WaitGroup
	for _, n := range d.nodes {
		wg.Go(func() { _ = n.Close(ctx) }) // it has no errors
	}
	wg.Wait()
	seam.Wait(ctx, &d.calls)
	return nil
}

func (d *driver) countLeaves(delta int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.leaves += delta; d.leaves == 0 && d.flushed != nil {
		close(d.flushed)
		d.flushed = nil
	}
}
