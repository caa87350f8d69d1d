package redisnode

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/internal/core/seam"
)

// oldestMajor is the first major version of Redis that has the scripts' commands.
const oldestMajor = 6

// info holds the fields of INFO.
type info map[string]string

// readInfo returns no fields, and no error, if the user may not read them. It
// refuses a server that is too old.
func (n *Node) readInfo(ctx context.Context, server redis.UniversalClient, section string) (info, error) {
	text, err := server.Info(ctx, section).Result()
	if err != nil && !withheld(err) {
		return nil, n.fail(server, err)
	}
	fields := parseInfo(text)
	return fields, n.fail(server, fields.checkVersion())
}

func parseInfo(text string) info {
	fields := info{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields
}

// number returns the value of a field, or 0.
func (i info) number(field string) int64 {
	value, _ := strconv.ParseInt(i[field], 10, 64)
	return value
}

// persistsEveryWrite reports whether a crash of the server loses nothing that it
// has acknowledged. It reports false if the user may not read the settings.
func (i info) persistsEveryWrite(ctx context.Context, server redis.UniversalClient) bool {
	if i["aof_enabled"] != "1" {
		return false
	}
	policy, pauses := syncSettings(ctx, server)
	return policy == "always" && !pauses
}

// syncSettings returns appendfsync, or "" if the user may not read it, and whether the
// server stops syncing while it saves or rewrites in the background.
func syncSettings(ctx context.Context, server redis.UniversalClient) (policy string, pauses bool) {
	config := server.ConfigGet(ctx, "*appendfsync*").Val()
	return config["appendfsync"], config["no-appendfsync-on-rewrite"] == "yes"
}

var errTooOld = seam.Permanent(fmt.Errorf("upgrade it to %d.0 or later", oldestMajor))

func (i info) checkVersion() error {
	text, _, _ := strings.Cut(i["redis_version"], ".")
	if major, err := strconv.Atoi(text); err == nil && major < oldestMajor {
		return fmt.Errorf("the server is Redis %s; %w", i["redis_version"], errTooOld)
	}
	return nil
}

// Ping implements [seam.Driver].
func (n *Node) Ping(ctx context.Context) error {
	server, err := n.anyServer(ctx)
	if err != nil {
		return err
	}
	if err := server.Ping(ctx).Err(); err != nil && !says(err, "NOPERM") { // which only a user who has logged in is told
		return n.fail(server, err)
	}
	n.loggedIn.Store(true)
	// Locking needs no INFO, and some proxies close the connection on it.
	if _, err := n.readInfo(ctx, server, "server"); errors.Is(err, errTooOld) {
		return err
	}
	return nil
}

// SameServer is how two nodes are related if they have one run id.
const SameServer = "the same server"

// Identity returns ids that two nodes have in common if they are one server,
// parts of one Cluster, or a primary and its replica. It maps each id to that
// relation, in words. It is empty if the user may not run INFO.
func (n *Node) Identity(ctx context.Context) (map[string]string, error) {
	server, err := n.anyServer(ctx)
	if err != nil {
		return nil, err
	}
	i, err := n.readInfo(ctx, server, "default")
	if err != nil {
		return nil, err
	}
	identity := map[string]string{
		i["run_id"]:        SameServer,
		i["master_replid"]: "a primary and its replica, or replicas of one primary",
	}
	if i["cluster_enabled"] == "1" || n.cluster != nil {
		for line := range strings.Lines(server.ClusterNodes(ctx).Val()) {
			id, _, _ := strings.Cut(line, " ")
			identity[id] = "parts of one Cluster"
		}
	}
	delete(identity, "")
	return identity, nil
}
