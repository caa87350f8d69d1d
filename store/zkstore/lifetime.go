package zkstore

import (
	"sync"
	"time"
)

// probesPerTimeout is how often a session shows its server that it is alive.
const probesPerTimeout = 12

// evidence works out how long the leader is certain to keep a session.
//
// The leader ends a session one timeout after it last learned of it. It learns
// of a handshake at once. Of any other request, even a write that it commits,
// it learns only when it next pings the client's follower, as it does every
// half tick; and the follower may be cut off before then. A timeout is at least
// two ticks. So a write that succeeds proves that the leader knows of what the
// server had answered a quarter of a timeout before, and of nothing later.
type evidence struct {
	mu      sync.Mutex
	granted time.Duration // as asked, until a server answers
	known   time.Time     // a write sent now proves that the leader knows of this moment
	recent  []probe       // too young to count, oldest first
}

type probe struct{ sent, answered time.Time }

func (e *evidence) timeout() time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.granted
}

// connected records a handshake.
func (e *evidence) connected(sent time.Time, granted time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.granted, e.known, e.recent = granted, sent, nil
}

// answered records a request that the server has just answered.
func (e *evidence) answered(sent time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.mature()
	e.recent = append(e.recent, probe{sent, time.Now()})
}

func (e *evidence) mature() {
	for len(e.recent) > 0 && time.Since(e.recent[0].answered) >= e.granted/4 {
		if sent := e.recent[0].sent; sent.After(e.known) {
			e.known = sent
		}
		e.recent = e.recent[1:]
	}
}

// ttl returns for how long from now the session is safe, if a write that is
// sent after this call succeeds. With regular probes that is a steady two
// thirds of the timeout. After a pause it is less, and may be negative.
func (e *evidence) ttl() time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.mature()
	// The monotonic clock stands still while the machine is suspended.
	age := max(time.Since(e.known), time.Since(e.known.Round(0)))
	return min(e.granted-age, e.granted*2/3)
}
