package etcdstore

import (
	"context"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/baton/baton/internal/seam"
)

func (d *driver) Mark(ctx context.Context, c *seam.Claim) (seam.MarkResult, error) {
	key := d.keys.mark(c.Name)
	for {
		claims, markKey, err := d.read(ctx, c.Name)
		if err != nil {
			return 0, err
		}
		mark, err := decodeMark(markKey)
		if err != nil {
			return 0, err
		}
		holder := slices.IndexFunc(decodeQueue(claims), func(e seam.Entry) bool { return e.Held && e.ID == c.ID })
		switch {
		case holder < 0:
			return seam.NotHeld, nil
		case mark == seam.Mark{Tick: c.Tick, By: c.ID}:
			return seam.Marked, nil
		case mark.Tick >= c.Tick:
			return seam.Passed, nil
		}
		var seen int64
		if len(markKey) > 0 {
			seen = markKey[0].ModRevision
		}
		// A claim that holds does so for as long as its key is there.
		unchanged := []clientv3.Cmp{
			clientv3.Compare(clientv3.ModRevision(string(claims[holder].Key)), "=", claims[holder].ModRevision),
			clientv3.Compare(clientv3.ModRevision(key), "=", seen),
		}
		advance := clientv3.OpPut(key, encode(markRecord{Format: format, Tick: c.Tick, By: c.ID}))
		reply, err := d.txn(ctx, clientv3.OpTxn(unchanged, []clientv3.Op{advance}, nil))
		if err != nil {
			return 0, err
		}
		if reply.Responses[0].GetResponseTxn().GetSucceeded() {
			return seam.Marked, nil
		}
	}
}

func (d *driver) Forget(ctx context.Context, name string) error {
	_, err := d.txn(ctx, clientv3.OpDelete(d.keys.mark(name)))
	return err
}
