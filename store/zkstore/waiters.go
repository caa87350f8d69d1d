package zkstore

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/go-zookeeper/zk"

	"github.com/baton/baton/internal/seam"
)

const (
	// shortQueue is the length up to which a listing is the cheapest way to
	// learn who has left.
	shortQueue = 64

	// maxMisses is how many nodes a line finds gone, one by one, before it lists.
	maxMisses = 8
)

// line holds a session's waiters for one name. None of them can hold before the
// first does, so only that one looks at the queue and watches nodes ahead of it.
// A line has a goroutine only while there is news to act on.
type line struct {
	s   *session
	dir string

	// Guarded by the driver's mutex.
	waiters    []*claim // in queue order
	departures []string // nodes that are gone, and may still be in view
	running    bool
	news       bool

	// view is a listing, less the nodes known to have left since. No node joins
	// ahead of another, so it never lacks one that is ahead of a node in it.
	// It belongs to the goroutine.
	view []string
}

func (l *line) search(c *claim) int {
	i, _ := slices.BinarySearchFunc(l.waiters, c, func(a, b *claim) int { return cmp.Compare(a.token, b.token) })
	return i
}

// enqueue makes sure that a waiter is being seen to, and returns its place in
// the line. The mutex is held, as it is for remove and kick.
func (s *session) enqueue(c *claim) int {
	l := s.lines[c.dir]
	if l == nil {
		l = &line{s: s, dir: c.dir}
		s.lines[c.dir] = l
	}
	i := l.search(c)
	if !c.queued {
		c.queued = true
		l.waiters = slices.Insert(l.waiters, i, c)
	}
	if i == 0 {
		l.kick()
	}
	return i
}

func (l *line) remove(c *claim) {
	if !c.queued {
		return
	}
	c.queued = false
	i := l.search(c)
	l.waiters = slices.Delete(l.waiters, i, i+1)
	if i == 0 {
		l.kick()
	}
}

func (l *line) kick() {
	l.news = true
	if !l.running && l.s.ctx.Err() == nil {
		l.running = true
		l.s.workers.Go(l.run)
	}
}

func (l *line) run() {
	for {
		l.s.mu.Lock()
		if !l.news || len(l.waiters) == 0 {
			l.running = false
			if len(l.waiters) == 0 {
				delete(l.s.lines, l.dir)
			}
			l.s.mu.Unlock()
			return
		}
		c := l.waiters[0]
		l.news = false
		l.s.mu.Unlock()

		// After a passing error, the next connection or Poll kicks the line.
		if err := l.s.describe(l.advance(c)); seam.IsPermanent(err) {
			l.s.mu.Lock()
			c.fault = err
			l.remove(c)
			l.s.mu.Unlock()
			l.s.env.Wake(c.ID, 0)
		}
	}
}

// advance grants the claim, or watches the nodes whose departure can admit it.
func (l *line) advance(c *claim) error {
	listed, err := l.refresh(c)
	for misses := 0; err == nil; {
		i := slices.Index(l.view, c.node())
		if i < 0 {
			l.s.departed(c.path)
			return nil
		}
		ahead := blockers(l.view[:i], c.Mode)
		if len(ahead) == 0 {
			return l.grant(c, i == 0, listed)
		}
		if i == 1 {
			ahead = l.view[:2] // with its own node watched, the grant needs no request
		}
		var gone int
		if gone, err = l.watch(ahead); err != nil || gone == 0 {
			break
		}
		l.prune()
		if misses += gone; misses > maxMisses || l.view == nil {
			misses, listed = 0, true
			l.view, err = l.s.list(l.dir)
		}
	}
	return err
}

// refresh brings the view far enough up to date for a claim, at the least cost.
func (l *line) refresh(c *claim) (listed bool, err error) {
	moved := l.prune()
	i := slices.Index(l.view, c.node())
	switch {
	case i >= 0 && (!moved || len(blockers(l.view[:i], c.Mode)) == 0):
		return false, nil
	case i >= 0 && len(l.view) > shortQueue:
		return false, l.skipToHead(i)
	}
	l.view, err = l.s.list(l.dir)
	return true, err
}

// prune takes the departed out of the view, and reports whether any was in it.
func (l *line) prune() (moved bool) {
	l.s.mu.Lock()
	departures := l.departures
	l.departures = nil
	l.s.mu.Unlock()
	for _, name := range departures {
		i := slices.Index(l.view, name)
		if i < 0 {
			continue
		}
		moved = true
		l.view = slices.Delete(l.view, i, i+1)
		if sequenceOf(name) < 0 {
			l.view = nil // such a name can come back, and may have done so
		}
	}
	return moved
}

// skipToHead shortens the view by what the last holder noted in the parent, so
// that a hand-over in a long queue needs no listing.
func (l *line) skipToHead(position int) error {
	data, _, err := l.s.conn.Get(l.dir)
	if err == nil {
		l.view = l.view[departedBy(data, l.view[:position]):]
	}
	return at(l.dir, except(err, zk.ErrNoNode))
}

// watch watches the nodes, and counts those that are gone already.
func (l *line) watch(names []string) (int, error) {
	var missing atomic.Int64
	err := each(names, func(_ int, name string) error {
		gone, err := l.s.watch(l.dir + "/" + name)
		if gone {
			missing.Add(1)
		}
		return err
	})
	return int(missing.Load()), err
}

// grant wakes a claim that has nothing in its way, if its own node is there.
func (l *line) grant(c *claim, first, listed bool) error {
	s := l.s
	if !listed {
		exists, err := s.present(c.path)
		if err != nil {
			return err
		}
		if !exists {
			s.departed(c.path)
			return nil
		}
	}
	s.mu.Lock()
	granted := c.queued && !c.leaving && !c.ended()
	if granted {
		c.held, c.first = true, first
	}
	l.remove(c)
	s.mu.Unlock()
	if granted {
		s.env.Wake(c.ID, c.token)
	}
	return nil
}
