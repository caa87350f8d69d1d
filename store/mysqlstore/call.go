package mysqlstore

import (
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

// call returns the statement that applies any batch.
func (d *dialect) call(batch sqlqueue.Batch, bulk string) string {
	return fmt.Sprintf("CALL %sapply_many_v3('%s', %d, %d, %d, %d, '%s', %s)", d.settings.Prefix,
		batch.Client, batch.Epoch, batch.GuardEnds, shardsOf(batch.Steps), seam.MaxWaitTTL.Microseconds(), bulk, pack(batch.Steps))
}

// callOne returns the statement that tries to apply a batch of one step.
func (d *dialect) callOne(batch sqlqueue.Batch) string {
	s := batch.Steps[0]
	return fmt.Sprintf("CALL %sapply_one_v3('%s', %d, %d, '%c', %d, x'%x', x'%x', %s)", d.settings.Prefix,
		batch.Client, batch.Epoch, seam.MaxWaitTTL.Microseconds(), s.Op[0], shardOf(string(s.Name)), string(s.Name), s.ID, terms(s.Terms))
}

// callJoins returns the statement that tries to apply a batch of joins of free names,
// all with the same terms.
func (d *dialect) callJoins(batch sqlqueue.Batch) string {
	return fmt.Sprintf("CALL %sjoin_many_v3(%s, %d, %d, %s)", d.settings.Prefix,
		claims(batch.Steps), batch.Epoch, shardsOf(batch.Steps), terms(batch.Steps[0].Terms))
}

// callLeaves returns the statement that tries to apply a batch of leaves that nobody waits for.
func (d *dialect) callLeaves(batch sqlqueue.Batch) string {
	return fmt.Sprintf("CALL %sleave_many_v3(%s)", d.settings.Prefix, claims(batch.Steps))
}

func terms(t sqlqueue.Terms) string {
	return fmt.Sprintf("x'%x', %t, %d, %d, %d, %d", string(t.Owner), t.Shared, t.Weight, t.Limit, t.Tick, t.TTL)
}

// claims returns the number of steps, the widths of a name and an id, and the names and ids.
func claims(steps []sqlqueue.Step) string {
	names, ids := pad(steps, nameOf), pad(steps, idOf)
	return fmt.Sprintf("%d, %d, %d, x'%x', x'%x'", len(steps), len(names)/len(steps), len(ids)/len(steps), names, ids)
}

// pack returns the five strings that schema.sql describes.
func pack(steps []sqlqueue.Step) string {
	ops, numbers := make([]byte, len(steps)), make([]byte, 0, 72*len(steps))
	for i, s := range steps {
		ops[i] = s.Op[0]
		shared := 0
		if s.Shared {
			shared = 1
		}
		numbers = fmt.Appendf(numbers, "%d%10d%10d%12d%20d%19d", shared, s.Weight, s.Limit, s.TTL, s.Tick, s.Token)
	}
	return fmt.Sprintf("'%s', x'%x', x'%x', x'%x', '%s'", ops, pad(steps, nameOf), pad(steps, idOf), pad(steps, ownerOf), numbers)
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
