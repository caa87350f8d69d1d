package redlock

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/baton/baton/internal/seam"
	"github.com/baton/baton/store/internal/redisnode"
)

// Mark needs a majority that holds the claim. Any later claim's majority shares
// a node with it, and so cannot mark the same tick.
func (d *driver) Mark(ctx context.Context, of *seam.Claim) (seam.MarkResult, error) {
	var storedID string
	d.mu.Lock()
	if c, _ := of.Data.(*claim); c != nil && c.won {
		storedID = c.attempt.stored.ID
	}
	d.mu.Unlock()
	if storedID == "" {
		return seam.NotHeld, nil
	}
	a := ask(ctx, d, len(d.nodes), func(ctx context.Context, i int) (seam.MarkResult, error) {
		return d.nodes[i].MarkAs(ctx, of, storedID)
	}, func(a answers[seam.MarkResult]) bool { return a.ok >= d.quorum && d.markResult(a.values) != 0 })
	if result := d.markResult(a.values); result != 0 {
		return result, nil
	}
	return 0, d.noMajority(a.errs)
}

// markResult returns 0 while the nodes have not decided.
func (d *driver) markResult(results []seam.MarkResult) seam.MarkResult {
	var count [seam.NotHeld + 1]int
	for _, result := range results {
		count[result]++
	}
	switch {
	case count[seam.Marked] >= d.quorum:
		return seam.Marked
	case count[seam.Passed] > 0:
		return seam.Passed
	case count[seam.NotHeld] > d.spare():
		return seam.NotHeld
	}
	return 0
}

// Forget needs every node, as a mark on any one of them counts.
func (d *driver) Forget(ctx context.Context, name string) error {
	a := ask(ctx, d, len(d.nodes), func(ctx context.Context, i int) (struct{}, error) {
		return struct{}{}, d.nodes[i].Forget(ctx, name)
	}, nil)
	for i, err := range a.errs {
		if err != nil {
			return fmt.Errorf("forgetting needs every Redlock node, and %s failed: %w", d.nodes[i].label, err)
		}
	}
	return nil
}

func (d *driver) Evict(ctx context.Context, name, id string) (bool, error) {
	a := ask(ctx, d, d.quorum, func(ctx context.Context, i int) (found bool, err error) {
		queue, err := d.nodes[i].Read(ctx, name)
		for _, e := range queue.Entries {
			if err == nil && claimID(e.ID) == id {
				var left bool
				left, err = d.nodes[i].Evict(ctx, name, e.ID)
				found = found || left
			}
		}
		return found, err
	}, nil)
	switch {
	case slices.ContainsFunc(a.errs, func(err error) bool { return errors.Is(err, redisnode.ErrForeign) }):
		return false, redisnode.ErrForeign
	case a.ok < d.quorum:
		return false, d.noMajority(a.errs)
	}
	d.freed(name)
	return slices.Contains(a.values, true), nil
}
