package etcdstore

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/baton/baton/internal/seam"
)

// errClaimGone is turned into the answer [seam.Gone].
var errClaimGone = errors.New("the claim is gone")

// detachedClaim is a claim whose key is on an etcd lease of its own, or is being
// moved to one, so that it can outlive its session.
//
// The move is a put of the same value with another lease. That keeps the key's
// create revision, and with it the claim's place and token. Sessions reuse their
// paths, so a claim is known by its create revision, its lease and its id.
//
// The driver's mutex guards the copy in [claimState]. A step works on its own copy.
type detachedClaim struct {
	path     string
	revision int64            // at which the key was created
	lease    clientv3.LeaseID // 0 until it is granted
	value    string           // of a resumed claim, empty until the key has been read
	moved    bool             // the key is known to have been put on the lease
	held     bool
}

// location returns the [seam.Result.Location] of the claim: the last part of its
// path, its lease and its create revision.
func (c detachedClaim) location() string {
	return fmt.Sprintf("%s.%x.%d", c.path[len(queueOf(c.path)):], int64(c.lease), c.revision)
}

var locationPattern = regexp.MustCompile(`^(([0-9a-f]{1,16})-[0-9]{1,19}-[0-9]{1,19})\.([1-9a-f][0-9a-f]{0,15})\.([1-9][0-9]{0,18})$`)

// parseLocation is the inverse of [detachedClaim.location].
func parseLocation(queue, location string) (*detachedClaim, error) {
	if parts := locationPattern.FindStringSubmatch(location); parts != nil {
		key, sessionLease, ownLease := parts[1], parts[2], parts[3]
		lease, leaseErr := strconv.ParseInt(ownLease, 16, 64)
		revision, revisionErr := strconv.ParseInt(parts[4], 10, 64)
		// No handle may name the session's lease: releasing the handle would revoke
		// that lease, with all of its claims.
		if leaseErr == nil && revisionErr == nil && ownLease != sessionLease {
			return &detachedClaim{path: queue + key, revision: revision, lease: clientv3.LeaseID(lease), moved: true}, nil
		}
	}
	return nil, seam.Invalidf("the handle is damaged, or was not made on an etcd store")
}

// submitDetached starts a step of a claim that is resumed, detached, or to be
// detached by this step. Such steps are rare, so they are not batched.
func (d *driver) submitDetached(step *seam.Step) {
	d.mu.Lock()
	err := d.initDetached(step.Claim)
	if err == nil {
		claim := *stateOf(step.Claim).detached
		d.spawn(func() {
			ctx, cancel := context.WithDeadline(d.ctx, step.Deadline)
			defer cancel()
			step.Done(answerGone(d.stepDetached(ctx, step, &claim)))
		})
	}
	d.mu.Unlock()
	if err != nil {
		step.Done(answerGone(seam.Result{}, err))
	}
}

// answerGone turns the errors that mean a missing claim into the answer [seam.Gone].
func answerGone(result seam.Result, err error) (seam.Result, error) {
	if errors.Is(err, errClaimGone) || errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return seam.Result{State: seam.Gone}, nil
	}
	return result, err
}

// initDetached gives the claim its [detachedClaim], unless it has one. The
// caller holds mu.
func (d *driver) initDetached(c *seam.Claim) (err error) {
	st := stateOf(c)
	switch k := st.key; {
	case d.ctx.Err() != nil:
		return seam.ErrDriverClosed
	case st.detached != nil:
	case c.Resumed:
		st.detached, err = parseLocation(d.keys.queue(c.Name), c.Location)
	case st.ended() || k == nil || k.revision == 0 || k.forgotten || k.queue.session.over():
		return errClaimGone
	default:
		st.detached = &detachedClaim{path: k.path, revision: k.revision, value: k.value, held: k.held}
		k.queue.session.keyGeneration++ // no later claim of the session may have this path
	}
	return err
}

// stepDetached carries out one step. The claim is the step's own copy.
func (d *driver) stepDetached(ctx context.Context, step *seam.Step, claim *detachedClaim) (seam.Result, error) {
	if claim.value == "" {
		// A handle comes from outside. Check it against the stored key before acting on it.
		if _, _, err := d.readDetached(ctx, step.Claim, claim); err != nil {
			return seam.Result{}, err
		}
	}
	if step.Op == seam.Leave {
		return d.leaveDetached(ctx, step.Claim, *claim)
	}
	// If the answer to a move was lost, the next step makes the move again.
	if !claim.moved {
		if err := d.moveToOwnLease(ctx, step.Claim, claim); err != nil {
			return seam.Result{}, err
		}
	}
	if step.Op == seam.Poll {
		result, _, err := d.readDetached(ctx, step.Claim, claim)
		return result, err
	}
	result, err := d.renewDetached(ctx, step.Claim, claim)
	if step.Detach {
		result.Location = claim.location()
	}
	return result, err
}

// moveToOwnLease takes the claim's key off its session's lease. The new lease has
// the same TTL and starts later, so it covers every renewal that was reported before.
func (d *driver) moveToOwnLease(ctx context.Context, c *seam.Claim, claim *detachedClaim) error {
	if claim.lease == 0 {
		lease, err := d.grantOwnLease(ctx, c)
		if err != nil {
			return err
		}
		claim.lease = lease
	}
	same := []clientv3.Cmp{
		clientv3.Compare(clientv3.CreateRevision(claim.path), "=", claim.revision),
		clientv3.Compare(clientv3.Value(claim.path), "=", claim.value),
	}
	move := []clientv3.Op{clientv3.OpPut(claim.path, claim.value, clientv3.WithLease(claim.lease))}
	reply, err := d.txn(ctx, clientv3.OpTxn(same, move, nil))
	if err != nil {
		return err
	}
	if !reply.Responses[0].GetResponseTxn().GetSucceeded() {
		return errClaimGone
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	st := stateOf(c)
	st.detached.moved = true
	st.key.forget()
	return nil
}

// grantOwnLease returns the lease of a claim that is being detached. Steps that
// overlap all get the lease that was granted first.
func (d *driver) grantOwnLease(ctx context.Context, c *seam.Claim) (clientv3.LeaseID, error) {
	granted, err := d.grantLease(ctx, c.TTL)
	if err != nil {
		return 0, err
	}
	d.mu.Lock()
	st := stateOf(c)
	if st.detached.lease == 0 && !st.ended() {
		st.detached.lease = granted.ID
	}
	lease := st.detached.lease
	d.mu.Unlock()
	if lease != granted.ID {
		_ = d.revoke(ctx, granted.ID)
	}
	if lease == 0 {
		return 0, errClaimGone
	}
	return lease, nil
}

// renewDetached sends a keep-alive, and then reads the key. As with a session's
// [heartbeat], the keep-alive counts only if the read finds the same Raft term.
func (d *driver) renewDetached(ctx context.Context, c *seam.Claim, claim *detachedClaim) (seam.Result, error) {
	alive, err := call(ctx, d, func(ctx context.Context) (*pb.LeaseKeepAliveResponse, error) {
		st := newStream(ctx)
		defer st.close()
		return st.exchange(ctx, d, claim.lease)
	})
	if err != nil {
		return seam.Result{}, err
	}
	if alive.TTL <= 0 {
		return seam.Result{}, errClaimGone
	}
	result, term, err := d.readDetached(ctx, c, claim)
	if err != nil {
		return seam.Result{}, err
	}
	if term != alive.GetHeader().GetRaftTerm() {
		return seam.Result{}, d.errorf("%w", errLeaderChanged)
	}
	result.TTL = time.Duration(alive.TTL) * time.Second
	return result, nil
}

// readDetached finds where the claim stands, and records its value and whether
// it holds. It also returns the Raft term of the read.
func (d *driver) readDetached(ctx context.Context, c *seam.Claim, claim *detachedClaim) (seam.Result, uint64, error) {
	queue := queueOf(claim.path)
	get := clientv3.OpGet(queue, clientv3.WithPrefix())
	if claim.held { // a claim that has held once holds for as long as its key is there
		get = clientv3.OpGet(claim.path)
	}
	reply, err := d.txn(ctx, get)
	if err != nil {
		return seam.Result{}, 0, err
	}
	kvs := ordered(queue, reply.Responses[0].GetResponseRange().GetKvs())
	entries := decodeQueue(kvs)
	i := slices.IndexFunc(kvs, func(kv *mvccpb.KeyValue) bool { return string(kv.Key) == claim.path })
	if i < 0 || entries[i].ID != c.ID || kvs[i].CreateRevision != claim.revision || kvs[i].Lease != int64(claim.lease) {
		return seam.Result{}, 0, errClaimGone
	}
	claim.value, claim.held = string(kvs[i].Value), entries[i].Held
	d.mu.Lock()
	shared := stateOf(c).detached
	shared.value, shared.held = claim.value, shared.held || claim.held
	d.mu.Unlock()
	if !claim.held {
		return seam.Result{State: seam.Waiting, Poll: seam.PollAfter(i, 0)}, reply.Header.RaftTerm, nil
	}
	return seam.Result{State: seam.Held, Token: claim.revision}, reply.Header.RaftTerm, nil
}

// leaveDetached deletes the claim's key, whichever lease it is on, and revokes
// the claim's own lease.
func (d *driver) leaveDetached(ctx context.Context, c *seam.Claim, claim detachedClaim) (seam.Result, error) {
	reply, err := d.txn(ctx, deleteIfValue(claim.path, claim.value))
	d.mu.Lock()
	if k := stateOf(c).key; k != nil && err != nil {
		k.abandon() // it may still be on the session's lease
	} else if k != nil {
		k.forget()
	}
	d.mu.Unlock()
	if err != nil {
		return seam.Result{}, err
	}
	if claim.lease != 0 {
		_ = d.revoke(ctx, claim.lease)
	}
	if !reply.Responses[0].GetResponseTxn().GetSucceeded() {
		return seam.Result{}, errClaimGone
	}
	return seam.Result{State: seam.Left}, nil
}
