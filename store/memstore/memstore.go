// Package memstore keeps locks in the memory of one process, for tests.
//
// It keeps the same promises as the other stores among the clients that share
// it. It starts no goroutine, and works under [testing/synctest].
package memstore

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/seam"
)

// New returns an empty store. Give it to several clients to stand for several
// processes.
func New() baton.Store {
	m := &memory{queues: map[string]*queue{}, marks: map[string]seam.Mark{}}
	return seam.NewStore(func(env seam.Env) (seam.Driver, error) {
		return &driver{memory: m, env: env}, nil
	})
}

type memory struct {
	mu     sync.Mutex
	queues map[string]*queue
	marks  map[string]seam.Mark
	token  int64
}

// update calls f on the live claims of a name, then grants what follows from it
// and wakes those granted.
func (m *memory) update(name string, f func(q *queue, now time.Time)) {
	m.mu.Lock()
	now := time.Now()
	q := m.queues[name]
	if q == nil {
		q = newQueue(&m.token)
		m.queues[name] = q
	}
	q.expire(now)
	f(q, now)
	granted := q.takeGranted()
	if q.order.Len() == 0 {
		delete(m.queues, name)
	}
	m.mu.Unlock()
	for _, e := range granted {
		e.wake(e.ID, e.Token)
	}
}

type driver struct {
	*memory
	env seam.Env
}

func (d *driver) Traits() seam.Traits { return seam.Traits{} }

func (d *driver) Submit(step *seam.Step) {
	var res seam.Result
	d.update(step.Claim.Name, func(q *queue, now time.Time) { res = d.apply(q, now, step.Op, step.Claim) })
	step.Done(res, nil)
}

func (d *driver) apply(q *queue, now time.Time, op seam.Op, c *seam.Claim) seam.Result {
	e := q.find(c.ID)
	switch {
	case e == nil && (op == seam.Join || op == seam.Try):
		e = q.add(now, c, d.env.Wake)
		if !e.Held && op == seam.Try {
			q.remove(now, e)
			return seam.Result{State: seam.Busy}
		}
	case e == nil:
		return seam.Result{State: seam.Gone}
	case op == seam.Leave:
		q.remove(now, e)
		return seam.Result{State: seam.Left}
	}
	res := seam.Result{State: seam.Held, Token: e.Token}
	if op != seam.Poll {
		e.expiry, res.TTL = now.Add(c.TTL), c.TTL
	}
	if !e.Held {
		res.State, res.Poll = seam.Waiting, q.pollAfter(now, e)
	}
	return res
}

func (d *driver) Mark(_ context.Context, c *seam.Claim) (result seam.MarkResult, _ error) {
	d.update(c.Name, func(q *queue, _ time.Time) {
		mine := seam.Mark{Tick: c.Tick, By: c.ID}
		switch e, mark := q.find(c.ID), d.marks[c.Name]; {
		case e == nil || !e.Held:
			result = seam.NotHeld
		case mark != mine && mark.Tick >= c.Tick:
			result = seam.Passed
		default:
			d.marks[c.Name], result = mine, seam.Marked
		}
	})
	return result, nil
}

func (d *driver) Forget(_ context.Context, name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.marks, name)
	return nil
}

func (d *driver) Read(_ context.Context, name string) (read seam.Queue, _ error) {
	d.update(name, func(q *queue, _ time.Time) {
		read = seam.Queue{Name: name, Mark: d.marks[name]}
		for e := range q.all() {
			read.Entries = append(read.Entries, e.Entry)
		}
	})
	return read, nil
}

func (d *driver) List(ctx context.Context, prefix string) iter.Seq2[seam.Queue, error] {
	return func(yield func(seam.Queue, error) bool) {
		d.mu.Lock()
		names := slices.Sorted(maps.Keys(d.queues))
		d.mu.Unlock()
		for _, name := range names {
			if !strings.HasPrefix(name, prefix) {
				continue
			}
			if q, err := d.Read(ctx, name); len(q.Entries) > 0 && !yield(q, err) {
				return
			}
		}
	}
}

func (d *driver) Evict(_ context.Context, name, id string) (found bool, _ error) {
	d.update(name, func(q *queue, now time.Time) {
		if e := q.find(id); e != nil {
			q.remove(now, e)
			found = true
		}
	})
	return found, nil
}

func (d *driver) Ping(context.Context) error { return nil }

func (d *driver) Diagnose(context.Context) (seam.Diagnosis, error) {
	return seam.Diagnosis{Server: "memory of this process", Risks: []seam.Risk{{
		Problem:  "locks are kept in this process, so they exclude no other",
		Fix:      "use another store outside tests",
		Promises: []string{"P1", "P5"},
	}}}, nil
}

func (d *driver) Close(context.Context) error { return nil }
