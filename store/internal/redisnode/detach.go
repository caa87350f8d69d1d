package redisnode

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/internal/core/seam"
)

// outlastsGuard reports whether a step detaches a claim that would still be valid
// after a guard. Nobody takes such a claim back, so the server must not forget it.
func (n *Node) outlastsGuard(step *seam.Step) bool {
	return step.MakesHandle() && n.guard > 0 && step.Claim.TTL > n.guard
}

// finishDetach answers a step once its claim is on disk and on the replicas.
func (n *Node) finishDetach(server redis.UniversalClient, step *seam.Step, result seam.Result) {
	started := n.background(time.Until(step.Deadline), func(ctx context.Context) {
		if err := n.awaitDurable(ctx, server, step.Claim, result.Epoch); err != nil {
			step.Done(seam.Result{}, err)
			return
		}
		step.Done(result, nil)
	})
	if !started {
		step.Done(seam.Result{}, seam.ErrDriverClosed)
	}
}

func (n *Node) awaitDurable(ctx context.Context, server redis.UniversalClient, claim *seam.Claim, epoch int64) error {
	i, err := n.readInfo(ctx, server, "default")
	if err != nil {
		return err
	}
	slot, replicas := n.sharedSlot(claim.Name), i.number("connected_slaves")
	if i["aof_enabled"] == "0" && replicas == 0 {
		return seam.Invalidf("redis %s has no append-only file and no replica, so a restart would free a handle whose TTL of %v is above the restart guard of %v; "+
			"set appendonly yes, add a replica, or use a shorter TTL or a longer restart_guard", Address(server), claim.TTL, n.guard)
	}
	// A user who cannot count the replicas still gives one the time to get the claim.
	if unknown := i["connected_slaves"] == ""; replicas > 0 || unknown {
		c, err := n.touch(ctx, server, slot, epoch, "wait", max(replicas, 1), waitTimeout(ctx, time.Second/2))
		if err == nil && !unknown && !withheld(c.wait.Err()) {
			err = c.acknowledgedBy(replicas)
		}
		if err != nil {
			return n.fail(server, err)
		}
	}
	if i["aof_enabled"] == "0" {
		return nil
	}
	return n.fail(server, n.awaitDisk(ctx, server, slot, epoch))
}

var errNotOnDisk = errors.New("the claim has not reached the disk; a handle needs appendfsync everysec or always")

// awaitDisk waits until the append-only file has been synced.
func (n *Node) awaitDisk(ctx context.Context, server redis.UniversalClient, slot uint16, epoch int64) error {
	c, err := n.touch(ctx, server, slot, epoch, "waitaof", 1, 0, waitTimeout(ctx, 2*time.Second))
	switch {
	case err != nil:
		return err
	case says(c.wait.Err(), "appendonly is disabled"): // a user without INFO finds out only here
		return nil
	case withheld(c.wait.Err()): // WAITAOF came with Redis 7.2
		if err := n.watchDisk(ctx, server); err != nil {
			return err
		}
		_, err := n.touch(ctx, server, slot, epoch) // in case the server was replaced meanwhile
		return err
	}
	synced, err := c.wait.Int64Slice()
	if err == nil && (len(synced) == 0 || synced[0] == 0) {
		return errNotOnDisk
	}
	return err
}

// watchDisk follows INFO until the writes so far have been synced. With appendfsync
// everysec, Redis starts a sync in each second of its clock that has something new, and
// while one is going on it keeps further writes in memory.
func (n *Node) watchDisk(ctx context.Context, server redis.UniversalClient) error {
	const pause, longestInMemory = 20 * time.Millisecond, 2100 * time.Millisecond
	latest, err := n.readInfo(ctx, server, "default")
	switch policy, pauses := syncSettings(ctx, server); {
	case err != nil, policy == "always" && !pauses:
		return err
	case policy == "no", pauses && latest.number("aof_rewrite_in_progress")+latest.number("rdb_bgsave_in_progress") > 0:
		return errNotOnDisk
	case latest["aof_enabled"] == "": // the user may not run INFO
		if !seam.Sleep(ctx, longestInMemory) {
			return errNotOnDisk
		}
		return nil
	}
	// Wait until the writes are in the file, and any sync that began before them has ended.
	// Then wait for the next second's sync to begin and end. Each wait starts with a new
	// reading, because a sync can begin just after the last one.
	await := func(done func() bool) {
		for err == nil {
			if !seam.Sleep(ctx, pause) {
				err = errNotOnDisk
			} else if latest, err = n.readInfo(ctx, server, "default"); done() {
				return
			}
		}
	}
	noSync := func() bool { return latest.number("aof_pending_bio_fsync") == 0 }
	end := latest.number("aof_current_size") + latest.number("aof_buffer_length")
	await(func() bool {
		return latest.number("aof_buffer_length") == 0 || latest.number("aof_current_size") >= end
	})
	await(noSync)
	second := latest.number("uptime_in_seconds")
	await(func() bool { return latest.number("uptime_in_seconds") != second })
	await(noSync)
	return err
}
