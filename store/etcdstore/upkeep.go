package etcdstore

import (
	"context"
	"maps"
	"path"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// upkeepPeriod bounds how long a holder goes without learning that its key
	// was deleted, and how long a stray key blocks its queue.
	upkeepPeriod = 400 * time.Millisecond

	// keysPerPeriod stretches the period of a session with very many claims.
	keysPerPeriod = 5000

	// briefHold is the age below which a holder is not worth an audit.
	briefHold = 100 * time.Millisecond
)

// upkeep is a session's goroutine. It serves the session for as long as it can
// be used, and then makes sure that no key outlives it.
func (d *driver) upkeep(s *session) {
	littered := d.serve(s)
	s.cancel()
	for littered && !d.revoke(d.ctx, s) {
		if !sleep(d.ctx, upkeepPeriod) {
			return
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.sessions, s)
	maps.DeleteFunc(d.current, func(_ int64, current *session) bool { return current == s })
}

// serve returns once no claim relies on the session or ever will, and reports
// whether its lease may still have keys.
func (d *driver) serve(s *session) (littered bool) {
	timer := time.NewTimer(upkeepPeriod)
	defer timer.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return false // Close revokes
		case <-s.due:
			d.inBackground(s, "keeping an etcd lease alive", d.keepAhead)
			continue
		case <-timer.C:
		}
		d.mu.Lock()
		littered = s.littered || s.tickets > 0
		// Revoking a littered lease also stops the puts still on their way.
		retire := s.lapsed() || s.littered && s.tickets == 0
		s.ended = s.ended || retire
		for _, l := range s.lines {
			l.stopIdleWatch()
		}
		period := upkeepPeriod * time.Duration(1+s.tickets/keysPerPeriod)
		d.mu.Unlock()
		if retire {
			return littered
		}
		timer.Reset(period)
		d.inBackground(s, "listing the keys of an etcd lease", d.audit)
	}
}

// inBackground runs a chore that is repeated anyway, so a failure is only logged.
func (d *driver) inBackground(s *session, what string, chore func(context.Context, *session) error) {
	ctx, cancel := context.WithTimeout(s.ctx, callTimeout)
	defer cancel()
	if err := chore(ctx, s); err != nil && s.ctx.Err() == nil {
		d.env.Log.Debug(what+" failed", "error", err)
	}
}

// keepAhead sends the keep-alive that a join would soon have to wait for.
func (d *driver) keepAhead(ctx context.Context, s *session) error {
	d.mu.Lock()
	needless := s.over() || s.beat.age(time.Now()) <= s.ttl/joinAhead
	d.mu.Unlock()
	if needless {
		return nil
	}
	return d.keepAlive(ctx, s)
}

// audit compares the keys on the session's lease with its tickets. One request
// thus stands in for a watch on every held key. The list is only a hint: a
// holder that is missing from it polls, and a key too many is read again.
func (d *driver) audit(ctx context.Context, s *session) error {
	d.mu.Lock()
	holders, littered := s.holdersSince(time.Now().Add(-briefHold)), s.littered
	d.mu.Unlock()
	if len(holders) == 0 && !littered {
		return nil
	}
	lease, err := call(ctx, d, func(ctx context.Context) (*clientv3.LeaseTimeToLiveResponse, error) {
		return d.client.TimeToLive(ctx, s.id, clientv3.WithAttachedKeys())
	})
	if err != nil {
		return err
	}
	var suspects []string
	d.mu.Lock()
	for _, listed := range lease.Keys {
		// Where only the client's KV has a namespace, these keys start with it.
		folder, slot := path.Split(string(listed))
		key := string(d.keys) + path.Base(folder) + "/" + slot
		delete(holders, key)
		if t := s.ticketAt(key); littered && t == nil {
			suspects = append(suspects, key)
		}
	}
	for _, t := range holders {
		d.wakes = append(d.wakes, wake{id: t.claim.ID})
	}
	d.unlock()
	for keys := range slices.Chunk(suspects, batchSize) {
		if err := d.sweep(ctx, s, keys); err != nil {
			return err
		}
	}
	return nil
}

// holdersSince returns by key the held tickets that were issued before then.
func (s *session) holdersSince(then time.Time) map[string]*ticket {
	holders := map[string]*ticket{}
	for _, l := range s.lines {
		for key, t := range l.tickets {
			if t.held && t.issued.Before(then) {
				holders[key] = t
			}
		}
	}
	return holders
}

// sweep deletes those of the keys that no ticket stands for. A ticket exists
// before its put is sent and never returns once dropped, so the verdict on a
// value that has been read is final.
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
			if t := s.ticketAt(key); kv.Lease == int64(s.id) && (t == nil || t.value != string(kv.Value)) {
				deletes = append(deletes, deleteIfValue(key, string(kv.Value)))
			}
		}
	}
	d.mu.Unlock()
	if len(deletes) > 0 {
		_, err = d.txn(ctx, deletes...)
	}
	return err
}

// sleep waits, and reports false if ctx ends first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
