package mysqlstore

import (
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/store/internal/sqlqueue"
)

// shards is the number of rows that lock names; see schema.sql.
const shards = 16

func shardOf(name string) int { return int(crc32.ChecksumIEEE([]byte(name)) % shards) }

// shardRange returns the lowest and the highest shard of the steps' names.
func shardRange(steps []sqlqueue.Step) (low, high int) {
	low = shards
	for _, step := range steps {
		shard := shardOf(string(step.Name))
		low, high = min(low, shard), max(high, shard)
	}
	return low, high
}

// call returns the statement that applies a batch. Its arguments are literals,
// because parameters would cost a round trip to prepare it.
func (d *dialect) call(batch sqlqueue.Batch, bulk string) string {
	// Under sql_safe_updates MariaDB refuses a DELETE or an UPDATE in bulk.
	if d.safeUpdates.Load() {
		bulk = strings.NewReplacer("L", "-", "R", "-").Replace(bulk)
	}
	low, high := shardRange(batch.Steps)
	return fmt.Sprintf("CALL %sapply_v3('%s', %d, %d, %d, %d, %d, '%s', %s)", d.settings.Prefix,
		batch.Client, batch.Epoch, batch.GuardEnds, low, high, seam.MaxWaitTTL.Microseconds(), bulk, pack(batch.Steps))
}

// callOne returns the statement that tries to apply a batch of one step.
func (d *dialect) callOne(batch sqlqueue.Batch) string {
	s := batch.Steps[0]
	return fmt.Sprintf("CALL %sapply_one_v3('%s', %d, %d, '%c', %d, x'%x', x'%x', x'%x', %t, %d, %d, %d, %d)", d.settings.Prefix,
		batch.Client, batch.Epoch, seam.MaxWaitTTL.Microseconds(), s.Op[0], shardOf(string(s.Name)),
		string(s.Name), s.ID, string(s.Owner), s.Shared, s.Weight, s.Limit, s.Tick, s.TTL)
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
	return fmt.Sprintf("'%s', x'%x', x'%x', x'%x', '%s'", ops,
		pad(steps, func(s *sqlqueue.Step) string { return string(s.Name) }),
		pad(steps, func(s *sqlqueue.Step) string { return s.ID }),
		pad(steps, func(s *sqlqueue.Step) string { return string(s.Owner) }),
		numbers)
}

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
