package etcdstore

import (
	"time"

	"github.com/baton/baton/internal/seam"
)

// Age makes a driver act as if its last keep-alives, and its last reads of whole
// queues, had happened that much earlier.
func Age(of seam.Driver, by time.Duration) {
	d := of.(*driver)
	d.mu.Lock()
	defer d.mu.Unlock()
	for s := range d.sessions {
		s.heartbeat.sent, s.confirmedAt = s.heartbeat.sent.Add(-by), s.confirmedAt.Add(-by)
		for _, q := range s.queues {
			q.mirror.headCheckedAt = q.mirror.headCheckedAt.Add(-by)
		}
	}
}
