package redlock

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/baton/baton/internal/seam"
	"github.com/baton/baton/store/internal/redisnode"
)

type readings = answers[map[string]redisnode.Reading]

// sighting is one stored claim as several nodes show it.
type sighting struct {
	entries []seam.Entry
	data    bool
}

// agreed returns the entry with the token that most nodes show, and their number.
func (s sighting) agreed() (entry seam.Entry, nodes int) {
	for _, e := range s.entries {
		n := 0
		for _, other := range s.entries {
			if other.Token == e.Token {
				n++
			}
		}
		if n > nodes || n == nodes && e.Token > entry.Token {
			entry, nodes = e, n
		}
	}
	return entry, nodes
}

// view is what the nodes together say of a name.
type view struct {
	seam.Queue
	data    bool // its holder is a foreign key that is no lock
	certain bool // no further answer can change it
	err     error
}

// merge shows the claims that a majority has, or may have if the nodes that
// did not answer have them, and the highest mark.
func (d *driver) merge(name string, r readings) view {
	v := view{Queue: seam.Queue{Name: name}, certain: true}
	seen := map[string]sighting{}
	errs, unknown := slices.Clone(r.errs), 0
	for i, byName := range r.values {
		reading := byName[name]
		if errs[i] = cmp.Or(errs[i], reading.Err); errs[i] != nil {
			unknown++
			continue
		}
		if reading.Mark.Tick > v.Mark.Tick {
			v.Mark = reading.Mark
		}
		for _, e := range reading.Entries {
			if e.Held {
				seen[e.ID] = sighting{append(seen[e.ID].entries, e), reading.Data}
			}
		}
	}
	if unknown > d.spare() {
		return view{err: d.noMajority(errs)}
	}
	for _, s := range seen {
		if len(s.entries)+unknown >= d.quorum {
			entry, nodes := s.agreed()
			entry.ID = claimID(entry.ID)
			v.Entries, v.data, v.certain = append(v.Entries, entry), s.data, v.certain && nodes >= d.quorum
		}
	}
	slices.SortFunc(v.Entries, func(a, b seam.Entry) int { return cmp.Compare(a.Token, b.Token) })
	return v
}

func (d *driver) readAll(ctx context.Context, names []string, enough int, decided func(readings) bool) readings {
	return ask(ctx, d, enough, func(ctx context.Context, i int) (map[string]redisnode.Reading, error) {
		return d.nodes[i].ReadAll(ctx, names)
	}, decided)
}

func (d *driver) Read(ctx context.Context, name string) (seam.Queue, error) {
	v := d.merge(name, d.readAll(ctx, []string{name}, d.quorum, func(r readings) bool {
		return r.ok >= d.quorum && d.merge(name, r).certain
	}))
	return v.Queue, v.err
}

// List scans just enough nodes to meet every majority. The first of them that
// has a name yields it, so no names need to be remembered.
func (d *driver) List(ctx context.Context, prefix string) iter.Seq2[seam.Queue, error] {
	return func(yield func(seam.Queue, error) bool) {
		alive := ask(ctx, d, d.quorum, func(ctx context.Context, i int) (struct{}, error) {
			return struct{}{}, d.nodes[i].Ping(ctx)
		}, func(a answers[struct{}]) bool { return a.ok >= d.quorum })
		if alive.ok < d.quorum {
			yield(seam.Queue{}, d.noMajority(alive.errs))
			return
		}
		var scanned []int
		for i, n := range d.nodes {
			if alive.errs[i] != nil || len(scanned) > d.spare() {
				continue
			}
			for names, err := range n.Locked(ctx, prefix) {
				if err != nil {
					yield(seam.Queue{}, err)
					return
				}
				if !d.listPage(ctx, names, scanned, yield) {
					return
				}
			}
			scanned = append(scanned, i)
		}
	}
}

// listPage yields the names that no scanned node has, and reports whether to go on.
func (d *driver) listPage(ctx context.Context, names []string, scanned []int, yield func(seam.Queue, error) bool) bool {
	r := d.readAll(ctx, names, len(d.nodes), func(r readings) bool {
		return r.ok >= d.quorum &&
			!slices.ContainsFunc(scanned, func(i int) bool { return r.errs[i] != nil }) &&
			!slices.ContainsFunc(names, func(name string) bool { return !d.merge(name, r).certain })
	})
	for _, name := range names {
		v := d.merge(name, r)
		if v.err != nil {
			yield(seam.Queue{}, fmt.Errorf("%q: %w", name, v.err))
			return false
		}
		listed := slices.ContainsFunc(scanned, func(i int) bool { return len(r.values[i][name].Entries) > 0 })
		if !listed && len(v.Entries) > 0 && !v.data && !yield(v.Queue, nil) {
			return false
		}
	}
	return true
}
