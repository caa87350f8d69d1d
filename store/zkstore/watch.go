package zkstore

import (
	"errors"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"
)

// guardDelay is how long claims may go without a watch on their own node, so
// that short holds do not pay for one.
const guardDelay = 100 * time.Millisecond

// watch has [session.departed] called when a node is gone, and reports whether
// it is gone already. The library cannot drop a watch, so a node gets only one.
func (s *session) watch(node string) (gone bool, err error) {
	s.mu.Lock()
	_, watched := s.watched[node]
	if !watched {
		s.watched[node] = 0
	}
	connection := s.connection
	s.mu.Unlock()
	if watched {
		return false, nil
	}
	// Unlike ExistsW, GetW leaves no watch on the server if the node is gone.
	_, _, _, err = s.conn.GetW(node)
	if errors.Is(err, zk.ErrNoNode) {
		s.departed(node)
		return true, nil
	}
	s.locked(func() {
		if _, pending := s.watched[node]; pending && err == nil {
			s.watched[node] = connection
		} else {
			delete(s.watched, node)
		}
	})
	return false, at(node, err)
}

// present reports whether a node existed at the time of the latest news from
// the server. A watch that was set on this connection tells without a request,
// as news comes in order. One that the library has restored may lag.
func (s *session) present(node string) (bool, error) {
	s.mu.Lock()
	watched := s.watched[node] == s.connection
	s.mu.Unlock()
	if watched {
		return true, nil
	}
	exists, _, err := s.conn.Exists(node)
	return exists, at(node, err)
}

// departed records that a node is gone.
func (s *session) departed(node string) {
	s.mu.Lock()
	delete(s.watched, node)
	c := s.nodes[node]
	tell := c != nil && !c.leaving && c.answered
	if c != nil {
		c.drop()
	}
	if l := s.lines[path.Dir(node)]; l != nil {
		l.departures = append(l.departures, path.Base(node))
		l.kick()
	}
	s.mu.Unlock()
	if tell {
		s.env.Wake(c.ID, 0)
	}
}

// rewatch replaces a watch that a change of a node's data has used up.
func (s *session) rewatch(node string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.watched, node)
	if c := s.nodes[node]; c != nil {
		s.guardLater(c)
	}
	if l := s.lines[path.Dir(node)]; l != nil {
		l.kick()
	}
}

// guardLater has a claim's own node watched soon. The mutex is held.
func (s *session) guardLater(c *claim) {
	s.young[c] = true
	select {
	case s.unguarded <- struct{}{}:
	default:
	}
}

// guard watches the claims' own nodes, so that a claim that someone deletes
// ends before its next renewal.
func (s *session) guard() {
	for s.pause(guardDelay) {
		s.mu.Lock()
		claims := slices.Collect(maps.Keys(s.young))
		clear(s.young)
		s.mu.Unlock()
		_ = each(claims, func(_ int, c *claim) error {
			if _, err := s.watch(c.path); interrupted(err) {
				s.rewatch(c.path)
			}
			return nil
		})
		select {
		case <-s.unguarded:
		case <-s.ctx.Done():
		}
	}
}
