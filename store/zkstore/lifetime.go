package zkstore

import (
	"sync"
	"time"
)

// probesPerTimeout is how often a session shows its server that it is alive.
const probesPerTimeout = 12

// sessionLifetime works out how long the leader is certain to keep a session.
//
// The leader ends a session one timeout after it last learned that the client was
// active. It learns of a handshake at once. It learns of any other request, even a
// write that it commits, only when it next pings the client's follower. It does
// that every half tick, and the follower may be cut off before then.
//
// A timeout is at least two ticks, so half a tick is at most a quarter of it. A
// write that succeeds therefore proves that the leader knows of the requests that
// were answered a quarter of a timeout earlier, but of none since.
type sessionLifetime struct {
	mu            sync.Mutex
	granted       time.Duration // the timeout; until a server answers, the one that was asked for
	knownToLeader time.Time     // the latest activity of which a successful write proves the leader to know
	recent        []probe       // answered too recently to count, oldest first
}

type probe struct{ sent, answered time.Time }

func (e *sessionLifetime) timeout() time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.granted
}

// connected records a handshake.
func (e *sessionLifetime) connected(sent time.Time, granted time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.granted, e.knownToLeader, e.recent = granted, sent, nil
}

// answered records a request that the server has just answered.
func (e *sessionLifetime) answered(sent time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.countOldProbes()
	e.recent = append(e.recent, probe{sent, time.Now()})
}

// countOldProbes advances knownToLeader over the probes that were answered at
// least a quarter of a timeout ago.
func (e *sessionLifetime) countOldProbes() {
	for len(e.recent) > 0 && time.Since(e.recent[0].answered) >= e.granted/4 {
		if sent := e.recent[0].sent; sent.After(e.knownToLeader) {
			e.knownToLeader = sent
		}
		e.recent = e.recent[1:]
	}
}

// ttl returns for how long from now the session is safe, if a write that is
// sent after this call succeeds. With regular probes that is a steady two
// thirds of the timeout. After a pause it is less, and may be negative.
func (e *sessionLifetime) ttl() time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.countOldProbes()
	// The monotonic clock stands still while the machine is suspended.
	age := max(time.Since(e.knownToLeader), time.Since(e.knownToLeader.Round(0)))
	return min(e.granted-age, e.granted*2/3)
}
