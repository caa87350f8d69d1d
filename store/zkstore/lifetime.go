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
	knownToLeader time.Time     // if a write succeeds, the leader knows that the client was active at this time
	recent        []probe       // those that the leader may not know of yet, oldest first
}

// probe is a request that shows the server that the client is alive.
type probe struct{ sent, answered time.Time }

func (l *sessionLifetime) timeout() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.granted
}

// connected records a handshake.
func (l *sessionLifetime) connected(sent time.Time, granted time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.granted, l.knownToLeader, l.recent = granted, sent, nil
}

// answered records a request that the server has just answered.
func (l *sessionLifetime) answered(sent time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.countOldProbes()
	l.recent = append(l.recent, probe{sent, time.Now()})
}

// countOldProbes advances knownToLeader over the probes that were answered at
// least a quarter of a timeout ago.
func (l *sessionLifetime) countOldProbes() {
	for len(l.recent) > 0 && time.Since(l.recent[0].answered) >= l.granted/4 {
		if sent := l.recent[0].sent; sent.After(l.knownToLeader) {
			l.knownToLeader = sent
		}
		l.recent = l.recent[1:]
	}
}

// ttl returns for how long from now the session is safe, if a write that is
// sent after this call succeeds. With regular probes that is a steady two
// thirds of the timeout. After a pause it is less, and may be negative.
func (l *sessionLifetime) ttl() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.countOldProbes()
	// The monotonic clock stands still while the machine is suspended.
	age := max(time.Since(l.knownToLeader), time.Since(l.knownToLeader.Round(0)))
	return min(l.granted-age, l.granted*2/3)
}
