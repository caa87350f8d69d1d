package zkstore

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	minPatience  = 500 * time.Millisecond
	maxHandshake = 2 * time.Second // for a first try; it doubles twice if no server makes it
	minRedial    = 10 * time.Millisecond
	maxRedial    = 250 * time.Millisecond
)

// connect opens a connection to one server, with TLS if that is configured.
func (c config) connect(ctx context.Context, server string) (net.Conn, error) {
	conn, err := c.dial(ctx, "tcp", server)
	if err != nil || c.tls == nil {
		return conn, err
	}
	settings := c.tls.Clone()
	if settings.ServerName == "" {
		settings.ServerName, _, _ = net.SplitHostPort(server) // check has accepted it
	}
	secure := tls.Client(conn, settings)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	return secure, nil
}

// transport is the client library's dialer and list of hosts for one session.
// It keeps the library from what it does when left alone: starting another
// session unasked, redialling for ever for one that the servers never knew,
// resolving names only once, and waiting long on a silent server.
type transport struct {
	s     *session
	heard atomic.Pointer[time.Time] // when a server last answered; nil before the first

	// Only the library's goroutines use these, one at a time.
	next     int
	failures int // attempts since the last that succeeded
	dialled  time.Time
	gaveUp   time.Time // when a connection was last dropped for its silence

	mu   sync.Mutex
	wire *wire
}

func (t *transport) Init([]string) error {
	t.next = rand.IntN(t.Len())
	return nil
}

func (t *transport) Len() int { return len(t.s.servers) }

func (t *transport) Connected() { t.failures = 0 }

// Next reports a full round only once the session is over. The library then
// fails its unsent requests and notices that it is closed, but would otherwise
// sleep for a second.
func (t *transport) Next() (server string, fullRound bool) {
	t.next = (t.next + 1) % t.Len()
	return t.s.servers[t.next], t.s.ctx.Err() != nil
}

func (t *transport) dial(_, server string, _ time.Duration) (net.Conn, error) {
	t.hangUp()
	rounds, pause := t.failures/t.Len(), minRedial-time.Since(t.dialled)
	if rounds > 0 && t.failures%t.Len() == 0 {
		pause = min(time.Duration(rounds)*maxRedial/8, maxRedial)
	}
	t.s.pause(pause)
	t.dialled = time.Now()
	timeout, start := t.s.evidence.timeout(), t.dialled
	deadline := start.Add(maxHandshake << min(rounds, 2))
	if heard := t.heard.Load(); heard != nil {
		deadline = start.Add(min(patience(timeout), maxHandshake) << min(rounds, 2))
		if expiry := heard.Add(timeout); !start.Before(expiry) {
			t.s.end(errSilent)
		} else if expiry.Before(deadline) {
			deadline = expiry
		}
	}
	if err := context.Cause(t.s.ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithDeadline(t.s.ctx, deadline)
	defer cancel()
	conn, err := t.s.connect(ctx, server)
	if err != nil {
		t.failed(server, err)
		return nil, err
	}
	w := &wire{Conn: conn, in: bufio.NewReaderSize(conn, 16<<10), t: t, server: server, dialled: start, greetBy: deadline}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.wire = w
	return w, nil
}

// failed counts a failed attempt, and tells the session after each full round.
func (t *transport) failed(server string, err error) {
	t.failures++
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("no answer in time") // the caller's own context has not ended
	} else if t.heard.Load() != nil {
		// While the session may have nodes, no failure to connect is permanent:
		// another member may have a good certificate.
		err = errors.New(err.Error())
	}
	if t.failures%t.Len() == 0 {
		t.s.unreachable(describe(server, err))
	}
}

// hangUp breaks the current connection.
func (t *transport) hangUp() {
	t.mu.Lock()
	w := t.wire
	t.wire = nil
	t.mu.Unlock()
	if w != nil {
		_ = w.Close()
	}
}

// patience is how long a server may stay silent, short enough to move the
// session to another before its leases end.
func patience(timeout time.Duration) time.Duration { return max(timeout/4, minPatience) }

// wire is one connection of a session.
type wire struct {
	net.Conn
	in      *bufio.Reader
	t       *transport
	server  string
	dialled time.Time
	greetBy time.Time
	timeout time.Duration // as granted; 0 until the server has answered
	resumed bool          // until the first read after the answer, if the session is older
}

func (w *wire) Read(p []byte) (int, error) {
	if w.timeout == 0 {
		if err := w.greet(); err != nil {
			w.t.failed(w.server, fmt.Errorf("handshake: %w", err))
			return 0, err
		}
	} else if w.resumed && w.in.Buffered() == 0 {
		// Without a lock, the library reads the last zxid to restore its watches
		// and writes it on a reply. Let it finish the first before the second.
		w.resumed = false
		w.t.s.pause(10 * time.Millisecond)
	}
	n, err := w.in.Read(p)
	if now := time.Now(); n > 0 {
		w.t.heard.Store(&now)
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		w.t.gaveUp = now
	}
	return n, err
}

// Write reports a failure by breaking the connection, so that the library finds
// it on reading. Told of it here, the library answers the request twice, which
// blocks it for ever if that request repeats the credentials.
func (w *wire) Write(p []byte) (int, error) {
	if _, err := w.Conn.Write(p); err != nil {
		_ = w.Close()
	}
	return len(p), nil
}

// greet looks ahead in the server's answer to the handshake for the session
// timeout that it granted, which the library keeps to itself.
func (w *wire) greet() error {
	_ = w.Conn.SetReadDeadline(w.greetBy)
	defer context.AfterFunc(w.t.s.ctx, func() { _ = w.Close() })()
	head, err := w.in.Peek(greetingSize)
	if err != nil {
		return err
	}
	timeout, expired, err := parseGreeting(head)
	if err != nil {
		return err
	}
	if _, err := w.in.Peek(4 + int(binary.BigEndian.Uint32(head))); err != nil {
		return err
	}
	if expired {
		w.timeout = w.t.s.evidence.timeout()
		return nil
	}
	w.timeout, w.resumed = timeout, w.t.heard.Load() != nil
	w.t.s.evidence.connected(w.dialled, timeout)
	return nil
}

// greetingSize covers the length, protocol version, timeout and session id.
const greetingSize = 20

func parseGreeting(head []byte) (timeout time.Duration, expired bool, err error) {
	const shortest, longest = 20, 128
	length := binary.BigEndian.Uint32(head)
	timeout = time.Duration(int32(binary.BigEndian.Uint32(head[8:]))) * time.Millisecond
	expired = binary.BigEndian.Uint64(head[12:]) == 0
	if length < shortest || length > longest || !expired && timeout <= 0 {
		return 0, false, errors.New("the answer is not ZooKeeper's; check the port, and whether it takes TLS")
	}
	return timeout, expired, nil
}

// SetReadDeadline shortens the library's wait for the next packet, unless that
// has just been tried: then the server or the network is slow rather than gone.
func (w *wire) SetReadDeadline(deadline time.Time) error {
	if sooner := time.Now().Add(patience(w.timeout)); sooner.Before(deadline) && time.Since(w.t.gaveUp) > w.timeout {
		deadline = sooner
	}
	return w.Conn.SetReadDeadline(deadline)
}
