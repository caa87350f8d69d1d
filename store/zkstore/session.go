package zkstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/baton/baton/internal/seam"
	"github.com/baton/baton/store/internal/batch"
)

const (
	// idleLife is how long a session outlasts its last use.
	idleLife = 30 * time.Second

	// batchSize keeps the largest transaction under the server's 1 MiB limit.
	batchSize = 128
)

// session is one ZooKeeper session and the claims that live in it. It moves
// between servers but is never renewed: once it ends, so have its claims.
type session struct {
	*driver
	ttl       time.Duration
	ctx       context.Context // ends with the session
	cancel    context.CancelCauseFunc
	conn      *zk.Conn
	transport transport
	evidence  evidence
	steps     *batch.Queue // one call at a time, so that a claim's steps never overlap
	unguarded chan struct{}
	workers   sync.WaitGroup

	// closing keeps Close from the library's CreateContainer, which would read
	// a reply that is still being written.
	closing sync.RWMutex

	// The rest is guarded by the driver's mutex.
	connection int // counts them
	connected  bool
	loggedIn   bool
	changed    chan struct{} // closed and replaced when the above change, or a round of dials fails
	failure    error         // of the last round of dials, until one succeeds
	users      int           // claims and calls
	used       time.Time
	load       int               // bytes in the paths of the claims
	tainted    bool              // it has had a node that it could not delete
	nodes      map[string]*claim // by path
	lines      map[string]*line  // by the parent's path
	watched    map[string]int    // by path, the connection that set the watch; 0 until confirmed
	young      map[*claim]bool   // claims whose own node is not watched yet
}

// newSession starts to connect. The driver's mutex is held.
func newSession(d *driver, ttl time.Duration) *session {
	s := &session{
		driver: d, ttl: ttl, loggedIn: !d.digest, used: time.Now(),
		changed: make(chan struct{}), unguarded: make(chan struct{}, 1),
		nodes: map[string]*claim{}, lines: map[string]*line{}, watched: map[string]int{}, young: map[*claim]bool{},
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.transport.s, s.evidence.granted = s, ttl
	s.steps = batch.New(batch.Config{Send: s.send, Size: batchSize, MaxInFlight: 1, Stall: 100 * time.Millisecond})
	// Connect fails only for an empty list of servers or a failed Init.
	conn, events, _ := zk.Connect(d.servers, ttl, zk.WithHostProvider(&s.transport), zk.WithDialer(s.transport.dial),
		zk.WithEventCallback(s.notice), zk.WithLogger(debugLog{d.env.Log}), zk.WithLogInfo(false))
	s.conn = conn
	if d.digest {
		s.workers.Go(s.login)
	}
	s.workers.Go(s.keepAlive)
	s.workers.Go(s.guard)
	d.running.Go(func() {
		<-s.ctx.Done()
		s.shutDown(events)
	})
	return s
}

// end gives up the session. It takes no lock.
func (s *session) end(cause error) {
	s.cancel(describe(strings.Join(s.servers, ","), cause))
}

func (s *session) shutDown(events <-chan zk.Event) {
	s.mu.Lock()
	delete(s.sessions, s)
	var ids []string
	for _, c := range s.nodes {
		ids = append(ids, c.ID)
	}
	s.mu.Unlock()
	if !errors.Is(context.Cause(s.ctx), errRetired) {
		for _, id := range ids {
			s.env.Wake(id, 0)
		}
	}
	stuck := time.AfterFunc(time.Second, s.transport.hangUp)
	s.closing.Lock()
	s.conn.Close()
	s.closing.Unlock()
	stuck.Stop()
	s.transport.hangUp()
	for ok := true; ok; {
		_, ok = <-events // the library closes it when its goroutines are done
	}
	s.transport.hangUp()
	s.steps.Close(context.Background())
	s.workers.Wait()
}

// notice takes the library's events, on the goroutine that reads replies.
func (s *session) notice(event zk.Event) {
	switch {
	case event.Type == zk.EventNodeDeleted:
		s.departed(event.Path)
	case event.Type == zk.EventNodeDataChanged:
		s.rewatch(event.Path)
	case event.Type != zk.EventSession:
	case event.State == zk.StateExpired:
		s.end(zk.ErrSessionExpired)
	case event.State == zk.StateHasSession:
		s.change(func() {
			s.connection++
			s.connected, s.failure = true, nil
			for _, l := range s.lines {
				l.kick()
			}
		})
	case event.State == zk.StateDisconnected:
		s.locked(func() { s.connected = false })
	}
}

func (s *session) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	close(s.changed)
	s.changed = make(chan struct{})
}

// unreachable fails those who wait for a connection.
func (s *session) unreachable(err error) { s.change(func() { s.failure = err }) }

// await waits until the session can carry requests, or every server has been
// tried in vain.
func (s *session) await(ctx context.Context) error {
	for waited := false; ; waited = true {
		s.mu.Lock()
		ready, changed, failure := s.connected && s.loggedIn, s.changed, s.failure
		s.mu.Unlock()
		switch {
		case s.ctx.Err() != nil:
			return context.Cause(s.ctx)
		case ready:
			return nil
		case waited && failure != nil:
			return failure
		}
		select {
		case <-changed:
		case <-s.ctx.Done():
		case <-ctx.Done():
			return describe(strings.Join(s.servers, ","), errors.New("no server answers"))
		}
	}
}

// pause reports whether the session still lives after d.
func (s *session) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-s.ctx.Done():
		return false
	}
}

// keepAlive gathers evidence, and ends the session when it is idle.
func (s *session) keepAlive() {
	for s.ctx.Err() == nil && s.await(s.ctx) != nil {
		s.retireIfIdle()
	}
	for sent := time.Now(); s.pause(s.evidence.timeout()/probesPerTimeout - time.Since(sent)); {
		s.retireIfIdle()
		sent = time.Now()
		if _, _, err := s.conn.Exists("/"); except(err, zk.ErrNoAuth) == nil {
			s.evidence.answered(sent)
		}
	}
}

// login sends the credentials, which the library repeats on later connections.
func (s *session) login() {
	for s.ctx.Err() == nil {
		switch err := s.conn.AddAuth("digest", []byte(s.user+":"+s.password)); {
		case err == nil:
			s.change(func() { s.loggedIn = true })
			return
		case errors.Is(err, zk.ErrAuthFailed):
			s.end(err)
		}
	}
}

func (s *session) retireIfIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users == 0 && time.Since(s.used) >= idleLife {
		s.end(errRetired)
	}
}

// release undoes one use. The driver's mutex is held.
func (s *session) release() {
	s.users--
	s.used = time.Now()
	if s.users == 0 && s.tainted {
		s.end(errRetired)
	}
}

// describe names the current server in the error of a request.
func (s *session) describe(err error) error {
	if err == nil || seam.IsPermanent(err) {
		return err
	}
	return describe(s.conn.Server(), err)
}

// debugLog keeps the library off standard error.
type debugLog struct{ log *slog.Logger }

func (l debugLog) Printf(format string, args ...any) {
	l.log.Debug("ZooKeeper client: " + fmt.Sprintf(format, args...))
}
