package redisnode

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/internal/seam"
)

var errBadReply = errors.New("the script's reply is malformed")

// stepError is the failure of one step in a call that succeeded.
type stepError string

func (e stepError) Error() string { return string(e) }

// RedisError makes it a [redis.Error].
func (stepError) RedisError() {}

func says(err error, phrases ...string) bool {
	reply, ok := errors.AsType[redis.Error](err)
	for _, phrase := range phrases {
		if ok && strings.Contains(reply.Error(), phrase) {
			return true
		}
	}
	return false
}

func denied(err error) bool {
	return redis.IsAuthError(err) || says(err, "NOAUTH", "WRONGPASS", "NOPERM", "ERR AUTH", "DENIED",
		"The user executing the script", "ACL failure")
}

// redirected reports whether Cluster refused a call, unrun, because its slot
// has moved or is moving.
func redirected(err error) bool {
	return redis.HasErrorPrefix(err, "MOVED ") || redis.HasErrorPrefix(err, "ASK ") || redis.HasErrorPrefix(err, "TRYAGAIN")
}

// fail names the server in an error, and marks those that no retry will cure.
func (n *Node) fail(server redis.UniversalClient, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("redis %s: %w", Address(server), err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case denied(err):
		return seam.Denied(err)
	case n.cluster == nil && (redirected(err) || says(err, "CROSSSLOT")):
		return seam.Permanent(fmt.Errorf("%w; the server is part of a Cluster, so use redis+cluster:// or a ClusterClient", err))
	case says(err, "cluster support disabled"):
		return seam.Permanent(fmt.Errorf("%w; use redis:// or a plain Client", err))
	case untrusted, says(err, "BATON ", "WRONGTYPE", "DB index is out of range", "SELECT is not allowed", "unknown command"):
		return seam.Permanent(err)
	}
	return err
}

// Address describes where a client connects, without credentials.
func Address(client redis.UniversalClient) string {
	switch c := client.(type) {
	case interface{ Options() *redis.ClusterOptions }:
		return strings.Join(c.Options().Addrs, ",")
	case interface{ Options() *redis.Options }:
		if addr := c.Options().Addr; addr != "FailoverClient" {
			return addr
		}
		return "(Sentinel)"
	}
	return fmt.Sprintf("(%T)", client)
}
