package etcdstore

import (
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/baton/baton/internal/seam"
)

// state is a claim's [seam.Claim.Data].
type state struct {
	ticket *ticket     // the latest; nil until a join is first sent
	final  seam.Result // once set, the answer to every step but Leave
	placed bool        // the core has been told where the claim stands
	left   bool        // a delete has been sent
}

func stateOf(c *seam.Claim) *state {
	if c.Data == nil {
		c.Data = &state{}
	}
	return c.Data.(*state)
}

func (st *state) ended() bool { return st.final.State != 0 }

func (st *state) end(final seam.Result) {
	if !st.ended() {
		st.final = final
	}
}

// ticket is a claim's key on one session.
type ticket struct {
	claim      *seam.Claim
	line       *line
	slot       int
	key, value string
	issued     time.Time

	revision int64 // at which the key was created; 0 until that is known
	held     bool  // stays set: the claims ahead of a holder can only leave
	waiting  bool  // the core was told Waiting, and is owed a wake-up
	deleting bool  // an unguarded delete of the key may still be on its way
	dropped  bool
}

// owns reports whether kv is the key as this ticket put it. A key that was
// deleted and then put again by a delayed request is not.
func (t *ticket) owns(kv *mvccpb.KeyValue) bool {
	return kv.Lease == int64(t.line.session.id) && string(kv.Value) == t.value &&
		(t.revision == 0 || t.revision == kv.CreateRevision)
}

// line is a session's part in the queue of one name.
type line struct {
	session *session
	queue   string             // the prefix of its keys
	tickets map[string]*ticket // by key
	waiters int
	mirror  mirror

	// Keys are numbered, and the numbers used again. etcd keeps a deleted key in
	// its index until compaction, and every read of the queue steps over it.
	slots int
	free  []int

	feed   *feed     // nil unless the queue is watched
	waited time.Time // when the last waiter stopped waiting
}

// issue gives the claim a key in the queue.
func (s *session) issue(queue string, c *seam.Claim) *ticket {
	l := s.lines[queue]
	if l == nil {
		l = &line{session: s, queue: queue, tickets: map[string]*ticket{}}
		s.lines[queue] = l
	}
	t := &ticket{claim: c, line: l, slot: l.slots, issued: time.Now()}
	if last := len(l.free) - 1; last >= 0 {
		t.slot, l.free = l.free[last], l.free[:last]
	} else {
		l.slots++
	}
	t.key, t.value = fmt.Sprintf("%s%x-%d-%d", queue, int64(s.id), s.series, t.slot), encodeClaim(c, t.issued)
	l.tickets[t.key] = t
	s.tickets++
	stateOf(c).ticket = t
	return t
}

func (s *session) ticketAt(key string) *ticket {
	if l := s.lines[queueOf(key)]; l != nil {
		return l.tickets[key]
	}
	return nil
}

// drop forgets the ticket. If its key is known to be vacant, another claim
// may have it.
func (t *ticket) drop(vacant bool) {
	if t.dropped {
		return
	}
	t.dropped = true
	t.setWaiting(false)
	l := t.line
	delete(l.tickets, t.key)
	l.session.tickets--
	if t.deleting {
		l.session.series++
	}
	if vacant {
		l.free = append(l.free, t.slot)
	}
	l.dropIfUnused()
}

func (t *ticket) setWaiting(waiting bool) {
	switch {
	case waiting && !t.waiting:
		t.line.waiters++
	case !waiting && t.waiting:
		t.line.waiters--
		t.line.waited = time.Now()
	}
	t.waiting = waiting
}

func (l *line) dropIfUnused() {
	if len(l.tickets) == 0 && l.feed == nil {
		delete(l.session.lines, l.queue)
	}
}
