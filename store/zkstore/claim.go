package zkstore

import (
	"errors"
	"path"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/baton/baton/internal/seam"
)

// claim is what the driver knows of a claim. The driver's mutex guards the
// fields that change.
type claim struct {
	*seam.Claim
	session *session
	dir     string // the parent's path
	prefix  string // the node's path, less the sequence number

	path   string // the node's; empty until it is known
	token  int64  // the zxid that created the node
	rank   int    // the length of the queue when it joined; 0 if unknown
	held   bool
	first  bool  // no node is ahead of it
	queued bool  // it is among the waiters of a line
	fault  error // why it cannot wait, or cannot leave

	madeDir  bool // the parent may have been made for it
	creating bool // a create was sent and not answered
	deleting bool // so was a delete
	answered bool // the core has been told where it stands
	leaving  bool
	stranded bool
	over     bool // the node is gone, or left to the session's end
}

// claimOf returns the state of a step's claim. The mutex is held.
func (d *driver) claimOf(step *seam.Step) *claim {
	// Until the core has had an answer, a claim that has ended can start over.
	if c, ok := step.Claim.Data.(*claim); ok && (!c.ended() || c.answered || c.leaving || !joins(step)) {
		return c
	}
	c := &claim{Claim: step.Claim, dir: d.dir(step.Claim.Name)}
	c.prefix = c.dir + "/" + nodePrefix(step.Claim)
	c.session = d.sessionFor(c.TTL, c.load())
	c.session.users++
	c.session.load += c.load()
	step.Claim.Data = c
	return c
}

func joins(step *seam.Step) bool { return step.Op == seam.Join || step.Op == seam.Try }

// load is what the claim's node adds to the transaction that ends its session.
func (c *claim) load() int { return len(c.prefix) + len("-2147483648") + 4 }

func (c *claim) node() string { return path.Base(c.path) }

// ended reports whether the claim can have no node from now on. The mutex is
// held, as it is for the methods below.
func (c *claim) ended() bool {
	return c.over || c.session.ctx.Err() != nil
}

// created records the claim's node.
func (c *claim) created(path string, zxid int64, rank int) {
	s := c.session
	c.path, c.token, c.rank, c.creating = path, zxid, rank, false
	c.held, c.first = rank == 1, rank == 1
	c.madeDir = false
	s.nodes[path] = c
	s.guardLater(c)
}

// drop forgets the claim.
func (c *claim) drop() {
	if c.over {
		return
	}
	s := c.session
	c.over = true
	delete(s.nodes, c.path)
	delete(s.young, c)
	if l := s.lines[c.dir]; l != nil {
		l.remove(c)
	}
	s.load -= c.load()
	s.release()
}

// strand leaves a node that the server refuses to delete to the end of its
// session, unless a later Leave is allowed. The session takes no more claims,
// and ends with the last of those that it has.
func (c *claim) strand(why error) {
	c.fault, c.stranded, c.session.tainted = why, true, true
	c.drop()
}

// farewell answers a Leave that finds nothing to delete.
func (c *claim) farewell(step *seam.Step) seam.Result {
	c.drop()
	if c.deleting || step.Again || c.path == "" {
		return seam.Result{State: seam.Left}
	}
	return seam.Result{State: seam.Gone}
}

// gone records that a transaction has deleted the claim's node, or missed it.
func (s *session) gone(c *claim) {
	s.locked(func() { c.stranded = false })
	s.departed(c.path)
}

// recoverNode finds out what became of a create whose reply was lost.
func (s *session) recoverNode(c *claim) error {
	if err := s.catchUp(); err != nil {
		return err
	}
	names, _, err := s.conn.Children(c.dir)
	if except(err, zk.ErrNoNode) != nil {
		return at(c.dir, err)
	}
	for _, name := range names {
		path := c.dir + "/" + name
		if !strings.HasPrefix(path, c.prefix) {
			continue
		}
		exists, stat, err := s.conn.Exists(path)
		if err != nil {
			return at(path, err)
		}
		if exists && stat.EphemeralOwner == s.conn.SessionID() {
			s.locked(func() { c.created(path, stat.Czxid, 0) })
			return nil
		}
	}
	s.locked(func() { c.creating = false })
	return nil
}

// catchUp returns once the server has applied all that the ensemble accepted
// before the call. Unlike a sync, it needs a quorum, so a deposed leader fails.
func (s *session) catchUp() error {
	_, err := s.conn.Multi(&zk.CheckVersionRequest{Path: s.root, Version: -1})
	return at(s.root, except(err, zk.ErrNoNode))
}

// makeDir makes the parent of a name's claims. It is a container, which the
// server removes once it has had children and has none.
func (s *session) makeDir(dir string) error {
	create := func() error {
		s.closing.RLock()
		defer s.closing.RUnlock()
		_, err := s.conn.CreateContainer(dir, nil, zk.FlagContainer, s.acls)
		return at(dir, except(err, zk.ErrNodeExists))
	}
	if err := create(); !errors.Is(err, zk.ErrNoNode) {
		return err
	}
	if err := s.makePath(s.root); err != nil {
		return err
	}
	return except(create(), zk.ErrNoNode) // a root that is a container can be reaped
}

// makePath makes a lasting node and those above it.
func (s *session) makePath(dir string) error {
	_, err := s.conn.Create(dir, nil, zk.FlagPersistent, s.acls)
	if errors.Is(err, zk.ErrNoNode) {
		if err := s.makePath(path.Dir(dir)); err != nil {
			return err
		}
		return s.makePath(dir)
	}
	return at(dir, except(err, zk.ErrNodeExists))
}
