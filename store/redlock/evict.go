package redlock

import (
	"context"
	"errors"
	"slices"

	"github.com/baton/baton/store/internal/redisnode"
)

// Evict removes every attempt of the claim, from each node that answers.
func (d *driver) Evict(ctx context.Context, name, id string) (bool, error) {
	a := ask(ctx, d, d.quorum, func(ctx context.Context, i int) (found bool, err error) {
		readings, err := d.nodes[i].ReadAll(ctx, []string{name})
		for _, e := range readings[name].Entries {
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
