package redisnode

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/internal/core/seam"
)

//go:embed lua
var luaFiles embed.FS

func lua(name string) string {
	text, err := luaFiles.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err) // the files are compiled in
	}
	return string(text)
}

// scripts are a node's scripts. All writes of claims and jobs go through main, or
// through the three small ones that stand in for it; see lone.go.
type scripts struct{ main, loneJoin, loneLeave, loneBusy, setEpoch, dateNode *script }

func (n *Node) newScripts() scripts {
	constants := fmt.Sprintf("local REDLOCK, REDISSON, CLUSTER, GUARD, GUARD_TTL, MAX_WAITERS, MAX_WAIT_TTL = %t, %t, %t, %d, %t, %d, %d\n",
		n.cfg.Mode == RedlockNode, n.cfg.Mode == Redisson, n.cluster != nil, n.guard.Milliseconds(), n.cfg.Guard == seam.GuardTTL,
		MaxWaiters, seam.MaxWaitTTL.Milliseconds())
	return scripts{
		main: newScript(constants + lua("call") + lua("epoch") + lua("mutex") +
			"local function defineQueue()\n" + lua("claims") + lua("queue") + "end\n" +
			"local function defineJobs(queueStep)\n" + lua("jobs") + "end\n" + lua("steps")),
		loneJoin:  newScript(constants + lua("lonejoin")),
		loneLeave: newScript(lua("loneleave")),
		loneBusy:  newScript(constants + lua("call") + lua("mutex") + lua("lonebusy")),
		setEpoch:  newScript(constants + lua("setepoch")),
		dateNode:  newScript(lua("datenode")),
	}
}

// script holds its strings as interfaces, which is how calls take them.
type script struct{ source, hash any }

func newScript(source string) *script {
	return &script{source: source, hash: redis.NewScript(source).Hash()}
}

// call is one run of a script, on keys of one slot.
type call struct {
	*redis.Cmd
	script *script
	slot   uint16 // 0 without Cluster
	writes bool   // it does more than check the epoch

	// once keeps go-redis from repeating the call after a lost reply.
	once bool

	// wait is the command that followed the call on its connection, if any did.
	wait *redis.Cmd

	// status is what the main script said of the server; zero without a guard.
	status status

	// unconfirmed is set if what the call granted, renewed or marked does not count.
	unconfirmed error
}

// NoRetry is how go-redis asks whether it may repeat a command.
func (c *call) NoRetry() bool { return c.once }

// call returns the call for a whole EVALSHA command.
func (s *script) call(ctx context.Context, slot uint16, command []any) *call {
	return &call{Cmd: redis.NewCmd(ctx, command...), script: s, slot: slot}
}

// reset makes a call ready to be sent again.
func (c *call) reset(ctx context.Context) {
	args := slices.Clone(c.Args())
	args[0], args[1] = "evalsha", c.script.hash
	c.Cmd = redis.NewCmd(ctx, args...)
}

// setHint sets the first argument of the main script; see epoch.lua.
func (c *call) setHint(hint any) {
	args := c.Args()
	args[3+args[2].(int)] = hint
}

// answers returns the answers to the steps of a call.
func (c *call) answers() []any {
	if list, ok := c.Val().([]any); ok {
		return list
	}
	return []any{c.Val()} // from a small script
}

// number returns the answer to a call that has only one. Of an answer that is a list,
// it returns the number that the list starts with.
func (c *call) number() (int64, error) {
	if err := c.Err(); err != nil {
		return 0, err
	}
	if answers := c.answers(); len(answers) == 1 {
		if list, ok := answers[0].([]any); ok && len(list) > 0 {
			answers = list
		}
		switch answer := answers[0].(type) {
		case int64:
			return answer, nil
		case string:
			return 0, stepError(answer)
		}
	}
	return 0, errBadReply
}

// acknowledgement says what must follow a call before its answers count.
type acknowledgement uint8

const (
	primaryOnly acknowledgement = iota

	// confirmed needs the replicas that [Config.Replicas] asks for, and a proof that
	// the server has not been replaced; see primary.go.
	confirmed
)

// commit makes calls of the main script to one server, and leaves the outcome in each.
func (n *Node) commit(ctx context.Context, server redis.UniversalClient, calls []*call, acks acknowledgement) {
	var wait []any
	if acks == confirmed && n.cfg.Replicas > 0 {
		wait = []any{"wait", n.cfg.Replicas, waitTimeout(ctx, time.Second)}
	}
	n.exec(ctx, server, calls, wait)
	if acks != confirmed {
		return
	}
	var proof error
	for _, c := range calls {
		if c.Err() != nil {
			continue
		}
		if wait != nil {
			c.unconfirmed = c.acknowledgedBy(int64(n.cfg.Replicas))
		}
		if c.unconfirmed == nil && proof == nil && n.needsProof(c.status) {
			proof = n.provePrimary(ctx, server, c)
		}
		c.unconfirmed = errors.Join(c.unconfirmed, proof)
	}
}

// acknowledgedBy returns an error unless the WAIT after the call counted so many replicas.
func (c *call) acknowledgedBy(required int64) error {
	replicas, err := c.wait.Int64()
	if err == nil && replicas < required {
		return fmt.Errorf("%d of the %d required replicas acknowledged the write", replicas, required)
	}
	return err
}

// waitTimeout returns for how many ms WAIT may block. It is never 0, which is for ever.
func waitTimeout(ctx context.Context, longest time.Duration) int64 {
	if deadline, ok := ctx.Deadline(); ok {
		longest = min(longest, time.Until(deadline)/2)
	}
	return max(longest.Milliseconds(), 1)
}

// load makes calls to one server, and sends the source of a script that the server
// does not have. If wait is not nil, that command follows them.
func (n *Node) load(ctx context.Context, server redis.UniversalClient, calls []*call, wait []any) {
	pipeline(ctx, server, calls, wait)
	var unknown []*call
	for _, c := range calls {
		if err := c.Err(); err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") {
			c.reset(ctx)
			c.Args()[0], c.Args()[1] = "eval", c.script.source
			if c.script == n.scripts.main {
				c.setHint("cold")
				n.stateOf(server).cold.Store(true)
			}
			unknown = append(unknown, c)
		}
	}
	if len(unknown) > 0 {
		n.loggedIn.Store(true)
		pipeline(ctx, server, unknown, wait)
	} else if !n.loggedIn.Load() && calls[0].Err() == nil {
		n.loggedIn.Store(true)
	}
}

func pipeline(ctx context.Context, server redis.UniversalClient, calls []*call, wait []any) {
	if len(calls) == 1 && wait == nil {
		calls[0].SetErr(server.Process(ctx, calls[0]))
		return
	}
	pipe := server.Pipeline()
	for _, c := range calls {
		_ = pipe.Process(ctx, c) // only queues it
	}
	if wait != nil {
		// WAIT covers only the writes of its own connection, hence the pipeline.
		command := pipe.Do(ctx, wait...)
		for _, c := range calls {
			c.wait = command
		}
	}
	_, _ = pipe.Exec(ctx) // each call has its own error
}
