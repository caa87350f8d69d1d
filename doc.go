// Package baton provides distributed locks on the store that you already run:
// a SQL database, Redis, Redlock, ZooKeeper, etcd or Kubernetes.
//
//	locks, err := baton.New(redisstore.New(rdb)) // rdb is your go-redis client
//	...
//	defer locks.Close()
//
//	err = locks.Mutex("stock/42").Do(ctx, func(ctx context.Context, lease *baton.Lease) error {
//		return sell(ctx, lease.Token()) // ctx ends if the lease does
//	})
//
// A lock is known by its name. Each acquire puts a claim in the store's queue for
// that name, and claims are granted in order. A granted claim reaches the program
// as a [Lease], which its [Client] renews until it is released.
//
// Start with [Client.Mutex] and [Lock.Do]. A [Combiner] serves a crowd of callers
// on one name, [Client.Once] runs a scheduled job on one machine only, and
// [Client.Lead] elects a leader.
//
// A lease ends locally before the store can grant its name to anyone else. No
// lock can stop a process that is paused past its lease, so give [Lease.Token]
// to whatever the lock protects, and have that refuse a token lower than one that
// it has seen. Package rowlock has such a fence for SQL databases.
package baton
