package etcdstore

import (
	"errors"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/baton/baton/internal/seam"
)

// appendOps adds the move's part of a transaction. read holds the lines whose
// queue the transaction's checks read already.
func (m *move) appendOps(ops []clientv3.Op, read map[*line]bool) []clientv3.Op {
	t, l := m.ticket, m.ticket.line
	switch m.action {
	case remove, withdraw:
		return append(ops, m.deleteOp())
	case check:
		ops = append(ops, clientv3.OpGet(t.key))
		if m.reads = !t.held && !read[l] && (!l.mirror.long() || l.mirror.stalled()); m.reads {
			read[l] = true
			ops = append(ops, clientv3.OpGet(l.queue, clientv3.WithPrefix()))
		}
		return ops
	}
	return append(ops, m.putOp())
}

// putOp returns the operation that puts the move's key. Unless it finds the
// queue empty, it ends in two answers: the put or the key, and then the queue.
func (m *move) putOp() clientv3.Op {
	t, l := m.ticket, m.ticket.line
	view := clientv3.OpGet(l.queue, clientv3.WithPrefix())
	if m.reads = m.step.Op == seam.Try || l.feed == nil || !l.mirror.long(); !m.reads {
		view = clientv3.OpGet(l.queue, clientv3.WithPrefix(), clientv3.WithCountOnly())
	}
	create := clientv3.OpPut(t.key, t.value, clientv3.WithLease(l.session.id))
	empty := clientv3.Compare(clientv3.CreateRevision(l.queue), "=", 0).WithPrefix()
	if m.action == putIfEmpty {
		return onlyIf(empty, []clientv3.Op{create}, clientv3.OpGet(t.key), view)
	}
	absent := clientv3.Compare(clientv3.CreateRevision(t.key), "=", 0)
	enqueue := onlyIf(absent, []clientv3.Op{create, view}, clientv3.OpGet(t.key), view)
	if l.feed != nil { // it is seldom empty, and the test reads every key
		return enqueue
	}
	return onlyIf(empty, []clientv3.Op{create}, enqueue)
}

// deleteOp returns the operation that removes the move's key. The first, while
// the ticket still reserves the key, can do without a guard.
func (m *move) deleteOp() clientv3.Op {
	t, st := m.ticket, stateOf(m.ticket.claim)
	// A missing key had ended only if it was there once, and no earlier delete
	// can have taken it.
	m.result.State = seam.Left
	if t.revision != 0 && !st.left && !m.step.Again {
		m.result.State = seam.Gone
	}
	first := !st.left && !t.dropped
	if st.left = true; !first {
		return deleteIfValue(t.key, t.value)
	}
	t.deleting = true
	return clientv3.OpDelete(t.key)
}

// fail takes the error of the move's transaction.
func (d *driver) fail(m *move, err error) {
	t, s := m.ticket, m.ticket.line.session
	switch {
	case m.puts() && errors.Is(err, rpctypes.ErrLeaseNotFound):
		d.end(s) // the next pass finds another
	case m.action == withdraw:
		s.littered = true
		t.drop(false)
		m.finishEnded()
	case m.action == remove && (s.over() || seam.IsPermanent(err)):
		// The core may not ask again, so the key is left to upkeep.
		s.littered = true
		t.drop(false)
		if s.over() {
			m.finish(seam.Result{State: seam.Left}, nil)
		} else {
			m.finish(seam.Result{}, err)
		}
	default:
		s.littered = s.littered || m.puts() && !refused(err)
		m.finish(seam.Result{}, err)
	}
}

// settle takes the outcome of the move's transaction. It finishes the move, or
// leaves it for another pass.
func (d *driver) settle(m *move, reply *clientv3.TxnResponse) {
	s := m.ticket.line.session
	if reply.Header.Revision < m.floor {
		d.end(s) // the cluster was restored or rebuilt
	}
	s.revision = max(s.revision, reply.Header.Revision)
	own := reply.Responses[m.first:]
	switch m.action {
	case remove, withdraw:
		m.settleDelete(own[0])
	case check:
		d.settleCheck(m, own, reply.Header)
	default:
		d.settlePut(m, own[0].GetResponseTxn(), reply.Header)
	}
}

func (m *move) settleDelete(reply *pb.ResponseOp) {
	unguarded := reply.GetResponseDeleteRange()
	if unguarded != nil {
		m.ticket.deleting = false
	}
	m.ticket.drop(true)
	switch {
	case m.action == withdraw:
		m.finishEnded()
	case unguarded.GetDeleted() > 0 || reply.GetResponseTxn().GetSucceeded():
		m.finish(seam.Result{State: seam.Left}, nil)
	default:
		m.finish(m.result, nil)
	}
}

func (d *driver) settleCheck(m *move, replies []*pb.ResponseOp, header *pb.ResponseHeader) {
	t, l := m.ticket, m.ticket.line
	st := stateOf(t.claim)
	kvs := replies[0].GetResponseRange().GetKvs()
	there := len(kvs) == 1 && t.owns(kvs[0])
	if !st.ended() && (!there || l.session.over()) {
		if st.placed || !m.joins() { // otherwise the next pass joins afresh
			st.end(seam.Result{State: seam.Gone})
		}
		l.session.littered = l.session.littered || len(kvs) > 0
		t.drop(len(kvs) == 0)
	}
	if m.reads {
		l.mirror.load(l.queue, replies[1].GetResponseRange().GetKvs(), header.Revision)
	}
	fresh := there && t.revision == 0
	if fresh {
		t.revision = kvs[0].CreateRevision
	}
	if m.reads || fresh {
		d.promote(l)
	}
	if !st.ended() && !t.dropped {
		d.answer(m, header, l.mirror.ahead(t.key))
	}
}

func (d *driver) settlePut(m *move, reply *pb.TxnResponse, header *pb.ResponseHeader) {
	if inner := reply.Responses[0].GetResponseTxn(); inner != nil {
		reply = inner
	}
	t, l := m.ticket, m.ticket.line
	kvs := reply.Responses[0].GetResponseRange().GetKvs()
	switch {
	case stateOf(t.claim).ended() || t.dropped || l.session.over():
		// An overlapping step got here first. The next pass takes its answer.
		l.session.littered = l.session.littered || reply.Succeeded
		return
	case t.revision != 0:
		// Likewise; and if this put made the key again, the check finds that out.
		return
	case reply.Succeeded:
		t.revision = header.Revision
	case len(kvs) == 1 && t.owns(kvs[0]):
		t.revision = kvs[0].CreateRevision
	case len(kvs) == 1:
		// The delayed put of an earlier claim has taken the key.
		l.session.littered = true
		l.session.issue(l.queue, t.claim)
		t.drop(false)
		return
	}
	if len(reply.Responses) == 1 { // the queue was empty
		t.held = true
		d.answer(m, header, 0)
		return
	}
	d.place(m, reply.Responses[1].GetResponseRange(), header, reply.Succeeded)
}

// place finds where a joining claim stands in the queue that its put has read.
func (d *driver) place(m *move, view *pb.RangeResponse, header *pb.ResponseHeader, created bool) {
	t, l, st := m.ticket, m.ticket.line, stateOf(m.ticket.claim)
	if m.reads {
		l.mirror.load(l.queue, view.Kvs, header.Revision)
	}
	admission := d.promote(l)
	if t.revision == 0 { // a try has found the queue in use
		if m.action = put; !admission.Admit(t.claim.Mode) {
			st.end(seam.Result{State: seam.Busy})
			t.drop(true)
		}
		return
	}
	t.held = t.held || view.Count == 1
	switch {
	case view.Count > maxQueue && created:
		st.end(seam.Result{State: seam.Busy, Reason: fmt.Sprintf("the queue is full: etcd takes %d claims of one name", maxQueue)})
		m.action = withdraw
	case m.step.Op == seam.Try && !t.held:
		st.end(seam.Result{State: seam.Busy})
		m.action = withdraw
	default:
		d.answer(m, header, int(view.Count)-1)
	}
}

// answer finishes a move whose key is in the queue.
func (d *driver) answer(m *move, header *pb.ResponseHeader, ahead int) {
	t, s := m.ticket, m.ticket.line.session
	result := seam.Result{State: seam.Held, Token: t.revision}
	if !t.held {
		result = seam.Result{State: seam.Waiting, Poll: seam.PollAfter(ahead, 0)}
	}
	if !m.beat.sent.IsZero() {
		if !s.confirm(m.beat, header.RaftTerm) {
			m.finish(seam.Result{}, d.errorf("the leader changed during a keep-alive"))
			return
		}
		result.TTL = s.ttl - m.beat.age(m.start)
	}
	stateOf(t.claim).placed = true
	if t.setWaiting(!t.held); t.waiting {
		d.startWatch(t.line)
	}
	m.finish(result, nil)
}
