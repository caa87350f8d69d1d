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
		st := stateOf(t.claim)
		if m.action == remove {
			// An absent key had ended only if it was there once, and no earlier
			// delete can have taken it.
			m.result.State = seam.Left
			if t.revision != 0 && !st.left && !m.step.Again {
				m.result.State = seam.Gone
			}
		}
		st.left = true
		return append(ops, deleteIfValue(t.key, t.value))
	case check:
		ops = append(ops, clientv3.OpGet(t.key))
		if m.reads = !t.held && !read[l] && (!l.mirror.long() || l.mirror.stalled()); m.reads {
			read[l] = true
			ops = append(ops, clientv3.OpGet(l.queue, clientv3.WithPrefix()))
		}
		return ops
	}
	absent := clientv3.Compare(clientv3.CreateRevision(t.key), "=", 0)
	if m.action == putIfEmpty {
		absent = clientv3.Compare(clientv3.CreateRevision(l.queue), "=", 0).WithPrefix()
	}
	view := clientv3.OpGet(l.queue, clientv3.WithPrefix())
	if m.reads = m.step.Op == seam.Try || l.feed == nil || !l.mirror.long(); !m.reads {
		view = clientv3.OpGet(l.queue, clientv3.WithPrefix(), clientv3.WithCountOnly())
	}
	create := clientv3.OpPut(t.key, t.value, clientv3.WithLease(l.session.id))
	return append(ops, onlyIf(absent, []clientv3.Op{create, view}, clientv3.OpGet(t.key), view))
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
	t, s := m.ticket, m.ticket.line.session
	if reply.Header.Revision < m.floor {
		d.end(s) // the cluster was restored or rebuilt
	}
	s.revision = max(s.revision, reply.Header.Revision)
	own := reply.Responses[m.first:]
	switch m.action {
	case withdraw:
		t.drop(true)
		m.finishEnded()
	case remove:
		if t.drop(true); own[0].GetResponseTxn().GetSucceeded() {
			m.result.State = seam.Left
		}
		m.finish(m.result, nil)
	case check:
		d.settleCheck(m, own, reply.Header)
	default:
		d.settlePut(m, own[0].GetResponseTxn(), reply.Header)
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
	t, l := m.ticket, m.ticket.line
	st := stateOf(t.claim)
	kvs, view := reply.Responses[0].GetResponseRange().GetKvs(), reply.Responses[1].GetResponseRange()
	switch {
	case st.ended() || t.dropped || l.session.over():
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
	case view.Count > maxQueue && reply.Succeeded:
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
