package etcdstore

import (
	"context"
	"maps"
	"path"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// upkeepPeriod bounds how long a holder goes without learning that its key was
	// deleted, and how long an orphaned key blocks its queue.
	upkeepPeriod = 400 * time.Millisecond

	// keysPerPeriod slows the upkeep of a large session: every so many keys
	// add one upkeepPeriod to the pause.
	keysPerPeriod = 5000

	// briefHold is the age below which a holder is left out of an audit, so that
	// short holds cost no extra request.
	briefHold = 100 * time.Millisecond
)

// upkeep is a session's goroutine. It serves the session for as long as it can
// be used, and then makes sure that no key outlives it.
func (d *driver) upkeep(s *session) {
	mayHaveOrphans := d.serve(s)
	s.cancel()
	d.mu.Lock()
	leases := s.leases()
	d.mu.Unlock()
	for mayHaveOrphans && len(leases) > 0 {
		if err := d.revoke(d.ctx, leases[0]); err == nil {
			leases = leases[1:]
		} else if err := sleep(d.ctx, upkeepPeriod); err != nil {
			return
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.sessions, s)
	maps.DeleteFunc(d.current, func(_ int64, current *session) bool { return current == s })
}

// serve does the session's regular chores: keep-alives, audits, and ending idle
// watches and old leases. It returns once no claim relies on the session or ever
// will, and reports whether its leases may still have keys.
func (d *driver) serve(s *session) (mayHaveOrphans bool) {
	timer := time.NewTimer(upkeepPeriod)
	defer timer.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return false // Close revokes
		case <-s.keepAliveDue:
			d.runChore(s, "keeping an etcd lease alive", d.keepAhead)
			continue
		case <-timer.C:
		}
		d.mu.Lock()
		mayHaveOrphans = s.mayHaveOrphans || s.keyCount > 0
		// Revoking the lease also makes the puts that are still on their way fail.
		retire := s.lapsed() || s.mayHaveOrphans && s.keyCount == 0
		s.ended = s.ended || retire
		for _, q := range s.queues {
			q.stopIdleWatch()
		}
		period := upkeepPeriod * time.Duration(1+s.keyCount/keysPerPeriod)
		d.mu.Unlock()
		if retire {
			return mayHaveOrphans
		}
		timer.Reset(period)
		d.runChore(s, "revoking a replaced etcd lease", d.revokeOldLeases)
		d.runChore(s, "listing the keys of an etcd lease", d.audit)
	}
}

// runChore runs a chore and waits for it. Chores are repeated anyway, so a failure
// is only logged.
func (d *driver) runChore(s *session, what string, chore func(context.Context, *session) error) {
	ctx, cancel := context.WithTimeout(s.ctx, callTimeout)
	defer cancel()
	if err := chore(ctx, s); err != nil && s.ctx.Err() == nil {
		d.env.Log.Debug(what+" failed", "error", err)
	}
}

// keepAhead sends the keep-alive that a join would soon have to wait for.
func (d *driver) keepAhead(ctx context.Context, s *session) error {
	d.mu.Lock()
	needless := s.over() || s.heartbeat.age(time.Now()) <= s.lease.ttl/keepAheadAge
	d.mu.Unlock()
	if needless {
		return nil
	}
	return d.keepAlive(ctx, s)
}

// audit compares the keys that etcd lists on the session's lease with those that
// the session has reserved. This one request replaces a watch on every held key.
// The list may be out of date, so it decides nothing: a holder that is missing
// from it is told to poll, and an unexpected key is read again.
func (d *driver) audit(ctx context.Context, s *session) error {
	d.mu.Lock()
	id, holders, mayHaveOrphans := s.lease.id, s.holdersBefore(time.Now().Add(-briefHold)), s.mayHaveOrphans
	d.mu.Unlock()
	if len(holders) == 0 && !mayHaveOrphans {
		return nil
	}
	lease, err := call(ctx, d, func(ctx context.Context) (*clientv3.LeaseTimeToLiveResponse, error) {
		return d.client.TimeToLive(ctx, id, clientv3.WithAttachedKeys())
	})
	if err != nil {
		return err
	}
	var suspects []string
	d.mu.Lock()
	for _, listed := range lease.Keys {
		// If the client's KV has a namespace and its Lease has none, the listed keys
		// start with that namespace. So build each path from its last two parts.
		folder, slot := path.Split(string(listed))
		key := string(d.keys) + path.Base(folder) + "/" + slot
		delete(holders, key)
		if k := s.keyAt(key); mayHaveOrphans && k == nil {
			suspects = append(suspects, key)
		}
	}
	for _, k := range holders {
		d.wakes = append(d.wakes, wake{id: k.claim.ID})
	}
	d.unlock()
	for keys := range slices.Chunk(suspects, batchSize) {
		if err := d.sweep(ctx, s, keys); err != nil {
			return err
		}
	}
	return nil
}

// holdersBefore returns, by path, the held keys that were reserved before then.
func (s *session) holdersBefore(then time.Time) map[string]*claimKey {
	holders := map[string]*claimKey{}
	for _, q := range s.queues {
		for key, k := range q.keys {
			if k.held && k.reservedAt.Before(then) {
				holders[key] = k
			}
		}
	}
	return holders
}

// sweep deletes those of the keys that are orphans. A key is reserved before its
// put is sent, and a reservation that has ended never returns. So a stored value
// that matches no reservation will never match one.
func (d *driver) sweep(ctx context.Context, s *session, keys []string) error {
	var gets, deletes []clientv3.Op
	for _, key := range keys {
		gets = append(gets, clientv3.OpGet(key))
	}
	reply, err := d.txn(ctx, gets...)
	if err != nil {
		return err
	}
	d.mu.Lock()
	for i, key := range keys {
		for _, kv := range reply.Responses[i].GetResponseRange().GetKvs() {
			if k := s.keyAt(key); kv.Lease == int64(s.lease.id) && (k == nil || k.value != string(kv.Value)) {
				// A key that has been written since may have been detached.
				deletes = append(deletes, onlyIf(unchanged(key, []*mvccpb.KeyValue{kv}), []clientv3.Op{clientv3.OpDelete(key)}))
			}
		}
	}
	d.mu.Unlock()
	if len(deletes) > 0 {
		_, err = d.txn(ctx, deletes...)
	}
	return err
}

// sleep waits for the duration, and fails if ctx ends first.
func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}
