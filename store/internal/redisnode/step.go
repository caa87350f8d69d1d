package redisnode

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/baton/baton/internal/seam"
)

// The steps that only Redlock takes. The Data of their claim is a [Token].
const (
	// Vote is a Try that grants the proposed token if it can. A Busy answer
	// has the Poll after which to ask again.
	Vote seam.Op = iota + 128
	// Bid is a Vote that, if it fails, has the release reported to Freed.
	Bid
	// Settle gives a held claim its final token, and raises the last token to it.
	Settle
)

// Token is the Data of a claim: the token that a Redlock step proposes or
// settles on, or else the one that the restart guard has let through.
type Token int64

// holdsBack reports whether the restart guard can hold back a stored grant.
// Steps then write the Data of their claims, under mu.
func (n *Node) holdsBack() bool { return n.cfg.Guard != 0 && n.cfg.Freed == nil }

func (n *Node) tokenOf(c *seam.Claim) Token {
	if n.holdsBack() {
		n.mu.Lock()
		defer n.mu.Unlock()
	}
	token, _ := c.Data.(Token)
	return token
}

// The answers of steps.lua that are not tokens.
const (
	answerGone, answerLeft, answerFull = 0, -1, -2
	answerWaiting, answerBusy          = 1, 2
)

// deafPoll is how often the first waiter asks if wake-ups are not permitted.
const deafPoll = 50 * time.Millisecond

// send makes one round trip for the steps, and reports whether it was answered.
func (n *Node) send(ctx context.Context, server redis.UniversalClient, steps []*seam.Step) (answered bool) {
	groups := bySlot(n, steps, func(s *seam.Step) string { return s.Claim.Name })
	calls := make([]*call, len(groups))
	for i, group := range groups {
		calls[i] = n.stepsCall(ctx, group)
	}
	replicate := false
	for _, step := range steps {
		replicate = replicate || step.Op != seam.Leave
	}
	n.exec(ctx, server, calls, replicate)
	for i, c := range calls {
		answers, err := c.Slice()
		if err == nil && len(answers) != len(groups[i]) {
			err = errBadReply
		}
		answered = answered || err == nil
		moved := n.moved(ctx, err)
		err = n.fail(server, err)
		for j, step := range groups[i] {
			switch {
			case moved:
				n.entry.Add(step)
			case err != nil:
				step.Done(seam.Result{}, err)
			default:
				n.finish(server, step, answers[j], c.unreplicated)
			}
		}
	}
	return answered
}

func (n *Node) stepsCall(ctx context.Context, steps []*seam.Step) *call {
	args := stepsScript.start(2+2*len(steps), len(n.header)+5*len(steps))
	args = append(args, n.sharedKey(tokenKind, steps[0].Claim.Name), n.sharedKey(vacantKind, steps[0].Claim.Name))
	for _, step := range steps {
		lock := n.layout.prefix + step.Claim.Name
		args = append(args, lock, n.layout.key(slotOf(lock), queueKind, step.Claim.Name))
	}
	args = append(args, n.header...)
	// A repeated Leave would find its own work, and report the claim as lost.
	// Redlock repeats nothing: the other nodes make up for this one.
	once := n.cfg.Freed != nil
	for _, step := range steps {
		args = n.appendStep(args, step)
		once = once || step.Op == seam.Leave
	}
	c := stepsScript.call(ctx, args)
	c.once = once
	return c
}

// appendStep appends a step's arguments, as batch.lua lists them. Only a step
// that can create a claim has a body.
func (n *Node) appendStep(args []any, step *seam.Step) []any {
	c := step.Claim
	id, ttl := &c.ID, c.TTL.Milliseconds()
	token := n.tokenOf(c)
	switch {
	case step.Op == seam.Leave:
		return append(args, "leave", id)
	case step.Op == seam.Join:
		return append(args, "join", id, ttl, body(c), "")
	case step.Op == seam.Try:
		return append(args, "try", id, ttl, body(c), "")
	case step.Op == Vote:
		return append(args, "try", id, ttl, body(c), int64(token))
	case step.Op == Bid:
		return append(args, "bid", id, ttl, body(c), int64(token))
	case step.Op == Settle:
		return append(args, "settle", id, ttl, "", int64(token))
	case n.extends(step.Op):
		return append(args, "renew", id, ttl, "", int64(token))
	}
	return append(args, "poll", id, ttl, "", int64(token))
}

// extends reports whether an op restarts the TTL. With replicas a Poll does:
// WAIT proves nothing unless its own connection has written.
func (n *Node) extends(op seam.Op) bool {
	return op != Settle && (op != seam.Poll || n.cfg.Replicas > 0)
}

func (n *Node) finish(server redis.UniversalClient, step *seam.Step, answer any, unreplicated error) {
	result, err := n.result(answer)
	switch result.State {
	case seam.Held, seam.Waiting:
		if unreplicated != nil {
			// The Leave that follows a failed acquire rolls it back. One sent from
			// here could undo a repeat of this step that has since succeeded.
			result, err = seam.Result{}, unreplicated
		} else if n.extends(step.Op) {
			result.TTL = step.Claim.TTL
		}
	case seam.Gone:
		if step.Op == seam.Leave && step.Again {
			result.State = seam.Left
		}
	}
	if result.State == seam.Held && n.holdsBack() {
		n.mu.Lock()
		step.Claim.Data = Token(result.Token)
		n.mu.Unlock()
	}
	step.Done(result, n.fail(server, err))
	if result.State == seam.Waiting || result.State == seam.Busy && step.Op == Bid {
		n.wake.start()
	}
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
		var v [4]int64
		for i := range min(len(a), len(v)) {
			v[i], _ = a[i].(int64)
		}
		if v[0] == answerWaiting || v[0] == answerBusy {
			return n.notYet(v[0] == answerBusy, int(v[1]), millis(v[2]), millis(v[3])), nil
		}
	}
	return seam.Result{}, errBadReply
}

func (n *Node) notYet(busy bool, ahead int, expiry, guarded time.Duration) seam.Result {
	r := seam.Result{State: seam.Waiting, Poll: seam.PollAfter(ahead, expiry)}
	if busy {
		r.State = seam.Busy
	}
	if n.wake.refused.Load() {
		r.Poll = min(r.Poll, deafPoll*time.Duration(1+ahead))
	}
	if guarded > 0 {
		r.Poll = min(r.Poll, guarded)
		r.Reason = "the restart guard holds back grants: Redis started recently, and may have forgotten a live claim"
	}
	return r
}

func millis(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }
