package redisnode

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/internal/seam"
)

const (
	// quietLimit is how long a subscription may be silent before it is pinged,
	// and then before it is replaced. go-redis does not wait for its own pings.
	quietLimit = 3 * time.Second

	// refusedPause is how long until a user without channels asks again.
	refusedPause = time.Minute
)

// listener is a client's one subscription. It starts when a claim first waits.
type listener struct {
	node    *Node
	channel string
	refused atomic.Bool // whether the user may not subscribe
	once    sync.Once
	stop    context.CancelFunc
	wg      sync.WaitGroup
}

func newListener(n *Node, channel string) *listener {
	return &listener{node: n, channel: channel, stop: func() {}}
}

func (l *listener) start() {
	l.once.Do(func() {
		var ctx context.Context
		ctx, l.stop = context.WithCancel(context.Background())
		l.wg.Go(func() { l.run(ctx) })
	})
}

func (l *listener) close(ctx context.Context) {
	l.once.Do(func() {})
	l.stop()
	seam.Wait(ctx, &l.wg)
}

func (l *listener) run(ctx context.Context) {
	const shortest, longest = 10 * time.Millisecond, time.Second
	for pause := shortest; ; pause = min(2*pause, longest) {
		confirmed, err := l.listen(ctx)
		l.node.moved(ctx, err)
		switch {
		case confirmed:
			pause = shortest
		case denied(err):
			pause = refusedPause
			if !l.refused.Swap(true) {
				l.node.cfg.Log.Info("waiters poll, as this Redis user may not subscribe", "error", err)
				l.node.cfg.WakeAll()
			}
		}
		if !sleep(ctx, pause) {
			return
		}
	}
}

// listen delivers the messages of one subscription until it fails.
func (l *listener) listen(ctx context.Context) (confirmed bool, err error) {
	sub := l.node.cfg.Client.Subscribe(ctx, l.channel)
	defer sub.Close()
	defer context.AfterFunc(ctx, func() { _ = sub.Close() })() // a receive ignores its context
	for pinged := false; ; {
		message, err := sub.ReceiveTimeout(ctx, quietLimit)
		if errors.Is(err, os.ErrDeadlineExceeded) && confirmed && !pinged {
			err, pinged = sub.Ping(ctx), true
		} else {
			pinged = false
		}
		if err != nil {
			return confirmed, err
		}
		switch m := message.(type) {
		case *redis.Subscription:
			confirmed = true
			l.refused.Store(false)
			l.node.cfg.WakeAll()
		case *redis.Message:
			l.deliver(m.Payload)
		}
	}
}

func (l *listener) deliver(message string) {
	cfg := &l.node.cfg
	if cfg.Freed != nil {
		if name, ok := strings.CutPrefix(message, version+" "+cfg.Prefix); ok {
			cfg.Freed(name)
		}
		return
	}
	id, token, ok := parseGrant(message)
	if !ok {
		return
	}
	if cfg.Replicas > 0 || cfg.Guard != 0 {
		token = 0 // the releaser's step has not met this client's conditions
	}
	cfg.Wake(id, token)
}

// mayListen reports false if the user is refused a subscription.
func (l *listener) mayListen(ctx context.Context) bool {
	sub := l.node.cfg.Client.Subscribe(ctx, l.channel)
	defer sub.Close()
	_, err := sub.ReceiveTimeout(ctx, quietLimit)
	return !denied(err)
}
