// Package batonurl opens a Baton client from a store's URL, so that the store
// is a matter of configuration.
//
// It links the client library of every store. A program that wants only one
// imports that store's package and calls [baton.New].
package batonurl

import (
	"context"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/storeurl"
)

// Open connects to the store at url and checks that it answers, within 10 s.
// The context bounds that check only. The client owns the connections, and
// closes them when it is closed. The options are those of [baton.New].
//
//	redis://user:password@host:6379/0      also rediss://, for TLS
//	redis+sentinel://h1:26379,h2:26379/MASTER
//	redis+cluster://h1:6379,h2:6379
//	redlock://h1:6379,h2:6379,h3:6379      or redlock:URL URL URL
//	zk://h1:2181,h2:2181/ROOT
//	etcd://h1:2379,h2:2379/PREFIX
//	k8s://NAMESPACE                        or k8s:// for the pod's own
//	postgres://user:password@host:5432/db  also postgresql://
//	mysql://user:password@host:3306/db
//	sqlite:PATH
//	local                                  SQLite, in the user's state folder
//	mem:                                   a new store in memory, for tests
//
// A bad URL is [baton.ErrInvalid], and a store that does not answer is
// [baton.ErrUnavailable]. No error holds the password.
func Open(ctx context.Context, url string, opts ...baton.Option) (*baton.Client, error) {
	client, _, err := storeurl.Open(ctx, url, nil, opts...)
	return client, err
}
