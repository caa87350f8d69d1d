package etcdstore

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/baton/baton/internal/seam"
	"github.com/baton/baton/store/internal/batch"
)

const (
	// batchSize keeps a transaction within etcd's default limit of 128
	// operations, at two for each step.
	batchSize = 64

	// maxQueue is the most claims that one name takes.
	maxQueue = 10_000

	// callTimeout bounds the calls that no step or caller waits for.
	callTimeout = 5 * time.Second
)

type driver struct {
	client *clientv3.Client
	keys   layout
	env    seam.Env

	// Renewals and polls only read, so they travel apart from the steps that
	// wait for the servers' disks.
	writes, reads *batch.Queue

	ctx    context.Context // ends with Close
	cancel context.CancelFunc
	wg     sync.WaitGroup

	refusals atomic.Int64 // of watches

	// mu guards the rest, and every session, line, ticket and Claim.Data.
	mu       sync.Mutex
	current  map[int64]*session    // where new claims go, by the seconds asked for
	sessions map[*session]struct{} // all whose lease may still exist
	wakes    []wake                // to be delivered once mu is released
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
	// Calls take turns among the members, so one that has frozen swallows a
	// share of them. The spare flights carry the rest.
	cfg := batch.Config{Send: d.send, Size: batchSize, MaxInFlight: 32, Stall: 50 * time.Millisecond, SecondCallAt: 16}
	d.writes, d.reads = batch.New(cfg), batch.New(cfg)
	return d
}

func (d *driver) Traits() seam.Traits { return seam.Traits{Sessions: true} }

func (d *driver) Submit(step *seam.Step) {
	switch step.Op {
	case seam.Renew, seam.Poll:
		d.reads.Add(step)
	case seam.Leave:
		d.mu.Lock()
		stateOf(step.Claim).end(seam.Result{State: seam.Gone})
		d.mu.Unlock()
		d.writes.Add(step)
	default:
		d.writes.Add(step)
	}
}

// unlock releases mu, answers the moves that are finished, and then delivers
// the wake-ups that arose under it.
func (d *driver) unlock(finished ...*move) {
	wakes := d.wakes
	d.wakes = nil
	d.mu.Unlock()
	for _, m := range finished {
		m.step.Done(m.result, m.err)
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
	sessions := d.sessions
	d.sessions = nil
	d.mu.Unlock()
	d.writes.Close(ctx)
	d.reads.Close(ctx)

	// A lease that cannot be revoked expires, so a failure is no error.
	var revoking sync.WaitGroup
	for s := range sessions {
		revoking.Go(func() { d.revoke(ctx, s) })
	}
	revoking.Wait()
	seam.Wait(ctx, &d.wg)
	return nil
}
