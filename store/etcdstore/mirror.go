package etcdstore

import (
	"container/list"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/baton/baton/internal/seam"
)

// shortQueue is the length up to which a step reads the whole queue rather
// than trust the watch.
const shortQueue = 8

// mirror is a copy of one queue as it stood at some revision. However old it
// is, a claim that holds in it was granted.
type mirror struct {
	revision int64
	loaded   int64                    // the revision of the last whole read
	order    list.List                // of *place
	places   map[string]*list.Element // by key
	joined   int                      // places ever made
	blocked  bool                     // some claim waits
	moved    time.Time                // when it was last read, or its first claim left
}

// place is one claim in a mirror.
type place struct {
	kv     *mvccpb.KeyValue
	mode   seam.Mode
	number int
}

// load replaces the copy with the keys under queue, unless it is newer.
func (m *mirror) load(queue string, kvs []*mvccpb.KeyValue, revision int64) {
	m.moved = time.Now()
	if revision < m.revision {
		return
	}
	m.revision, m.loaded, m.places = revision, revision, make(map[string]*list.Element, len(kvs))
	m.order.Init()
	for _, kv := range ordered(queue, kvs) {
		m.put(kv)
	}
}

func (m *mirror) put(kv *mvccpb.KeyValue) {
	entry, _ := decodeClaim(kv)
	if e := m.places[string(kv.Key)]; e != nil {
		if p := e.Value.(*place); p.kv.CreateRevision == kv.CreateRevision {
			p.kv, p.mode = kv, entry.Mode
			return
		}
		m.remove(string(kv.Key)) // the key is in use again, and the watch missed its delete
	}
	m.joined++
	m.places[string(kv.Key)] = m.order.PushBack(&place{kv: kv, mode: entry.Mode, number: m.joined})
}

func (m *mirror) remove(key string) {
	e := m.places[key]
	if e == nil {
		return
	}
	if e == m.order.Front() {
		m.moved = time.Now()
	}
	m.order.Remove(e)
	delete(m.places, key)
}

// admit calls holds with each claim that holds. It stops at the first waiter,
// so a hand-over costs the same in a queue of any length. It returns the state
// of the rule where it stopped.
func (m *mirror) admit(holds func(*mvccpb.KeyValue)) seam.Admission {
	var admission seam.Admission
	m.blocked = false
	for e := m.order.Front(); e != nil && !m.blocked; e = e.Next() {
		p := e.Value.(*place)
		if m.blocked = !admission.Admit(p.mode); !m.blocked {
			holds(p.kv)
		}
	}
	return admission
}

// ahead returns at most how many claims stand before the key.
func (m *mirror) ahead(key string) int {
	e := m.places[key]
	if e == nil {
		return m.order.Len()
	}
	return min(e.Value.(*place).number-m.order.Front().Value.(*place).number, m.order.Len()-1)
}

// long reports whether reading the queue costs more than it is likely to tell.
func (m *mirror) long() bool { return m.blocked && m.order.Len() > shortQueue }

// stalled reports whether the head has stood still for so long that the watch
// may have missed its leaving. The longer the queue, the dearer it is to look.
func (m *mirror) stalled() bool {
	const perPeriod = 500
	return time.Since(m.moved) > seam.FallbackPoll/2*time.Duration(1+m.order.Len()/perPeriod)
}

// promote marks the line's tickets that hold in its mirror, and wakes those
// that were waiting. The caller holds mu.
func (d *driver) promote(l *line) seam.Admission {
	return l.mirror.admit(func(kv *mvccpb.KeyValue) {
		t := l.tickets[string(kv.Key)]
		if t == nil || t.held || t.revision == 0 || !t.owns(kv) {
			return
		}
		t.held = true
		if t.waiting && !l.session.over() {
			d.wakes = append(d.wakes, wake{id: t.claim.ID, token: t.revision})
		}
		t.setWaiting(false)
	})
}
