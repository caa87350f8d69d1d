package etcdstore

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/store/internal/batch"
)

const (
	// batchSize keeps a transaction within etcd's default limit of 128
	// operations, at two for each step. If moves take it past the limit, etcd
	// refuses it, and its steps are sent one by one.
	batchSize = 64

	// maxQueue is the most claims that one name takes.
	maxQueue = 10_000

	// callTimeout bounds a call that has no deadline from a step or a caller.
	callTimeout = 5 * time.Second
)

// driver implements [seam.Driver]. etcd cannot run the rule of who holds, so the
// client does: a claim is a key, and it holds if the keys created before it allow.
//
// All claims of one TTL share a [session], and its etcd lease. For each name
// the session has a [localQueue], with a [claimKey] for each of its own claims and
// a [mirror] of all the keys. A [watch] updates the mirror and so wakes waiters.
//
// A claim's key goes through these states:
//
//	From            Event                                 To
//	none            Join or Try                           reserved
//	reserved        the put is answered                   waiting or held
//	reserved        the put's answer is lost              reserved; the Join is repeated
//	reserved        a Try cannot hold, or a full queue    forgotten; a stored key is deleted
//	waiting         the mirror admits the claim           held
//	held            a Renew with Detach                   detached; see detach.go
//	any             Leave, or the key is found missing    forgotten
//	any             the session is over                   forgotten
//
// Each step is a [pendingStep]. send.go decides its next action and shares the
// actions of a batch among transactions; txn.go builds them and applies the
// answers. A request with no answer may still create a key that no claim wants.
// audit.go deletes such orphans, and notices keys that someone else has deleted.
// election.go moves a session's keys to a new lease when the leader changes, and
// waiting.go moves a key to the session of a longer TTL when its claim is granted.
type driver struct {
	client *clientv3.Client
	keys   layout
	env    seam.Env

	// Renewals and polls only read, except after an election. They have their own
	// batches, so that they do not wait for the disk writes of joins and leaves.
	writes, reads *batch.Queue

	ctx    context.Context // ends with Close
	cancel context.CancelFunc
	wg     sync.WaitGroup

	refusedWatches atomic.Int64
	versionChecked atomic.Bool
	loggedIn       atomic.Bool // some request has succeeded

	// mu guards the fields below, and every session, localQueue, claimKey and
	// claimState.
	mu       sync.Mutex
	current  map[int64]*session    // the session for new claims, by TTL in seconds
	sessions map[*session]struct{} // every session whose lease may still exist
	wakes    []wake                // to be delivered once mu is released
	term     uint64                // the highest Raft term that has been seen
}

// wake is a pending call of [seam.Env.Wake].
type wake struct {
	id    string
	token int64
}

func newDriver(client *clientv3.Client, keys layout, env seam.Env) *driver {
	d := &driver{
		client: client, keys: keys, env: env,
		current: map[int64]*session{}, sessions: map[*session]struct{}{},
	}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	// The client spreads its calls over the members, so a frozen member leaves some
	// calls hanging. The high limit on calls in flight lets the other steps go on.
	cfg := batch.Config{Send: d.send, Size: batchSize, MaxInFlight: 32, Stall: 50 * time.Millisecond, OverlapAt: 16}
	d.writes, d.reads = batch.New(cfg), batch.New(cfg)
	return d
}

func (d *driver) Traits() seam.Traits { return seam.Traits{Sessions: true} }

func (d *driver) Submit(step *seam.Step) {
	if step.Op == seam.Join || step.Op == seam.Try {
		d.writes.Add(step)
		return
	}
	d.mu.Lock()
	st := stateOf(step.Claim)
	if step.Op == seam.Leave {
		st.end(seam.Result{State: seam.Gone})
	}
	detached := step.Detach || step.Claim.Resumed || st.detached != nil
	d.mu.Unlock()
	switch {
	case detached:
		d.submitDetached(step)
	case step.Op == seam.Leave:
		d.writes.Add(step)
	default:
		d.reads.Add(step)
	}
}

// unlock releases mu, answers the finished steps, and then delivers the wake-ups
// that were collected while mu was held.
func (d *driver) unlock(finished ...*pendingStep) {
	wakes := d.wakes
	d.wakes = nil
	d.mu.Unlock()
	for _, p := range finished {
		p.step.Done(p.result, p.err)
	}
	for _, w := range wakes {
		d.env.Wake(w.id, w.token)
	}
}

// spawn runs f unless the driver is closed. The caller holds mu.
func (d *driver) spawn(f func()) {
	if d.ctx.Err() == nil {
		d.wg.Go(f)
	}
}

func (d *driver) Close(ctx context.Context) error {
	d.mu.Lock()
	d.cancel()
	var leases []clientv3.LeaseID
	for s := range d.sessions {
		leases = append(leases, s.leases()...)
	}
	d.sessions = nil
	d.mu.Unlock()
	d.writes.Close(ctx)
	d.reads.Close(ctx)

	// A lease that cannot be revoked expires, so a failure is no error.
	var revoking sync.WaitGroup
	for _, id := range leases {
		revoking.Go(func() { _ = d.revoke(ctx, id) })
	}
	revoking.Wait()
	seam.Wait(ctx, &d.wg)
	return nil
}

// Age makes the sessions of a TTL act as if their last keep-alives, and their last
// reads of whole queues, had happened that much earlier. Tests call it in place of waiting.
func (d *driver) Age(ttl, by time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for s := range d.sessions {
		if s.seconds != seconds(ttl) {
			continue
		}
		s.heartbeat.sent, s.confirmedAt = s.heartbeat.sent.Add(-by), s.confirmedAt.Add(-by)
		for _, q := range s.queues {
			q.mirror.headCheckedAt = q.mirror.headCheckedAt.Add(-by)
		}
	}
}
