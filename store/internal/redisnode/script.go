package redisnode

import (
	"context"
	_ "embed" // for the scripts
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed batch.lua
	batchLua string
	//go:embed queue.lua
	queueLua string
	//go:embed steps.lua
	stepsLua string
	//go:embed read.lua
	readLua string
	//go:embed mark.lua
	markLua string
	//go:embed forget.lua
	forgetLua string

	stepsScript  = newScript(batchLua + queueLua + stepsLua)
	readScript   = newScript(readLua)
	markScript   = newScript(markLua)
	forgetScript = newScript(forgetLua)
)

type script struct{ source, hash any }

func newScript(source string) *script {
	return &script{source: source, hash: redis.NewScript(source).Hash()}
}

// call is one run of a script, on keys of one slot.
type call struct {
	*redis.Cmd
	script *script
	key    string // any of its keys

	// once keeps go-redis from repeating the call after a lost reply.
	once bool

	// unreplicated is set if too few replicas acknowledged what it wrote.
	unreplicated error
}

// NoRetry is how go-redis asks whether it may repeat a command.
func (c *call) NoRetry() bool { return c.once }

// start returns the start of a call's arguments, with room for the rest.
func (s *script) start(keys, args int) []any {
	return append(make([]any, 0, 3+keys+args), "evalsha", s.hash, keys)
}

func (s *script) call(ctx context.Context, args []any) *call {
	key, _ := args[3].(string)
	return &call{Cmd: redis.NewCmd(ctx, args...), script: s, key: key}
}

// exec makes calls to one server, and leaves the outcome in each. If replicate
// is set, it also waits for the configured number of replicas.
func (n *Node) exec(ctx context.Context, server redis.UniversalClient, calls []*call, replicate bool) {
	n.pipeline(ctx, server, calls, replicate)
	var unknown []*call
	for _, c := range calls {
		if err := c.Err(); err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") {
			args := slices.Clone(c.Args())
			args[0], args[1] = "eval", c.script.source
			c.Cmd = redis.NewCmd(ctx, args...)
			unknown = append(unknown, c)
		}
	}
	if len(unknown) > 0 {
		n.pipeline(ctx, server, unknown, replicate)
	}
}

func (n *Node) pipeline(ctx context.Context, server redis.UniversalClient, calls []*call, replicate bool) {
	replicate = replicate && n.cfg.Replicas > 0
	if len(calls) == 1 && !replicate {
		calls[0].SetErr(server.Process(ctx, calls[0]))
		return
	}
	pipe := server.Pipeline()
	for _, c := range calls {
		_ = pipe.Process(ctx, c) // only queues it
	}
	if !replicate {
		_, _ = pipe.Exec(ctx) // each call has its own error
		return
	}
	// WAIT covers only the writes of its own connection, hence the pipeline.
	wait := pipe.Do(ctx, "wait", n.cfg.Replicas, replicaPatience(ctx).Milliseconds())
	_, _ = pipe.Exec(ctx)
	acks, err := wait.Int()
	if err == nil && acks < n.cfg.Replicas {
		err = fmt.Errorf("%d of the %d required replicas acknowledged the write", acks, n.cfg.Replicas)
	}
	for _, c := range calls {
		c.unreplicated = err
	}
}

// replicaPatience is how long WAIT may block. It is never 0, which is for ever.
func replicaPatience(ctx context.Context) time.Duration {
	patience := time.Second
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/2)
	}
	return max(patience, time.Millisecond)
}
