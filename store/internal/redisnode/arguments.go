package redisnode

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/baton/baton/internal/core/seam"
)

// arguments builds the arguments of a call of steps. Putting a string in an
// interface allocates and putting a pointer there does not, so the texts share
// one buffer and go-redis is given pointers to them.
type arguments struct {
	list   []any
	texts  []string
	buffer strings.Builder
	start  int // where the unfinished text begins in buffer
}

// endText adds what has been written to the buffer since the last text.
func (a *arguments) endText() {
	a.texts = append(a.texts, a.buffer.String()[a.start:])
	a.list, a.start = append(a.list, &a.texts[len(a.texts)-1]), a.buffer.Len()
}

func (a *arguments) writeNumber(number int64) {
	var digits [20]byte
	a.buffer.Write(strconv.AppendInt(digits[:0], number, 10))
}

// writeBody writes what does not change in a claim, as claims.lua describes it.
func (a *arguments) writeBody(c *seam.Claim) {
	if c.Shared {
		a.buffer.WriteString("s ")
	} else {
		a.buffer.WriteString("x ")
	}
	for _, number := range [...]int64{int64(c.Weight), int64(c.Limit), c.Tick} {
		a.writeNumber(number)
		a.buffer.WriteByte(' ')
	}
	a.buffer.WriteString(c.Owner)
}

// stepsCall returns the call for steps of one slot, with the keys and arguments
// that call.lua and steps.lua list.
func (n *Node) stepsCall(ctx context.Context, steps []*seam.Step) *call {
	first := steps[0].Claim
	a := arguments{list: make([]any, 0, 14+len(n.header)+3*len(steps)), texts: make([]string, 0, 4+2*len(steps))}
	a.buffer.Grow(n.textSize(first) + (len(steps)-1)*n.keysSize(first))
	slot := n.sharedSlot(first.Name)
	shared := n.keysIn(slot)
	a.list = append(a.list, "evalsha", n.scripts.main.hash, 0, shared.vacant, shared.token, shared.epoch)
	for _, step := range steps {
		n.addLockKey(&a, step.Claim.Name)
		n.addQueueKey(&a, step.Claim.Name)
		if takesBack(step) {
			a.list = append(a.list, n.layout.keyOf(markKind, step.Claim.Name))
		}
	}
	a.list[2] = len(a.list) - 3
	a.list = append(a.list, n.header...)
	for rest := steps; len(rest) > 0; {
		length := 1
		for length < len(rest) && sameTerms(rest[0], rest[length]) {
			length++
		}
		n.addRun(&a, rest[:length])
		rest = rest[length:]
	}
	c := n.scripts.main.call(ctx, slot, a.list)
	c.once, c.writes = slices.ContainsFunc(steps, n.sendsOnce), true
	return c
}

// jobCall returns the call of a function of jobs.lua. Without arguments the call
// only checks the epoch.
func (n *Node) jobCall(ctx context.Context, slot uint16, keys []any, args ...any) *call {
	shared := n.keysIn(slot)
	command := slices.Concat([]any{"evalsha", n.scripts.main.hash, 3 + len(keys), shared.vacant, shared.token, shared.epoch}, keys, n.header)
	if len(args) > 0 {
		command = append(append(command, "job"), args...)
	}
	c := n.scripts.main.call(ctx, slot, command)
	c.writes = len(args) > 0
	return c
}

func takesBack(step *seam.Step) bool { return step.Op == seam.Renew && step.TakeBack.Token > 0 }

// sendsOnce reports whether go-redis must not repeat a step. A repeated Leave
// would find its own work, and report the claim as lost. Redlock repeats nothing:
// the other nodes make up for this one.
func (n *Node) sendsOnce(step *seam.Step) bool {
	return step.Op == seam.Leave || n.cfg.Mode == RedlockNode
}

// textSize estimates how many bytes of text a step of the claim has.
func (n *Node) textSize(c *seam.Claim) int { return n.keysSize(c) + len(c.Owner) + 20 }

// keysSize estimates how many of them are in its keys.
func (n *Node) keysSize(c *seam.Claim) int { return 2*len(n.layout.prefix) + 2*len(c.Name) + 20 }

func (n *Node) addLockKey(a *arguments, name string) {
	a.buffer.WriteString(n.layout.prefix)
	a.buffer.WriteString(name)
	a.endText()
}

// addQueueKey needs the name's lock key to be the latest text.
func (n *Node) addQueueKey(a *arguments, name string) {
	n.layout.writeKey(&a.buffer, slotOf(a.texts[len(a.texts)-1]), n.layout.queueKind, name)
	a.endText()
}

// sameTerms reports whether two steps differ only in their claims' names and ids.
func sameTerms(a, b *seam.Step) bool {
	x, y := a.Claim, b.Claim
	switch {
	case a.Op != b.Op, a.Op >= Vote, takesBack(a), takesBack(b):
		return false
	case a.Op == seam.Leave:
		return true
	}
	return x.TTL == y.TTL && x.Mode == y.Mode && x.Tick == y.Tick && x.Owner == y.Owner
}

// addRun adds the arguments of steps that have the same terms.
func (n *Node) addRun(a *arguments, steps []*seam.Step) {
	step := steps[0]
	op, creates := n.opName(step.Op)
	if takesBack(step) {
		op, creates = "keep", true
	}
	if a.list = append(a.list, op, len(steps)); step.Op != seam.Leave {
		a.addTerms(step, creates)
	}
	for _, step := range steps {
		a.list = append(a.list, &step.Claim.ID)
	}
}

func (a *arguments) addTerms(step *seam.Step, creates bool) {
	c := step.Claim
	a.writeNumber(c.TTL.Milliseconds())
	a.endText()
	if creates {
		a.writeBody(c)
	}
	a.endText()
	switch back := &step.TakeBack; {
	case takesBack(step):
		a.list = append(a.list, &back.Token, &back.Epoch, &back.Tick)
	case step.Op == Vote, step.Op == Bid, step.Op == Adopt:
		a.list = append(a.list, (*int64)(c.Data.(*Token)))
	default:
		a.list = append(a.list, "")
	}
}

// opName returns the script's name for an op, and whether the op can create a
// claim. The name is already an interface, which a constant is for free.
func (n *Node) opName(op seam.Op) (name any, creates bool) {
	switch {
	case op == seam.Join:
		return "join", true
	case op == seam.Try, op == Vote:
		return "try", true
	case op == Bid:
		return "bid", true
	case op == seam.Leave:
		return "leave", false
	case op == Adopt:
		return "adopt", false
	case n.extends(op):
		return "renew", false
	}
	return "poll", false
}

// sharedSlot returns the slot of the keys that a name shares with others: its own on
// Cluster, and otherwise 0.
func (n *Node) sharedSlot(name string) uint16 {
	if n.cluster == nil {
		return 0
	}
	return n.layout.slotOf(name)
}

// keysIn returns the keys that the names of a slot share, or without Cluster all names.
func (n *Node) keysIn(slot uint16) sharedKeys {
	if n.cluster == nil {
		return n.layout.shared
	}
	return sharedKeys{vacant: n.layout.key(slot, vacantKind, ""), token: n.layout.key(slot, tokenKind, ""), epoch: n.layout.key(slot, epochKind, "")}
}

// recordKey returns the key of the epoch's record for a slot.
func (n *Node) recordKey(slot uint16) string {
	if n.cluster == nil {
		return n.layout.shared.epoch.(string)
	}
	return n.layout.key(slot, epochKind, "")
}
