package zkstore

import (
	"errors"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/baton/baton/internal/seam"
)

// prepare writes down a task's part of a transaction. The mutex is held.
func (s *session) prepare(t *task, a action) action {
	c := t.c
	switch a {
	case create:
		// Writing the parent returns its Stat, with the zxid of the create and
		// the length of the queue.
		data := record{Owner: c.Owner, Tick: c.Tick}.encode()
		t.ops = []any{
			&zk.CreateRequest{Path: c.prefix, Data: data, Acl: s.acls, Flags: zk.FlagEphemeralSequential},
			&zk.SetDataRequest{Path: c.dir, Version: -1},
		}
	case check:
		t.ops = []any{&zk.CheckVersionRequest{Path: c.path, Version: -1}}
	default:
		t.ops = []any{&zk.DeleteRequest{Path: c.path, Version: -1}}
		if c.first && c.rank > shortQueue {
			t.ops = append(t.ops, &zk.SetDataRequest{Path: c.dir, Data: []byte(headNote + c.node()), Version: -1})
		}
	}
	return a
}

// commit sends the tasks' operations as one transaction. Even one that only
// checks nodes goes through the leader and a quorum, which is what makes it a
// heartbeat: a follower that is cut off still answers reads.
func (s *session) commit(tasks []*task) error {
	// Deletes go first, so that a create counts only the nodes that stay.
	slices.SortStableFunc(tasks, func(a, b *task) int { return int(b.next) - int(a.next) })
	var ops []any
	for _, t := range tasks {
		ops = append(ops, t.ops...)
	}
	ttl := s.evidence.ttl()
	replies, err := s.conn.Multi(ops...)
	if err == nil && len(replies) != len(ops) {
		err = zk.ErrAPIError
	}
	if err != nil {
		return s.rejected(tasks, replies, err)
	}
	var unproven []*task
	for _, t := range tasks {
		if !s.applied(t, replies, ttl) {
			unproven = append(unproven, t)
		}
		replies = replies[len(t.ops):]
	}
	if len(unproven) > 0 {
		s.fail(unproven, s.describe(errUnproven))
	}
	return nil
}

// applied records the outcome of a task's operations, which lead the replies.
// It reports false if the task must promise a TTL and cannot.
func (s *session) applied(t *task, replies []zk.MultiResponse, ttl time.Duration) bool {
	c := t.c
	switch t.next {
	case remove:
		t.result.State = seam.Left
		s.gone(c)
		return true
	case create:
		parent := replies[1].Stat
		s.locked(func() { c.created(replies[0].String, parent.Mzxid, int(parent.NumChildren)) })
	}
	t.proven, t.result.TTL = true, ttl
	return ttl > 0
}

// rejected deals with a failed transaction. If the server names the operation
// at fault, nothing was applied and the other tasks go again.
func (s *session) rejected(tasks []*task, replies []zk.MultiResponse, err error) error {
	i := slices.IndexFunc(replies, func(r zk.MultiResponse) bool { return r.Error != nil })
	if i < 0 || interrupted(err) {
		for _, t := range tasks {
			s.locked(func() {
				t.c.creating = t.c.creating || t.next == create
				t.c.deleting = t.c.deleting || t.next == remove
			})
		}
		if errors.Is(err, zk.ErrSessionMoved) {
			s.transport.hangUp()
		}
		return err
	}
	var culprit *task
	for _, culprit = range tasks {
		if i -= len(culprit.ops); i < 0 {
			break
		}
	}
	if !errors.Is(err, zk.ErrNoNode) {
		s.fail([]*task{culprit}, s.describe(at(culprit.c.dir, err)))
		return nil
	}
	// Only the first missing node is named. Look for all, or a batch of new
	// names would take a transaction each.
	return each(tasks, func(_ int, t *task) error {
		s.fail([]*task{t}, s.describe(s.mend(t, t == culprit)))
		return nil
	})
}

// mend makes the parent that a create lacks, or notes that a node is gone.
func (s *session) mend(t *task, missing bool) error {
	c, needed := t.c, t.c.dir
	if t.next != create {
		needed = c.path
	}
	if !missing {
		if exists, _, err := s.conn.Exists(needed); err != nil || exists {
			return at(needed, err)
		}
	}
	if t.next != create {
		s.gone(c)
		return nil
	}
	s.locked(func() { c.madeDir = true })
	return s.makeDir(c.dir)
}
