package sqlqueue

import (
	"context"
	"database/sql"
	"sync"
	"time"
)

const (
	// poolSize gives a connection to each batch that may be in flight, and some to
	// polls and reads.
	poolSize = 8

	// A client keeps one connection for keepFor after a step, so that a holder need
	// not log in for each renewal. It closes the others every trimEvery, unless it is busy.
	keepFor   = 10 * time.Second
	trimEvery = 2 * time.Second

	// linger is how long an idle connection stays open where none is kept.
	linger = 100 * time.Millisecond

	crowdingEvery = 10 * time.Second       // how often a client asks whether the server is crowded
	refusedPause  = 500 * time.Millisecond // before it asks a full server for a connection again
)

// pool gives a server's connections back, since the application needs them too. A
// client that only reads, such as a scheduler between ticks, keeps none. On a crowded
// server, only one that holds a lease or polls for a grant does.
//
// The methods of a nil pool do nothing, as a borrowed pool is its owner's to manage.
type pool struct {
	db      *sql.DB
	waiters *waiters

	mu      sync.Mutex
	timer   *time.Timer // calls trim
	pending bool        // the timer is set
	closed  bool
	stepped time.Time // when a claim last took a step
	busy    bool      // since the last trim, a call has carried several steps
	holding int       // how many claims were last known to hold
	crowded bool
	asked   time.Time // when crowded was learnt
}

func newPool(db *sql.DB, waiters *waiters) *pool {
	p := &pool{db: db, waiters: waiters}
	p.with(func() { p.timer = time.AfterFunc(trimEvery, p.trim) })
	return p
}

// with runs f under the mutex of a pool that is not nil or closed.
func (p *pool) with(f func()) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		f()
	}
}

// noteSteps notes an answered call: how many steps it had, and how many more claims now hold.
func (p *pool) noteSteps(steps, gained int) {
	p.with(func() {
		p.stepped, p.holding, p.busy = time.Now(), p.holding+gained, p.busy || steps > 1
		if p.crowded {
			p.limit()
		}
	})
	p.used()
}

// limit keeps a client that only waits to one connection of a crowded server. The
// repeats of a slow step would otherwise each log in, and slow the server further.
func (p *pool) limit() {
	size := poolSize
	if p.crowded && p.holding == 0 && p.waiters.count() <= 1 {
		size = 1
	}
	p.db.SetMaxOpenConns(size)
	p.db.SetMaxIdleConns(size)
}

func (p *pool) noteCrowded(crowded bool) {
	p.with(func() {
		p.crowded, p.asked = crowded, time.Now()
		p.waiters.setCrowded(crowded)
		p.limit()
	})
}

// used notes that a connection has gone back to the pool.
func (p *pool) used() {
	p.with(func() {
		switch {
		case !p.keepsOne():
			p.timer.Reset(linger)
		case !p.pending:
			p.timer.Reset(trimEvery)
		}
		p.pending = true
	})
}

func (p *pool) keepsOne() bool {
	return time.Since(p.stepped) < keepFor && (!p.crowded || p.holding > 0 || p.waiters.polling())
}

// trim closes the connections that are not kept, unless the pool is in use. A busy client
// also keeps them, since it would only log in again, but not on a crowded server.
func (p *pool) trim() {
	p.with(func() {
		if p.db.Stats().InUse == 0 && (!p.busy || p.crowded) {
			kept := 0
			if p.keepsOne() {
				kept = 1
			}
			p.db.SetMaxIdleConns(kept)
			p.db.SetMaxIdleConns(poolSize)
		}
		p.busy = false
		if p.pending = p.db.Stats().OpenConnections > 0; p.pending {
			p.timer.Reset(trimEvery)
		}
	})
}

func (p *pool) close() {
	p.with(func() {
		p.closed = true
		p.timer.Stop()
	})
}

// checkCrowding asks now and then whether the server is crowded.
func (d *driver) checkCrowding(ctx context.Context, conn *sql.Conn) {
	due := false
	if d.pool.with(func() { due = time.Since(d.pool.asked) > crowdingEvery }); due {
		crowded, _ := d.replicated.Crowded(ctx, conn) // the step that follows reports any failure
		d.pool.noteCrowded(crowded)
	}
}
