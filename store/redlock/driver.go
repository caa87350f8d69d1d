package redlock

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/internal/seam"
	"github.com/baton/baton/store/internal/redisnode"
)

// silentWait is how long Close waits for a node that has not been answering.
const silentWait = 200 * time.Millisecond

type node struct {
	*redisnode.Node
	label     string       // for messages
	answering atomic.Bool  // whether its latest call succeeded
	changes   atomic.Int32 // votes and Leaves that are under way
	sweeps    atomic.Int32 // Leaves that wait to be repeated
}

// change submits a vote or a Leave, which Close then waits for.
func (n *node) change(op seam.Op, claim *seam.Claim, deadline time.Time, done func(seam.Result, error)) {
	n.changes.Add(1)
	n.Submit(&seam.Step{Op: op, Claim: claim, Deadline: deadline, Done: func(result seam.Result, err error) {
		n.answering.Store(err == nil)
		done(result, err)
		n.changes.Add(-1)
	}})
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
	d.flush(ctx)
	d.mu.Lock()
	d.end()
	d.mu.Unlock()
	if slices.ContainsFunc(d.nodes, func(n *node) bool { return !n.answering.Load() }) {
		// go-redis cannot cancel a read. It ends with its timeout, or its client.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, silentWait)
		defer cancel()
	}
	var wg sync.WaitGroup
	for _, n := range d.nodes {
		wg.Go(func() { _ = n.Close(ctx) }) // it has no errors
	}
	wg.Wait()
	seam.Wait(ctx, &d.calls)
	return nil
}

// flush lets releases reach the slower nodes. A release returns at a majority,
// and what a process leaves on the others blocks them for a TTL.
func (d *driver) flush(ctx context.Context) {
	start := time.Now()
	owed := func(n *node) bool {
		return n.changes.Load()+n.sweeps.Load() > 0 && (n.answering.Load() || time.Since(start) < silentWait)
	}
	for slices.ContainsFunc(d.nodes, owed) {
		select {
		case <-time.After(time.Millisecond):
		case <-ctx.Done():
			return
		}
	}
}
