package redisnode

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/internal/seam"
)

// info holds the fields of INFO.
type info map[string]string

// readInfo returns no fields, and no error, if the user may not read them.
func (n *Node) readInfo(ctx context.Context, server redis.UniversalClient, section string) (info, error) {
	text, err := server.Info(ctx, section).Result()
	if err != nil && !says(err, "NOPERM", "unknown command") {
		return nil, n.fail(server, err)
	}
	fields := info{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields, nil
}

func (i info) evicts() bool {
	return i["maxmemory_policy"] != "" && i["maxmemory_policy"] != "noeviction" && i["maxmemory"] != "0"
}

func (n *Node) warnOfEviction(ctx context.Context, server redis.UniversalClient) {
	if memory, _ := n.readInfo(ctx, server, "memory"); memory.evicts() {
		n.warn.Do(func() {
			n.cfg.Log.Warn("Redis can evict a held lock when its memory is full; set maxmemory-policy to noeviction",
				"server", Address(server), "policy", memory["maxmemory_policy"])
		})
	}
}

// Diagnose implements [seam.Driver].
func (n *Node) Diagnose(ctx context.Context) (seam.Diagnosis, error) {
	servers, err := n.servers(ctx)
	if err != nil {
		return seam.Diagnosis{}, err
	}
	d := seam.Diagnosis{Server: "Redis", Polls: !n.wake.mayListen(ctx)}
	for _, server := range servers {
		i, err := n.readInfo(ctx, server, "default")
		if err != nil {
			return seam.Diagnosis{}, err
		}
		if v := i["valkey_version"]; v != "" {
			d.Server = "Valkey " + v
		} else if v := i["redis_version"]; v != "" {
			d.Server = "Redis " + v
		}
		fsync := server.ConfigGet(ctx, "appendfsync").Val()["appendfsync"] // "" if it may not be read
		for _, risk := range n.risks(i, fsync) {
			if !slices.ContainsFunc(d.Risks, func(r seam.Risk) bool { return r.Problem == risk.Problem }) {
				d.Risks = append(d.Risks, risk)
			}
		}
	}
	d.Clock, _ = n.Clock(ctx) // zero if it may not be read
	return d, nil
}

// Clock returns the time by one of the servers.
func (n *Node) Clock(ctx context.Context) (time.Time, error) {
	server, err := n.serverOf(ctx, n.layout.prefix+aux)
	if err != nil {
		return time.Time{}, err
	}
	return server.Time(ctx).Result()
}

func (n *Node) risks(i info, fsync string) (risks []seam.Risk) {
	add := func(problem, fix string, promises ...string) {
		risks = append(risks, seam.Risk{Problem: problem, Fix: fix, Promises: promises})
	}
	if i["role"] == "slave" || i["role"] == "replica" {
		add("the server is a replica, so it grants nothing", "connect to the primary, or through Sentinel")
	}
	if i["cluster_enabled"] == "1" && n.cluster == nil {
		add("the server is part of a Cluster, so it grants nothing to a plain client", "use redis+cluster://")
	}
	if i.evicts() {
		add(fmt.Sprintf("maxmemory-policy is %s, so a full server can drop a held lock", i["maxmemory_policy"]),
			"set maxmemory-policy to noeviction", "P1", "P4")
	}
	const durable = "set appendonly yes and appendfsync always"
	switch forgets := i["aof_enabled"] == "0" || fsync != "" && fsync != "always"; {
	case forgets && n.cfg.Guard == 0:
		add("the server does not persist every write, so a restart can forget a held lock or a Once mark",
			durable+"; or, for locks alone, add ?restart_guard= with your longest TTL", "P1", "P4")
	case forgets:
		add("the server does not persist every write, so a restart can forget a Once mark", durable)
	}
	switch replicas, err := strconv.Atoi(i["connected_slaves"]); {
	case err != nil:
	case replicas < n.cfg.Replicas:
		add(fmt.Sprintf("%d replicas are connected and %d are required, so nothing is granted", replicas, n.cfg.Replicas),
			"connect more replicas, or lower ?replicas=")
	case replicas > n.cfg.Replicas && n.cfg.Freed == nil:
		add(fmt.Sprintf("a grant waits for %d of %d replicas, so a failover can forget a held lock", n.cfg.Replicas, replicas),
			fmt.Sprintf("add ?replicas=%d, or use Redlock", replicas), "P1", "P4")
	}
	return risks
}

// Identity returns values that two nodes share if they are one server, parts of
// one Cluster, or a primary and its replica, each with what it shows.
func (n *Node) Identity(ctx context.Context) (map[string]string, error) {
	server, err := n.serverOf(ctx, n.layout.prefix+aux)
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

// SameServer is what the closest match of two identities shows.
const SameServer = "the same server"
