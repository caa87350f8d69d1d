package zkstore

import (
	"errors"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"
)

// ownWatchDelay is how long a claim may go without a watch on its own node, so
// that short holds do not pay for one.
const ownWatchDelay = 100 * time.Millisecond

// watchSet holds a session's watches. The library cannot remove a watch, so each
// node gets only one, however many claims depend on it. The driver's mutex guards
// the maps.
type watchSet struct {
	session *session

	// set has the paths of the watched nodes. The value says on which of the session's
	// connections the watch was set, counting from 1. It is 0 until the server confirms.
	set map[string]int

	pending    map[*claim]bool // claims whose own node is not watched yet
	hasPending chan struct{}
}

func newWatchSet(s *session) watchSet {
	return watchSet{session: s, set: map[string]int{}, pending: map[*claim]bool{}, hasPending: make(chan struct{}, 1)}
}

// add watches a node, so that its deletion calls [session.nodeDeleted]. It reports
// whether the node is gone already.
func (ws *watchSet) add(node string) (gone bool, err error) {
	s := ws.session
	s.mu.Lock()
	_, watched := ws.set[node]
	if !watched {
		ws.set[node] = 0
	}
	generation := s.status.generation
	s.mu.Unlock()
	if watched {
		return false, nil
	}
	// Unlike ExistsW, GetW leaves no watch on the server if the node is gone.
	_, _, _, err = s.tree.conn.GetW(node)
	if errors.Is(err, zk.ErrNoNode) {
		s.nodeDeleted(node)
		return true, nil
	}
	s.locked(func() {
		if _, unfired := ws.set[node]; unfired && err == nil {
			ws.set[node] = generation
		} else {
			delete(ws.set, node)
		}
	})
	return false, withPath(node, err)
}

// exists reports whether a node existed at the time of the server's latest
// message. Events arrive in order, so a watch that was set on this connection and
// has not fired answers without a request. A watch that the library has restored
// after a reconnection may be behind, and does not count.
func (ws *watchSet) exists(node string) (bool, error) {
	s := ws.session
	s.mu.Lock()
	watched := ws.set[node] == s.status.generation
	s.mu.Unlock()
	if watched {
		return true, nil
	}
	exists, _, err := s.tree.conn.Exists(node)
	return exists, withPath(node, err)
}

// replace arranges for a new watch on a node. A change of the node's data uses up
// the old one.
func (ws *watchSet) replace(node string) {
	s := ws.session
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(ws.set, node)
	if c := s.nodes[node]; c != nil {
		ws.addOwnLater(c)
	}
	if w := s.waiters[path.Dir(node)]; w != nil {
		w.schedule()
	}
}

// addOwnLater asks watchOwnNodes to watch a claim's node. The caller holds the mutex.
func (ws *watchSet) addOwnLater(c *claim) {
	ws.pending[c] = true
	select {
	case ws.hasPending <- struct{}{}:
	default:
	}
}

// watchOwnNodes sets the watches on the claims' own nodes, so that a holder learns
// before its next renewal that someone has deleted its node.
func (ws *watchSet) watchOwnNodes() {
	s := ws.session
	for {
		s.sleep(ownWatchDelay)
		if s.ctx.Err() != nil {
			return
		}
		s.mu.Lock()
		claims := slices.Collect(maps.Keys(ws.pending))
		clear(ws.pending)
		s.mu.Unlock()
		_ = forEach(claims, func(_ int, c *claim) error {
			if _, err := ws.add(c.path); interrupted(err) {
				ws.replace(c.path)
			}
			return nil
		})
		select {
		case <-ws.hasPending:
		case <-s.ctx.Done():
		}
	}
}
