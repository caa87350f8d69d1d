package zkstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/baton/baton/internal/seam"
)

// pageSize is how many names List reads at a time.
const pageSize = 64

// child is a node of a queue with what is stored in it.
type child struct {
	name string
	data []byte
	stat *zk.Stat
}

// list returns the names of a parent's children in queue order.
func (s *session) list(dir string) ([]string, error) {
	names, _, err := s.conn.Children(dir)
	if err != nil {
		return nil, at(dir, except(err, zk.ErrNoNode))
	}
	if sortNames(names) {
		return names, nil
	}
	children, err := s.fetch(dir, names)
	names = names[:0]
	for _, c := range children {
		names = append(names, c.name)
	}
	return names, err
}

// fetch reads those of the children that still exist, in order of creation.
func (s *session) fetch(dir string, names []string) ([]child, error) {
	children := make([]child, len(names))
	err := each(names, func(i int, name string) error {
		data, stat, err := s.conn.Get(dir + "/" + name)
		if err == nil {
			children[i] = child{name, data, stat}
		}
		return at(dir+"/"+name, except(err, zk.ErrNoNode))
	})
	if err != nil {
		return nil, err
	}
	children = slices.DeleteFunc(children, func(c child) bool { return c.stat == nil })
	slices.SortFunc(children, func(a, b child) int {
		return cmp.Or(cmp.Compare(a.stat.Czxid, b.stat.Czxid), cmp.Compare(sequenceOf(a.name), sequenceOf(b.name)))
	})
	return children, nil
}

func (s *session) entries(name string) ([]seam.Entry, error) {
	dir := s.dir(name)
	names, _, err := s.conn.Children(dir)
	if err != nil {
		return nil, at(dir, except(err, zk.ErrNoNode))
	}
	children, err := s.fetch(dir, names)
	var entries []seam.Entry
	var admission seam.Admission
	for _, c := range children {
		entry := c.entry()
		if entry.Held = admission.Admit(entry.Mode); entry.Held {
			entry.Token = c.stat.Czxid
		}
		entries = append(entries, entry)
	}
	return entries, err
}

func (c child) entry() seam.Entry {
	n := parseNode(c.name)
	entry := seam.Entry{Mode: n.mode, ID: cmp.Or(n.id, c.name), Since: time.UnixMilli(c.stat.Ctime)}
	const maxOwner = 256
	if r, err := parseRecord(c.data); err == nil && n.id != "" {
		entry.Owner, entry.Tick = r.Owner, r.Tick
	} else if seam.CheckText("owner", string(c.data), maxOwner) == nil {
		entry.Owner = string(c.data) // Curator stores its host's address
	}
	return entry
}

func (d *driver) Read(ctx context.Context, name string) (seam.Queue, error) {
	return call(ctx, d, func(s *session) (seam.Queue, error) {
		if err := s.catchUp(); err != nil {
			return seam.Queue{}, err
		}
		entries, err := s.entries(name)
		if err != nil {
			return seam.Queue{}, err
		}
		mark, _, err := s.readMark(name)
		return seam.Queue{Name: name, Entries: entries, Mark: mark}, err
	})
}

func (d *driver) List(ctx context.Context, prefix string) iter.Seq2[seam.Queue, error] {
	return func(yield func(seam.Queue, error) bool) {
		names, err := call(ctx, d, func(s *session) ([]string, error) { return s.names(prefix) })
		if err != nil {
			yield(seam.Queue{}, err)
			return
		}
		for page := range slices.Chunk(names, pageSize) {
			queues, err := call(ctx, d, func(s *session) ([]seam.Queue, error) { return s.page(page) })
			if err != nil {
				yield(seam.Queue{}, err)
				return
			}
			for _, queue := range queues {
				if len(queue.Entries) > 0 && !yield(queue, nil) {
					return
				}
			}
		}
	}
}

// names returns the names with a parent. ZooKeeper sends them all in one reply.
func (s *session) names(prefix string) ([]string, error) {
	if err := s.catchUp(); err != nil {
		return nil, err
	}
	segments, _, err := s.conn.Children(s.root)
	names := segments[:0]
	for _, segment := range segments {
		if name, ok := seam.ParseSegment(segment); ok && strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, at(s.root, except(err, zk.ErrNoNode))
}

func (s *session) page(names []string) ([]seam.Queue, error) {
	queues := make([]seam.Queue, len(names))
	return queues, each(names, func(i int, name string) (err error) {
		q := &queues[i]
		q.Name = name
		if q.Entries, err = s.entries(name); err == nil && len(q.Entries) > 0 {
			q.Mark, _, err = s.readMark(name)
		}
		return err
	})
}

func (d *driver) Evict(ctx context.Context, name, id string) (bool, error) {
	dir, unanswered := d.dir(name), false
	return call(ctx, d, func(s *session) (bool, error) {
		if err := s.catchUp(); err != nil {
			return false, err
		}
		names, _, err := s.conn.Children(dir)
		if err != nil {
			return unanswered, at(dir, except(err, zk.ErrNoNode))
		}
		found := unanswered
		for _, child := range names {
			switch n := parseNode(child); {
			case n.id == "" && child == id:
				return false, seam.Permanent(fmt.Errorf("%s/%s is not Baton's; end it with the program that made it", dir, child))
			case n.id != "" && n.id == id:
				err := s.conn.Delete(dir+"/"+child, -1)
				if errors.Is(err, zk.ErrNoNode) {
					continue
				}
				if err != nil {
					unanswered = true
					return false, at(dir+"/"+child, err)
				}
				found = true
			}
		}
		return found, nil
	})
}
