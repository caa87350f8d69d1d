package redisnode

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/internal/seam"
)

// scanCount is how many keys one SCAN looks at, and so about the size of a page.
const scanCount = 500

// Reading is what a node holds for one name.
type Reading struct {
	seam.Queue

	// Err is set if a record of this name is malformed.
	Err error

	// Data is set if the lock key is foreign and is no string with an expiry:
	// it blocks the name, but is not listed as a lock.
	Data bool

	locked bool
}

// Read implements [seam.Driver].
func (n *Node) Read(ctx context.Context, name string) (seam.Queue, error) {
	readings, err := n.ReadAll(ctx, []string{name})
	if err != nil {
		return seam.Queue{}, err
	}
	return readings[name].Queue, readings[name].Err
}

// ReadAll reads names, in one round trip for each server.
func (n *Node) ReadAll(ctx context.Context, names []string) (map[string]Reading, error) {
	groups := bySlot(n, names, func(name string) string { return name })
	calls := make([]*call, len(groups))
	for i, group := range groups {
		args := append(readScript.start(1+3*len(group), 0), n.sharedKey(vacantKind, group[0]))
		for _, name := range group {
			args = n.appendKeys(args, name)
		}
		calls[i] = readScript.call(ctx, args)
	}
	if err := n.run(ctx, false, calls...); err != nil {
		return nil, err
	}
	readings := make(map[string]Reading, len(names))
	for i, group := range groups {
		reply, _ := calls[i].Slice()
		if len(reply) != 1+len(group) {
			return nil, n.fail(n.cfg.Client, errBadReply)
		}
		now, _ := reply[0].(int64)
		for j, name := range group {
			readings[name] = parseReading(name, now, reply[1+j])
		}
	}
	return readings, nil
}

// appendKeys appends the lock, queue and mark keys of a name.
func (n *Node) appendKeys(args []any, name string) []any {
	lock := n.layout.prefix + name
	slot := slotOf(lock)
	return append(args, lock, n.layout.key(slot, queueKind, name), n.layout.key(slot, markKind, name))
}

func parseReading(name string, now int64, reply any) Reading {
	r := Reading{Queue: seam.Queue{Name: name}, Err: errBadReply}
	fields, _ := reply.([]any)
	if len(fields) != 4 {
		return r
	}
	const noKey, noExpiry = -2, -1
	value, _ := fields[0].(string)
	ttl, _ := fields[1].(int64)
	members, queueOK := fields[2].([]any)
	mark, markOK := fields[3].(string)
	records := make([]string, len(members))
	for i, member := range members {
		records[i], _ = member.(string)
	}
	r.locked = ttl != noKey
	r.Entries, r.Err = parseEntries(now, r.locked, value, records)
	r.Data = len(r.Entries) == 1 && r.Entries[0].ID == ForeignID && (value == "" || ttl == noExpiry)
	switch {
	case !queueOK:
		r.Err = errBadQueue
	case !markOK:
		r.Err = errBadMark
	case r.Err == nil:
		r.Mark, r.Err = parseMark(mark)
	}
	return r
}

// List implements [seam.Driver].
func (n *Node) List(ctx context.Context, prefix string) iter.Seq2[seam.Queue, error] {
	return func(yield func(seam.Queue, error) bool) {
		if n.list(ctx, n.Locked(ctx, prefix), true, yield) {
			// A name whose holder has expired has only a queue, until a waiter asks.
			n.list(ctx, n.scan(ctx, n.layout.queuePattern(prefix), n.layout.nameOfQueue), false, yield)
		}
	}
}

// list yields those of the names whose lock key exists, or else does not. It
// reports whether to go on.
func (n *Node) list(ctx context.Context, pages iter.Seq2[[]string, error], locked bool, yield func(seam.Queue, error) bool) bool {
	for names, err := range pages {
		var readings map[string]Reading
		if err == nil {
			readings, err = n.ReadAll(ctx, names)
		}
		if err != nil {
			yield(seam.Queue{}, err)
			return false
		}
		for _, r := range readings {
			if r.Err != nil {
				yield(seam.Queue{}, fmt.Errorf("%q: %w", r.Name, r.Err))
				return false
			}
			if r.locked == locked && len(r.Entries) > 0 && !r.Data && !yield(r.Queue, nil) {
				return false
			}
		}
	}
	return true
}

// Locked yields pages of the names that start with prefix and have a lock key.
func (n *Node) Locked(ctx context.Context, prefix string) iter.Seq2[[]string, error] {
	return n.scan(ctx, literal(n.layout.prefix+prefix)+"*", func(key string) string {
		return strings.TrimPrefix(key, n.layout.prefix)
	})
}

func (n *Node) scan(ctx context.Context, pattern string, nameOf func(key string) string) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		servers, err := n.servers(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		for _, server := range servers {
			if !n.scanServer(ctx, server, pattern, nameOf, yield) {
				return
			}
		}
	}
}

func (n *Node) scanServer(ctx context.Context, server redis.UniversalClient, pattern string,
	nameOf func(key string) string, yield func([]string, error) bool,
) bool {
	for cursor := uint64(0); ; {
		keys, next, err := server.Scan(ctx, cursor, pattern, scanCount).Result()
		if err != nil {
			yield(nil, n.fail(server, err))
			return false
		}
		for i, key := range keys {
			keys[i] = nameOf(key)
		}
		names := slices.DeleteFunc(keys, func(name string) bool { return seam.CheckName(name) != nil })
		if len(names) > 0 && !yield(names, nil) {
			return false
		}
		if cursor = next; cursor == 0 {
			return true
		}
	}
}
