package redisnode

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/internal/core/seam"
)

// The steps that only Redlock takes. The Data of their claim points to a [Token].
const (
	// Vote is a Try that grants the proposed token if it can. A Busy answer
	// has the Poll after which to ask again.
	Vote seam.Op = iota + 128
	// Bid is a Vote that, if it fails, has the release reported to [Config.Freed].
	Bid
	// Adopt gives a held claim its final token, and raises the last token to it.
	Adopt
)

// Token is the token that a Redlock step proposes or adopts.
type Token int64

// The answers of steps.lua that are not tokens.
const (
	answerGone, answerLeft, answerFull       = 0, -1, -2
	answerWaiting, answerBusy, answerGuarded = 1, 2, 3
)

// pollWithoutChannels is how often the first waiter asks if it may not subscribe.
const pollWithoutChannels = 50 * time.Millisecond

// send makes one round trip for the steps.
func (n *Node) send(ctx context.Context, server redis.UniversalClient, steps []*seam.Step) {
	if len(steps) == 1 && n.sendLone(ctx, server, steps) {
		return
	}
	groups, calls := [][]*seam.Step{steps}, make([]*call, 0, 1)
	if n.cluster != nil {
		groups = bySlot(n, steps, func(s *seam.Step) string { return s.Claim.Name })
	}
	for _, group := range groups {
		calls = append(calls, n.stepsCall(ctx, group))
	}
	acks := primaryOnly
	if slices.ContainsFunc(steps, func(s *seam.Step) bool { return s.Op != seam.Leave }) {
		acks = confirmed
	}
	n.commit(ctx, server, calls, acks)
	for i, c := range calls {
		n.finishCall(ctx, server, c, groups[i])
	}
}

// finishCall answers the steps of a call, or sends them again if their slot has moved.
func (n *Node) finishCall(ctx context.Context, server redis.UniversalClient, c *call, steps []*seam.Step) {
	answers, err := c.answers(), c.Err()
	if err == nil && len(answers) != len(steps) {
		err = errBadReply
	}
	n.reloadSlotsAfter(ctx, err)
	moved := n.moved(err)
	err = n.fail(server, err)
	for i, step := range steps {
		switch {
		case moved:
			n.entry.Add(step)
		case err != nil:
			step.Done(seam.Result{}, err)
		default:
			n.finish(server, step, answers[i], c)
		}
	}
}

// extends reports whether an op restarts the TTL. With replicas a Poll does:
// WAIT proves nothing unless its own connection has written.
func (n *Node) extends(op seam.Op) bool {
	return op != Adopt && (op != seam.Poll || n.cfg.Replicas > 0)
}

func (n *Node) finish(server redis.UniversalClient, step *seam.Step, answer any, c *call) {
	claim := step.Claim
	result, err := n.result(answer)
	switch {
	case result.State != seam.Held && result.State != seam.Waiting:
	case c.unconfirmed != nil:
		// The Leave that follows a failed acquire rolls it back. One sent from
		// here could undo a repeat of this step that has since succeeded.
		result, err = seam.Result{}, c.unconfirmed
	case !n.extends(step.Op):
	case result.State == seam.Held:
		result.TTL = claim.TTL
	default:
		result.TTL, result.ShortTTL = claim.WaitTTL(), claim.WaitTTL() < claim.TTL
	}
	if result.State == seam.Held || result.State == seam.Waiting {
		result.Epoch, result.Trust = c.status.epoch, n.guard
	}
	if result.State == seam.Waiting || result.State == seam.Busy {
		n.lonePause.Store(lonePause)
	}
	if result.State == seam.Waiting || result.State == seam.Busy && step.Op == Bid {
		n.wake.start()
	}
	if n.cfg.Mode == Redisson {
		n.followRedisson(server, claim, result.State == seam.Waiting && parseRefusal(answer).foreignHolder)
	}
	if result.State == seam.Held && n.outlastsGuard(step) {
		n.finishDetach(server, step, result)
		return
	}
	step.Done(result, n.fail(server, err))
}

func (n *Node) result(answer any) (seam.Result, error) {
	switch a := answer.(type) {
	case string:
		return seam.Result{}, stepError(a)
	case int64:
		switch {
		case a > 0:
			return seam.Result{State: seam.Held, Token: a}, nil
		case a == answerGone:
			return seam.Result{State: seam.Gone}, nil
		case a == answerLeft:
			return seam.Result{State: seam.Left}, nil
		case a == answerFull:
			return seam.Result{State: seam.Busy, Reason: fmt.Sprintf("the queue is full, with %d waiters", MaxWaiters)}, nil
		}
	case []any:
		if r := parseRefusal(a); r.state != 0 {
			return n.notYet(r), nil
		}
	}
	return seam.Result{}, errBadReply
}

// refusal is the script's answer to a claim that does not hold.
type refusal struct {
	state         seam.State // Waiting, Busy or Guarded; zero if the answer is something else
	ahead         int
	expiry        time.Duration // until the first claim ahead expires, or the guard ends
	foreignHolder bool
	cause         string // of the guard
}

func parseRefusal(answer any) refusal {
	list, _ := answer.([]any)
	var v [4]int64
	for i := range min(len(list), len(v)) {
		v[i], _ = list[i].(int64)
	}
	r := refusal{ahead: int(v[1]), expiry: millis(v[2]), foreignHolder: v[3] == 1}
	switch v[0] {
	case answerWaiting:
		r.state = seam.Waiting
	case answerBusy:
		r.state = seam.Busy
	case answerGuarded:
		r = refusal{state: seam.Guarded, expiry: millis(v[1])}
		r.cause, _ = list[len(list)-1].(string)
	}
	return r
}

func (n *Node) notYet(r refusal) seam.Result {
	if r.state == seam.Guarded {
		return seam.Result{State: seam.Guarded, GuardLeft: r.expiry, Reason: r.cause}
	}
	result := seam.Result{State: r.state, Poll: seam.PollAfter(r.ahead, r.expiry)}
	if n.wake.refused.Load() {
		result.Poll = min(result.Poll, pollWithoutChannels*time.Duration(1+r.ahead))
	}
	return result
}

func millis(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }
