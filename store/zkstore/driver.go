package zkstore

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/baton/baton/internal/seam"
)

const (
	// callTTL picks the session for calls that belong to no claim. It is the
	// default TTL, so that most clients need only one.
	callTTL = 15 * time.Second

	// maxLoad bounds the bytes in the paths of one session's nodes. The server
	// lists them all in the transaction that ends the session, and one that
	// exceeds 1 MiB can bring down the ensemble.
	maxLoad = 512 << 10

	// manySessions is the number above which idle sessions are not kept, as
	// servers limit the connections from one address.
	manySessions = 8
)

type driver struct {
	config
	env     seam.Env
	acls    []zk.ACL
	running sync.WaitGroup

	// mu guards the state of all sessions, claims and lines. It is never held
	// during I/O or a call into the core.
	mu       sync.Mutex
	sessions map[*session]bool
	closed   bool
}

func newDriver(cfg config, env seam.Env) *driver {
	return &driver{config: cfg, env: env, acls: cfg.acl(), sessions: map[*session]bool{}}
}

func (*driver) Traits() seam.Traits { return seam.Traits{Sessions: true} }

func (d *driver) locked(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f()
}

// sessionFor returns a live session with room for a path. The mutex is held.
func (d *driver) sessionFor(ttl time.Duration, load int) *session {
	for s := range d.sessions {
		if s.ttl == ttl && !s.tainted && s.load+load <= maxLoad && s.ctx.Err() == nil {
			return s
		}
	}
	for s := range d.sessions {
		if s.users == 0 && len(d.sessions) >= manySessions {
			s.end(errRetired)
		}
	}
	s := newSession(d, ttl)
	d.sessions[s] = true
	return s
}

func (d *driver) Submit(step *seam.Step) {
	d.mu.Lock()
	if d.closed {
		d.mu.Unlock()
		step.Done(seam.Result{}, seam.ErrDriverClosed)
		return
	}
	c := d.claimOf(step)
	s := c.session
	if step.Op == seam.Leave {
		c.leaving = true
	} else if s.ctx.Err() != nil {
		// That the claim is gone is said only once a server answers again:
		// until then the truth is that the store cannot be reached.
		s = d.sessionFor(c.TTL, 0)
	}
	d.mu.Unlock()
	s.steps.Add(s.shield(step))
}

// shield returns the step, but reporting the end of this session as such. Its
// queue would say that the driver is closed.
func (s *session) shield(step *seam.Step) *seam.Step {
	shielded := *step
	shielded.Done = func(result seam.Result, err error) {
		if errors.Is(err, seam.ErrDriverClosed) {
			s.mu.Lock()
			c, closed := step.Claim.Data.(*claim), s.closed
			switch {
			case closed:
			case step.Op == seam.Leave:
				result, err = c.farewell(step), nil
			default:
				err = context.Cause(s.ctx)
			}
			s.mu.Unlock()
		}
		step.Done(result, err)
	}
	return &shielded
}

// call runs requests that are safe to repeat, and does so if the connection
// breaks. It returns when ctx ends, though the library's calls do not.
func call[T any](ctx context.Context, d *driver, requests func(*session) (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	const attempts = 3
	var last outcome
	for range attempts {
		d.mu.Lock()
		if d.closed {
			d.mu.Unlock()
			return last.value, seam.ErrDriverClosed
		}
		s, done := d.sessionFor(callTTL, 0), make(chan outcome, 1)
		s.users++
		d.running.Go(func() {
			var o outcome
			if o.err = s.await(ctx); o.err == nil {
				o.value, o.err = requests(s)
				o.err = s.describe(o.err)
			}
			d.locked(s.release)
			done <- o
		})
		d.mu.Unlock()
		select {
		case last = <-done:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return last.value, s.describe(ctx.Err())
		}
		if !interrupted(last.err) {
			break
		}
	}
	return last.value, last.err
}

func (d *driver) Close(ctx context.Context) error {
	d.mu.Lock()
	d.closed = true
	for s := range d.sessions {
		s.end(errRetired)
	}
	d.mu.Unlock()
	seam.Wait(ctx, &d.running)
	return nil
}
