package redisnode

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/baton/baton/internal/seam"
)

// ErrForeign refuses the eviction of a holder that Baton did not write.
var ErrForeign = seam.Permanent(errors.New("the holder is not Baton's, so Baton leaves its key alone"))

// Mark implements [seam.Driver].
func (n *Node) Mark(ctx context.Context, claim *seam.Claim) (seam.MarkResult, error) {
	return n.MarkAs(ctx, claim, claim.ID)
}

// MarkAs is Mark for a claim that is stored under another id than its own.
func (n *Node) MarkAs(ctx context.Context, claim *seam.Claim, storedID string) (seam.MarkResult, error) {
	args := append(markScript.start(4, 3), n.sharedKey(vacantKind, claim.Name))
	c := markScript.call(ctx, append(n.appendKeys(args, claim.Name), storedID, claim.ID, claim.Tick))
	if err := n.run(ctx, true, c); err != nil {
		return 0, err
	}
	switch answer, _ := c.Int(); answer {
	case 1:
		return seam.Marked, nil
	case 2:
		return seam.Passed, nil
	case 3:
		return seam.NotHeld, nil
	}
	return 0, n.fail(n.cfg.Client, errBadReply)
}

// Forget implements [seam.Driver].
func (n *Node) Forget(ctx context.Context, name string) error {
	mark := n.layout.key(slotOf(n.layout.prefix+name), markKind, name)
	return n.run(ctx, false, forgetScript.call(ctx, append(forgetScript.start(2, 0), n.sharedKey(vacantKind, name), mark)))
}

// Evict implements [seam.Driver].
func (n *Node) Evict(ctx context.Context, name, id string) (bool, error) {
	// Only an id that was read from the store reaches the script, where one
	// with a space or a star would match the wrong record.
	queue, err := n.Read(ctx, name)
	if err != nil || !slices.ContainsFunc(queue.Entries, func(e seam.Entry) bool { return e.ID == id }) {
		return false, err
	}
	if id == ForeignID {
		return false, ErrForeign
	}
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(time.Minute)
	}
	var left bool
	done := make(chan error, 1)
	n.Submit(&seam.Step{Op: seam.Leave, Claim: &seam.Claim{Name: name, ID: id}, Deadline: deadline, Done: func(r seam.Result, err error) {
		left = r.State == seam.Left
		done <- err
	}})
	err = <-done
	return left, err
}
