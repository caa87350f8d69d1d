package mysqlstore

import (
	"encoding/hex"
	"fmt"
	"hash/crc32"

	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/store/internal/sqlqueue"
)

// This file writes the calls of the procedures in schema.sql. Their arguments are
// literals, because parameters would cost a round trip to prepare the statement.

// shards is the number of rows that lock names.
const shards = 16

func shardOf(name string) int { return int(crc32.ChecksumIEEE([]byte(name)) % shards) }

// shardsOf returns a number with a bit for the shard of each step's name.
func shardsOf(steps []sqlqueue.Step) (bits int) {
	for i := range steps {
		bits |= 1 << shardOf(nameOf(&steps[i]))
	}
	return bits
}

// ownText is an argument that the store has made itself, and that needs no escaping.
type ownText string

// call returns the statement that calls a procedure, with [shortLockWait].
func (d *dialect) call(procedure string, args ...any) string {
	size := 256 // for the short arguments
	for _, arg := range args {
		if data, ok := arg.([]byte); ok {
			size += hex.EncodedLen(len(data))
		}
	}
	text := fmt.Appendf(make([]byte, 0, size), shortLockWait+"CALL %s%s(", d.settings.Prefix, procedure)
	for _, arg := range args {
		switch arg := arg.(type) {
		case int, int64, bool:
			text = append(fmt.Append(text, arg), ',')
		case ownText:
			text = fmt.Appendf(text, "'%s',", arg)
		case []byte: // which may be long, and for which fmt is slow
			text = append(hex.AppendEncode(append(text, "x'"...), arg), "',"...)
		default:
			text = fmt.Appendf(text, "x'%x',", arg)
		}
	}
	text[len(text)-1] = ')'
	return string(text)
}

// callAny returns the statement that applies any batch. Its last five arguments are the
// strings that schema.sql describes.
func (d *dialect) callAny(batch sqlqueue.Batch, bulk string) string {
	steps := batch.Steps
	ops, numbers := make([]byte, len(steps)), make([]byte, 0, 72*len(steps))
	for i, s := range steps {
		ops[i] = s.Op[0]
		shared := 0
		if s.Shared {
			shared = 1
		}
		numbers = fmt.Appendf(numbers, "%d%10d%10d%12d%20d%19d", shared, s.Weight, s.Limit, s.TTL, s.Tick, s.Token)
	}
	return d.call("apply_many_v3", batch.Client, batch.Epoch, batch.GuardEnds, shardsOf(steps), seam.MaxWaitTTL.Microseconds(), bulk,
		ops, pad(steps, nameOf), pad(steps, idOf), pad(steps, ownerOf), ownText(numbers))
}

// callOne returns the statement that tries to apply a batch of one step.
func (d *dialect) callOne(batch sqlqueue.Batch) string {
	s := batch.Steps[0]
	return d.call("apply_one_v3", withTerms(s.Terms,
		batch.Client, batch.Epoch, seam.MaxWaitTTL.Microseconds(), s.Op[:1], shardOf(string(s.Name)), s.Name, s.ID)...)
}

// callJoins returns the statement that tries to apply a batch of joins of free names,
// all with the same terms.
func (d *dialect) callJoins(batch sqlqueue.Batch) string {
	return d.call("join_many_v3", withTerms(batch.Steps[0].Terms, append(claims(batch.Steps), batch.Epoch, shardsOf(batch.Steps))...)...)
}

// callLeaves returns the statement that tries to apply a batch of leaves that nobody waits for.
func (d *dialect) callLeaves(batch sqlqueue.Batch) string {
	return d.call("leave_many_v3", claims(batch.Steps)...)
}

// withTerms appends a step's owner, mode, tick and TTL to the arguments.
func withTerms(t sqlqueue.Terms, args ...any) []any {
	return append(args, t.Owner, t.Shared, t.Weight, t.Limit, t.Tick, t.TTL)
}

// claims returns the number of steps, the widths of a name and an id, and the names and ids.
func claims(steps []sqlqueue.Step) []any {
	names, ids := pad(steps, nameOf), pad(steps, idOf)
	return []any{len(steps), len(names) / len(steps), len(ids) / len(steps), names, ids}
}

func nameOf(s *sqlqueue.Step) string  { return string(s.Name) }
func idOf(s *sqlqueue.Step) string    { return s.ID }
func ownerOf(s *sqlqueue.Step) string { return string(s.Owner) }

// pad joins one field of each step, filled up with zero bytes to the longest.
func pad(steps []sqlqueue.Step, field func(*sqlqueue.Step) string) []byte {
	width := 0
	for i := range steps {
		width = max(width, len(field(&steps[i])))
	}
	padded := make([]byte, width*len(steps))
	for i := range steps {
		copy(padded[i*width:], field(&steps[i]))
	}
	return padded
}
