package storeurl

import (
	"database/sql"
	"io"
	"sync"
	"time"
)

const (
	// sqlPool is the size of the pool that an SQL store's URL opens: a connection
	// for each batch that may be in flight, and some for polls and reads.
	sqlPool = 8

	trimEvery   = 2 * time.Second
	maxIdleTime = time.Minute
)

// serverPool is a pool that gives a server's connections back soon after a burst.
// It keeps one for longer, so that a holder need not log in for each renewal.
type serverPool struct {
	db   *sql.DB
	stop func()
	wg   sync.WaitGroup
}

// limitPool sets the limits of db, and returns what closes it.
func limitPool(db *sql.DB) io.Closer {
	db.SetMaxOpenConns(sqlPool)
	db.SetMaxIdleConns(sqlPool)
	db.SetConnMaxIdleTime(maxIdleTime)
	stopped := make(chan struct{})
	p := &serverPool{db: db, stop: sync.OnceFunc(func() { close(stopped) })}
	p.wg.Go(func() {
		for {
			select {
			case <-time.After(trimEvery):
				p.trim()
			case <-stopped:
				return
			}
		}
	})
	return p
}

// trim closes all connections but one, unless the pool is in use.
func (p *serverPool) trim() {
	if p.db.Stats().InUse == 0 {
		p.db.SetMaxIdleConns(1)
		p.db.SetMaxIdleConns(sqlPool)
	}
}

func (p *serverPool) Close() error {
	p.stop()
	p.wg.Wait()
	return p.db.Close()
}
