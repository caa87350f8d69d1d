// Package baton provides distributed locks on the store that you already run:
// a SQL database, Redis, Redlock, ZooKeeper or etcd.
//
//	locks, err := batonurl.Open(ctx, "redis://127.0.0.1:6379")
//	...
//	defer locks.Close()
//
//	err = locks.Mutex("stock/42").Do(ctx, func(ctx context.Context, lease *baton.Lease) error {
//		return sell(ctx, lease.Token()) // ctx ends if the lease does
//	})
//
// Every name has one queue of claims. A claim holds if it is first, or if it
// and all claims ahead of it are shared and their weights fit the smallest
// limit among them. A granted claim reaches the program as a [Lease], which
// its [Client] renews until it is released.
//
// A lease ends locally before the store can grant its name to anyone else. No
// lock can stop a process that is paused past its lease, so give [Lease.Token]
// to the resource, and have it refuse a token lower than one that it has seen.
package baton
