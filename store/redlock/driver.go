package redlock

// How the driver works.
//
// The nodes store only holders. A waiter exists in this process alone
// (waiters.go), and each of its steps is a new attempt at a majority. A claim
// (claim.go) goes through these states:
//
//	state    event                                   next state
//	new      Join or Try                             voting; waiting if a local waiter is ahead
//	voting   a majority grants, with one token       won
//	voting   a majority grants, with several tokens  adopting
//	adopting a majority stores the highest token     won
//	voting,  no majority                             the attempt is undone; then waiting,
//	adopting                                         or the end for a Try
//	waiting  Poll, if no local waiter is ahead       voting
//	new      Renew of a claim from a handle          won (resume.go)
//	won      Renew                                   won, while a majority has the claim
//	any      Leave                                   left; the attempt is undone
//
// An attempt (attempt.go) sends each step to every node, and a round (round.go)
// counts the replies until they decide it. A nodeState records what one node may
// still hold, so that undo.go can remove the attempt from slow nodes too. Calls
// that are not steps, such as reads and marks, go through ask (ask.go). The nodes
// agree on a job's run log by ballots (runlog.go).
//
// A node that is under its guard abstains from votes, and lets holders take their
// claims back.

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/store/internal/redisnode"
)

// silentWait is how long Close waits for a node that has not been answering.
const silentWait = 200 * time.Millisecond

type node struct {
	*redisnode.Node
	index        int          // in the driver's nodes
	label        string       // for messages
	unidentified error        // why it takes no part in votes until identified is set
	identified   atomic.Bool  // it has been compared with the other nodes; see [independence]
	answering    atomic.Bool  // whether its latest call succeeded
	failing      atomic.Bool  // whether its latest call from ask failed
	changes      atomic.Int32 // votes, Leaves and writes of jobs that are under way
	leaveRetries atomic.Int32 // Leaves that wait to be repeated
}

// submitChange submits a step that can store or remove a claim, which Close then waits
// for. It passes done the node's index, so that one function can serve a whole round.
func (n *node) submitChange(step *seam.Step, done func(int, seam.Result, error)) {
	n.changes.Add(1)
	step.Done = func(result seam.Result, err error) {
		n.answering.Store(err == nil)
		done(n.index, result, err)
		n.changes.Add(-1)
	}
	if step.Op != seam.Leave && step.Op != seam.Renew && !n.identified.Load() {
		step.Done(seam.Result{}, n.unidentified)
		return
	}
	n.Submit(step)
}

type driver struct {
	config
	env    seam.Env
	nodes  []*node
	quorum int
	tokens proposer
	life   context.Context // ends on Close
	end    context.CancelFunc
	calls  sync.WaitGroup // the goroutines of ask

	// mu guards the fields below and every claim. It is not held during a call
	// to a node or to the engine.
	mu           sync.Mutex
	waiting      map[string]*localWaiters // by name
	independence independence
}

func open(env seam.Env, clients []redis.UniversalClient, cfg config) (seam.Driver, error) {
	if cfg.err != nil {
		return nil, cfg.err
	}
	if len(clients) == 0 {
		return nil, seam.Invalidf("Redlock has no nodes; give it three or five")
	}
	d := &driver{
		config: cfg, env: env, quorum: len(clients)/2 + 1,
		waiting: map[string]*localWaiters{},
	}
	for i, client := range clients {
		n, err := redisnode.New(redisnode.Config{
			Env:    seam.Env{Log: env.Log, WakeAll: d.freedAll},
			Client: client, Mode: redisnode.RedlockNode, Prefix: cfg.prefix, Guard: cfg.guard, Freed: d.freed,
		})
		if err != nil {
			return nil, err
		}
		label := fmt.Sprintf("node %d (%s)", i+1, redisnode.Address(client))
		d.nodes = append(d.nodes, &node{Node: n, index: i, label: label, unidentified: fmt.Errorf("%s has not answered yet", label)})
	}
	if err := d.checkListedOnce(clients); err != nil {
		return nil, err
	}
	d.life, d.end = context.WithCancel(context.Background())
	return d, nil
}

// spare is how many nodes a majority can do without.
func (d *driver) spare() int { return len(d.nodes) - d.quorum }

func (d *driver) Traits() seam.Traits {
	return seam.Traits{Unordered: true, NoSemaphore: true, ListScans: true, Guard: seam.GuardLength(d.guard)}
}

// guarded adds to a result what the engine needs to know of the guard. The nodes
// have epochs of their own, which an attempt keeps, so the store's never changes.
func (d *driver) guarded(result seam.Result) seam.Result {
	if d.guard != 0 {
		result.Epoch, result.Trust = 1, seam.GuardLength(d.guard)
	}
	return result
}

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
		// go-redis cannot cancel a read, so one from a silent node is left to end
		// with its timeout, or when its client is closed.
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
	worthWaitingFor := func(n *node) bool {
		return n.changes.Load()+n.leaveRetries.Load() > 0 && (n.answering.Load() || time.Since(start) < silentWait)
	}
	for slices.ContainsFunc(d.nodes, worthWaitingFor) {
		select {
		case <-time.After(time.Millisecond):
		case <-ctx.Done():
			return
		}
	}
}
