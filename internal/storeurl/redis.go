package storeurl

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/baton/baton/internal/seam"
	"github.com/baton/baton/store/redisstore"
)

const redisPort, sentinelPort = 6379, 26379

func openRedis(rawURL string, dial Dialer) (seam.Store, io.Closer, error) {
	a, err := parseRedisAddress(rawURL)
	if err != nil {
		return seam.Store{}, nil, err
	}
	var opts []redisstore.Option
	if prefix, given := a.params.text("prefix"); given {
		opts = append(opts, redisstore.WithPrefix(prefix))
	}
	if replicas, given := a.params.number("replicas"); given {
		opts = append(opts, redisstore.WithReplicas(replicas))
	}
	if guard, given := restartGuard(a.params); given {
		opts = append(opts, redisstore.WithRestartGuard(guard))
	}
	client, err := redisClient(a, dial)
	if err != nil {
		return seam.Store{}, nil, err
	}
	return a.params.withTLSRisk(redisstore.New(client, opts...)), client, nil
}

func parseRedisAddress(rawURL string) (*address, error) {
	if scheme, _, _ := strings.Cut(rawURL, ":"); strings.HasSuffix(strings.ToLower(scheme), "+sentinel") {
		return parseAddress(rawURL, sentinelPort)
	}
	return parseAddress(rawURL, redisPort)
}

// restartGuard reads restart_guard, which is a duration or one of a few words.
func restartGuard(p *params) (guard time.Duration, given bool) {
	text, given := p.text("restart_guard")
	switch strings.ToLower(text) {
	case "ttl", "true", "on":
		return redisstore.ClaimTTL, given
	case "false", "off":
		return 0, given
	}
	guard, err := ParseDuration(text)
	if given && err != nil {
		p.fail("restart_guard=%q in the store URL must be a duration such as 30s, ttl for each claim's TTL, or 0 for none", text)
	}
	return guard, given
}

// redisClient reads the rest of an address, and returns a client for it.
func redisClient(a *address, dial Dialer) (redis.UniversalClient, error) {
	base, topology, _ := strings.Cut(a.scheme, "+")
	o := redisOptions(a, a.params.tls(base == "rediss"), dial)
	database := a.path
	if topology == "sentinel" {
		o.MasterName, database, _ = strings.Cut(a.path, "/")
		o.SentinelUsername, _ = a.params.text("sentinel_user")
		o.SentinelPassword, _ = a.params.text("sentinel_password")
	}
	o.DB = redisDatabase(a.params, database)
	switch err := a.params.err(); {
	case err != nil:
		return nil, err
	case topology == "sentinel" && o.MasterName == "":
		return nil, seam.Invalidf("the store URL names no primary; write it as %s://HOST:PORT,HOST:PORT/MASTER", a.scheme)
	case topology == "sentinel":
		return redis.NewFailoverClient(o.Failover()), nil
	case topology == "cluster" && o.DB != 0:
		return nil, seam.Invalidf("a Redis Cluster has only database 0; use ?prefix= to keep locks apart")
	case topology == "cluster":
		return redis.NewClusterClient(o.Cluster()), nil
	case len(a.hosts) > 1:
		return nil, seam.Invalidf("%s:// takes one host; for several use redis+sentinel://, redis+cluster:// or redlock://", a.scheme)
	}
	return redis.NewClient(o.Simple()), nil
}

// redisDatabase reads the database's number from the path, or from db.
func redisDatabase(p *params, path string) int {
	db, given := p.number("db")
	if path == "" {
		return db
	}
	n, err := strconv.ParseUint(path, 10, 31)
	if err != nil || given && int(n) != db {
		p.fail("the store URL's path must be one database number, such as /0; a prefix for keys is ?prefix=")
	}
	return int(n)
}

func redisOptions(a *address, config *tls.Config, dial Dialer) *redis.UniversalOptions {
	return &redis.UniversalOptions{
		Addrs:    a.hosts,
		Username: a.user,
		Password: a.password,
		Dialer:   redisDialer(config, dial),

		// The core retries, and knows how long each step is worth waiting for.
		ContextTimeoutEnabled: true,
		DialerRetries:         1,
		MaxRetries:            1,

		// These would add round trips, and a DNS look-up, to a command's start.
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled, EndpointType: maintnotifications.EndpointTypeNone},
	}
}

// redisDialer adds TLS to dial, since go-redis leaves that to a custom dialer.
func redisDialer(config *tls.Config, dial Dialer) Dialer {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	if config == nil {
		return dial
	}
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		config := config.Clone()
		if config.ServerName == "" {
			config.ServerName, _, _ = net.SplitHostPort(addr)
		}
		secure := tls.Client(conn, config)
		if err := secure.HandshakeContext(ctx); err != nil {
			_ = conn.Close()
			return nil, err
		}
		return secure, nil
	}
}
