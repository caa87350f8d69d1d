// Package storeurl turns a store's URL into a store.
package storeurl

import (
	"context"
	"io"
	"net"
	"strings"

	"github.com/baton/baton/internal/seam"
)

// Dialer makes the connections to a store. Nil means the client's own.
type Dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

// An opener makes a store from a URL that starts with its scheme in lower
// case, without contacting a server. It also returns the client library's
// handle for closing, if there is one. No error holds a password.
type opener func(rawURL string, dial Dialer) (seam.Store, io.Closer, error)

const schemes = "redis://, rediss://, redis+sentinel://, redis+cluster://, redlock://, " +
	"zk://, etcd://, k8s://, postgres://, mysql://, sqlite:PATH, local or mem:"

func openerOf(scheme string) opener {
	switch scheme {
	case "mem":
		return openMem
	case "sqlite":
		return openSQLite
	case "redis", "rediss", "redis+sentinel", "rediss+sentinel", "redis+cluster", "rediss+cluster":
		return openRedis
	case "redlock":
		return openRedlock
	case "zk":
		return openZK
	case "etcd":
		return openEtcd
	case "k8s":
		return openKube
	case "postgres", "postgresql":
		return openPostgres
	case "mysql":
		return openMySQL
	}
	return nil
}

// Store returns the store that a URL names, and what to close after the last
// client of it is closed.
func Store(rawURL string, dial Dialer) (seam.Store, io.Closer, error) {
	store, handle, err := dispatch(strings.TrimSpace(rawURL), dial)
	if handle == nil {
		handle = io.NopCloser(nil)
	}
	return store, handle, err
}

func dispatch(rawURL string, dial Dialer) (seam.Store, io.Closer, error) {
	if strings.EqualFold(rawURL, "local") {
		return openLocal()
	}
	scheme, rest, _ := strings.Cut(rawURL, ":")
	scheme = strings.ToLower(scheme)
	if opener := openerOf(scheme); opener != nil {
		return opener(scheme+":"+rest, dial)
	}
	switch {
	case rawURL == "":
		return seam.Store{}, nil, seam.Invalidf("the store URL is empty; use %s", schemes)
	case strings.HasPrefix(rest, "//"):
		return seam.Store{}, nil, seam.Invalidf("unknown store scheme %q; use %s", scheme, schemes)
	}
	return seam.Store{}, nil, seam.Invalidf("the store URL has no scheme; write %s, or start it with %s", suggest(rawURL), schemes)
}

// suggest guesses the URL that was meant by a bare address or path.
func suggest(bare string) string {
	_, port, err := net.SplitHostPort(bare)
	switch {
	case strings.ContainsAny(bare, "@=?"): // may hold a password
		return "redis://USER:PASSWORD@HOST:PORT"
	case err != nil && strings.ContainsAny(bare, `/\`):
		return "sqlite:" + bare
	}
	scheme, known := map[string]string{"2181": "zk", "2379": "etcd", "5432": "postgres", "3306": "mysql", "6379": "redis"}[port]
	if !known {
		return "redis://HOST:PORT"
	}
	return scheme + "://" + bare
}
