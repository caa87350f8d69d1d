package redisnode

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/internal/core/seam"
)

// A step of an exclusive claim that travels alone can be done by a small script, which
// costs the server much less than the general one. Two are for a claim that meets no
// other, and one is for a busy mutex. If a small script declines, the step takes a second
// round trip.
//
// The small scripts do not check the epoch, so with a guard they serve only just
// after the general one has.

// lonePause is how many steps skip a small script after a sign that it would
// decline. It bounds the share of round trips that are wasted.
const lonePause = 64

// calmFor is how long after a check of the epoch the small scripts are sure to accept it.
const calmFor = 10 * time.Millisecond

// answerDeclined is how the small scripts say that they did nothing.
const answerDeclined int64 = 0

// smallCall returns the call of a small script for a step that travels alone, and the
// pause that begins if it declines. It returns nil if no small script suits.
func (n *Node) smallCall(ctx context.Context, steps []*seam.Step) (*call, *atomic.Int32) {
	step := steps[0]
	_, creates := n.opName(step.Op)
	if !creates && step.Op != seam.Leave || step.Claim.Shared || n.cfg.Mode == Redisson || n.cfg.Replicas > 0 {
		return nil, nil
	}
	until := time.Duration(n.calmUntil.Load())
	checked := func() bool { return n.guard == 0 || n.age() <= until }
	switch {
	case n.guard > 0 && until == 0:
	case !countDown(&n.lonePause):
		// Even without a recent check a Leave is safe here, since it grants nothing.
		if !creates || checked() {
			return n.loneCall(ctx, step), &n.lonePause
		}
	case n.cfg.Mode == Plain && step.Op != seam.Try && checked() && !countDown(&n.busyPause):
		c := n.stepsCall(ctx, steps)
		c.script, c.Args()[1] = n.scripts.loneBusy, n.scripts.loneBusy.hash
		return c, &n.busyPause
	}
	return nil, nil
}

// countDown takes a step off a pause, and reports whether it had any left.
func countDown(pause *atomic.Int32) bool { return pause.Load() > 0 && pause.Add(-1) >= 0 }

// sendLone offers the only step of a batch to a small script. It reports whether that has
// ended the step.
func (n *Node) sendLone(ctx context.Context, server redis.UniversalClient, steps []*seam.Step) bool {
	c, pause := n.smallCall(ctx, steps)
	if c == nil {
		return false
	}
	c.status.epoch = n.calmEpoch.Load()
	n.load(ctx, server, []*call{c}, nil)
	if c.Err() == nil && c.Val() == answerDeclined {
		pause.Store(lonePause)
		return false
	}
	n.finishCall(ctx, server, c, steps)
	return true
}

// loneCall returns the call of lonejoin.lua or loneleave.lua for a step.
func (n *Node) loneCall(ctx context.Context, step *seam.Step) *call {
	claim, leaves := step.Claim, step.Op == seam.Leave
	space := new(struct { // one allocation for all four
		arguments
		call       call
		listSpace  [12]any
		textsSpace [4]string
	})
	a := &space.arguments
	a.list, a.texts = space.listSpace[:3], space.textsSpace[:0]
	a.buffer.Grow(n.textSize(claim))
	n.addLockKey(a, claim.Name)
	slot := n.sharedSlot(claim.Name)
	script, shared := n.scripts.loneLeave, n.keysIn(slot)
	if !leaves {
		script = n.scripts.loneJoin
		if a.list = append(a.list, shared.token, shared.epoch); n.cfg.Mode != RedlockNode {
			n.addQueueKey(a, claim.Name)
		}
	}
	if n.cluster != nil {
		a.list = append(a.list, shared.vacant)
	}
	a.list[0], a.list[1], a.list[2] = "evalsha", script.hash, len(a.list)-3
	if a.list = append(a.list, &claim.ID); !leaves {
		a.writeNumber(claim.TTL.Milliseconds())
		a.endText()
		a.writeBody(claim)
		a.endText()
		if n.cfg.Mode == RedlockNode {
			a.list = append(a.list, (*int64)(claim.Data.(*Token)))
		}
	}
	space.call = call{Cmd: redis.NewCmd(ctx, a.list...), script: script, slot: slot, once: n.sendsOnce(step)}
	return &space.call
}
