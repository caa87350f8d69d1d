package etcdstore

import (
	"context"
	"errors"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/baton/baton/internal/seam"
)

// A step reports what is left of its session's TTL, and sends a keep-alive
// first if the last is older than a fraction of it. These are the divisors.
const (
	joinFresh  = 8
	joinAhead  = 16 // past this a join has the next sent in the background
	renewFresh = 50
)

// session is one etcd lease, which all claims of one TTL share. Only their
// joins and renewals keep it alive, so it expires once it has none.
type session struct {
	id  clientv3.LeaseID
	ttl time.Duration // as granted

	ctx    context.Context // of its watches and streams
	cancel context.CancelFunc
	due    chan struct{} // asks upkeep for a keep-alive

	beat     beat      // the latest keep-alive that was answered
	certain  time.Time // the lease lasts a TTL from then, at least
	stream   *stream   // for the next keep-alive; nil while in use
	revision int64     // the highest seen
	lines    map[string]*line
	tickets  int

	// series is part of every new key. It changes when a delete is left
	// unaccounted for, so that no later claim has the key that it aims at.
	series int

	narrow int   // feeds of one queue
	wide   *feed // of all other queues; nil if there are none

	// ended says that the session is never kept alive or joined again.
	ended bool

	// littered says that the lease may have keys, now or when a delayed put
	// arrives, that no ticket stands for.
	littered bool
}

// beat is a keep-alive that has been answered.
//
// The answer alone proves nothing: it needs no quorum, so it can come from a
// leader that has been replaced, whose successor counts down from its own
// election. A beat counts once a later transaction finds the term unchanged,
// since any successor then starts every TTL anew after it.
type beat struct {
	sent time.Time
	term uint64
}

// age returns how old the beat is at now. The monotonic clock stops while the
// machine sleeps, and the wall clock can be set back, so it takes the greater.
func (b beat) age(now time.Time) time.Duration {
	return max(now.Sub(b.sent), now.Round(0).Sub(b.sent), 0)
}

// confirm reports whether b counts, given the term of a transaction that was
// sent after b was answered.
func (s *session) confirm(b beat, term uint64) bool {
	switch {
	case !b.sent.After(s.certain):
		return true
	case b.term == term:
		s.certain = b.sent
		return true
	}
	s.beat = beat{sent: s.certain}
	s.stream.close() // it may lead to the old leader
	s.stream = nil
	return false
}

// over reports whether the session has ended. It ends by itself once no claim
// on it can still be valid.
func (s *session) over() bool {
	s.ended = s.ended || s.lapsed()
	return s.ended
}

// open reports whether the session takes new claims. One that is about to lapse
// does not, as it could do so between a claim's put and the answer.
func (s *session) open() bool {
	return s != nil && !s.over() && time.Since(s.certain) < s.ttl*3/4
}

func (s *session) lapsed() bool { return time.Since(s.certain) >= s.ttl }

// end gives up a session whose lease or history the cluster no longer has, and
// has each of its claims ask after itself.
func (d *driver) end(s *session) {
	if s.ended {
		return
	}
	s.ended, s.littered = true, true
	for _, l := range s.lines {
		for _, t := range l.tickets {
			d.wakes = append(d.wakes, wake{id: t.claim.ID})
		}
	}
}

// seconds rounds a TTL up to what etcd can grant.
func seconds(ttl time.Duration) int64 { return int64((ttl + time.Second - 1) / time.Second) }

// grant starts a session for new claims of the TTL.
func (d *driver) grant(ctx context.Context, ttl time.Duration) error {
	sent := time.Now()
	lease, err := call(ctx, d, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) {
		return d.client.Grant(ctx, seconds(ttl))
	})
	if err != nil {
		return err
	}
	s := &session{
		id: lease.ID, ttl: time.Duration(lease.TTL) * time.Second,
		beat: beat{sent: sent}, certain: sent, // a grant goes through a quorum
		due: make(chan struct{}, 1), lines: map[string]*line{},
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		return seam.ErrDriverClosed
	}
	s.ctx, s.cancel = context.WithCancel(clientv3.WithRequireLeader(d.ctx))
	d.sessions[s] = struct{}{}
	if !d.current[seconds(ttl)].open() {
		d.current[seconds(ttl)] = s
	}
	d.spawn(func() { d.upkeep(s) })
	return nil
}

// revoke ends the session's lease with all its keys, and reports success.
func (d *driver) revoke(ctx context.Context, s *session) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := call(ctx, d, func(ctx context.Context) (*clientv3.LeaseRevokeResponse, error) {
		return d.client.Revoke(ctx, s.id)
	})
	if err != nil && !errors.Is(err, rpctypes.ErrLeaseNotFound) {
		d.env.Log.Debug("revoking an etcd lease failed", "error", err)
		return false
	}
	return true
}

// keepAlive gives the session a new beat, or ends it if its lease is gone.
func (d *driver) keepAlive(ctx context.Context, s *session) error {
	d.mu.Lock()
	st := s.stream
	s.stream = nil
	d.mu.Unlock()

	sent := time.Now()
	reply, err := call(ctx, d, func(ctx context.Context) (*pb.LeaseKeepAliveResponse, error) {
		if st != nil { // it may have broken while idle
			if reply, err := st.exchange(ctx, d, s.id); err == nil {
				return reply, nil
			}
		}
		st = newStream(s.ctx)
		return st.exchange(ctx, d, s.id)
	})

	d.mu.Lock()
	defer d.unlock()
	if err == nil && s.stream == nil {
		s.stream = st
	} else {
		st.close()
	}
	switch {
	case err != nil:
		return err
	case reply.TTL <= 0:
		d.end(s)
	case sent.After(s.beat.sent):
		s.beat = beat{sent: sent, term: reply.GetHeader().GetRaftTerm()}
	}
	return nil
}

// stream carries keep-alives, one at a time. The library's KeepAliveOnce opens
// a stream for each, and with a password that costs the server a bcrypt hash
// and a write to its log every time.
type stream struct {
	ctx    context.Context
	cancel context.CancelFunc
	rpc    pb.Lease_LeaseKeepAliveClient // nil until first used
}

func newStream(ctx context.Context) *stream {
	ctx, cancel := context.WithCancel(ctx)
	return &stream{ctx: ctx, cancel: cancel}
}

func (st *stream) close() {
	if st != nil {
		st.cancel()
	}
}

// exchange sends a keep-alive and waits for its answer. An error closes the
// stream, so that a late answer is never taken for the next one.
func (st *stream) exchange(ctx context.Context, d *driver, id clientv3.LeaseID) (reply *pb.LeaseKeepAliveResponse, err error) {
	stop := context.AfterFunc(ctx, st.cancel)
	defer func() {
		if stop(); err != nil {
			st.close()
		}
	}()
	if st.rpc == nil {
		if st.rpc, err = pb.NewLeaseClient(d.client.ActiveConnection()).LeaseKeepAlive(st.ctx); err != nil {
			return nil, err
		}
	}
	_ = st.rpc.Send(&pb.LeaseKeepAliveRequest{ID: int64(id)}) // Recv tells why it failed
	return st.rpc.Recv()
}
