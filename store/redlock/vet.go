package redlock

import (
	"context"
	"reflect"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/internal/seam"
	"github.com/baton/baton/store/internal/redisnode"
)

// vetting is the check that the nodes are independent. The first attempts wait
// for it, and a node that answers late can still refuse the later ones.
type vetting struct {
	identities map[int]map[string]string
	waiting    []*seam.Step
	done       bool
	refusal    error
}

func (d *driver) dependent(i, j int, relation string) error {
	return seam.Invalidf("Redlock needs independent nodes, but %s and %s are %s", d.nodes[min(i, j)].label, d.nodes[max(i, j)].label, relation)
}

// checkListedOnce finds the repeats that show without asking a server.
func (d *driver) checkListedOnce(clients []redis.UniversalClient) error {
	for i, client := range clients {
		for j, other := range clients[:i] {
			if reflect.TypeOf(client).Comparable() && client == other {
				return d.dependent(i, j, redisnode.SameServer)
			}
		}
	}
	return nil
}

// vetFirst holds a step back until the nodes are vetted. The caller holds mu.
func (d *driver) vetFirst(step *seam.Step) {
	if d.vetting.waiting = append(d.vetting.waiting, step); len(d.vetting.waiting) > 1 {
		return
	}
	d.calls.Go(func() {
		ctx, cancel := context.WithDeadline(d.life, step.Deadline)
		defer cancel()
		err := d.Ping(ctx)
		d.mu.Lock()
		steps := d.vetting.waiting
		d.vetting.waiting = nil
		d.mu.Unlock()
		for _, step := range steps {
			if err != nil {
				step.Done(seam.Result{}, err)
			} else {
				d.Submit(step)
			}
		}
	})
}

// Ping needs a majority, and checks that the nodes which answer are independent.
func (d *driver) Ping(ctx context.Context) error {
	a := ask(ctx, d, d.quorum, func(ctx context.Context, i int) (struct{}, error) {
		identity, err := d.nodes[i].Identity(ctx)
		if err == nil {
			d.identify(i, identity)
		}
		return struct{}{}, err
	}, nil)
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.vetting.refusal != nil:
		return d.vetting.refusal
	case a.ok < d.quorum:
		return d.noMajority(a.errs)
	}
	d.vetting.done = true
	return nil
}

func (d *driver) identify(i int, identity map[string]string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	v := &d.vetting
	for j, other := range v.identities {
		var relations []string
		for value, relation := range identity {
			if j != i && other[value] != "" {
				relations = append(relations, relation)
			}
		}
		if slices.Contains(relations, redisnode.SameServer) {
			v.refusal = d.dependent(i, j, redisnode.SameServer)
		} else if len(relations) > 0 {
			v.refusal = d.dependent(i, j, slices.Min(relations))
		}
	}
	if v.identities == nil {
		v.identities = map[int]map[string]string{}
	}
	v.identities[i] = identity
}
