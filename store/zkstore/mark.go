package zkstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-zookeeper/zk"

	"github.com/baton/baton/internal/seam"
)

// marksDir is the parent of the marks. No name is encoded as its last part.
func (c config) marksDir() string { return c.root + "/%marks" }

func (c config) markPath(name string) string { return c.marksDir() + "/" + seam.Segment(name) }

// readMark returns a name's mark, and its node's Stat if there is one.
func (s *session) readMark(name string) (seam.Mark, *zk.Stat, error) {
	path := s.markPath(name)
	data, stat, err := s.conn.Get(path)
	if err != nil {
		return seam.Mark{}, nil, at(path, except(err, zk.ErrNoNode))
	}
	r, err := parseRecord(data)
	if err != nil {
		return seam.Mark{}, nil, seam.Permanent(fmt.Errorf("the mark at %s cannot be read: %w", path, err))
	}
	return seam.Mark{Tick: r.Tick, By: r.By}, stat, nil
}

func (d *driver) Mark(ctx context.Context, of *seam.Claim) (seam.MarkResult, error) {
	var node string
	d.mu.Lock()
	if c, ok := of.Data.(*claim); ok && c.held && !c.ended() {
		node = c.path
	}
	d.mu.Unlock()
	if node == "" {
		return seam.NotHeld, nil
	}
	return call(ctx, d, func(s *session) (seam.MarkResult, error) {
		for ctx.Err() == nil {
			if result, err := s.tryMark(of, node); result != 0 || err != nil {
				return result, err
			}
		}
		return 0, ctx.Err()
	})
}

// tryMark moves a mark while node exists. A claim that held once holds for as
// long as its node does. No result and no error means that it must start over.
func (s *session) tryMark(c *seam.Claim, node string) (seam.MarkResult, error) {
	// As a transaction of its own, the check also brings the server up to date.
	holds := &zk.CheckVersionRequest{Path: node, Version: -1}
	if _, err := s.conn.Multi(holds); errors.Is(err, zk.ErrNoNode) {
		return seam.NotHeld, nil
	} else if err != nil {
		return 0, at(node, err)
	}
	mark, stat, err := s.readMark(c.Name)
	switch {
	case err != nil:
		return 0, err
	case stat != nil && mark.Tick == c.Tick && mark.By == c.ID:
		return seam.Marked, nil
	case stat != nil && mark.Tick >= c.Tick:
		return seam.Passed, nil
	}
	path, data := s.markPath(c.Name), record{Tick: c.Tick, By: c.ID}.encode()
	var write any = &zk.CreateRequest{Path: path, Data: data, Acl: s.acls}
	if stat != nil {
		write = &zk.SetDataRequest{Path: path, Data: data, Version: stat.Version}
	}
	replies, err := s.conn.Multi(holds, write)
	switch {
	case err == nil:
		return seam.Marked, nil
	case len(replies) > 0 && errors.Is(replies[0].Error, zk.ErrNoNode):
		return seam.NotHeld, nil
	case errors.Is(err, zk.ErrNoNode):
		return 0, s.makePath(s.marksDir())
	}
	return 0, at(path, except(err, zk.ErrNodeExists, zk.ErrBadVersion))
}

func (d *driver) Forget(ctx context.Context, name string) error {
	_, err := call(ctx, d, func(s *session) (struct{}, error) {
		path := s.markPath(name)
		return struct{}{}, at(path, except(s.conn.Delete(path, -1), zk.ErrNoNode))
	})
	return err
}
