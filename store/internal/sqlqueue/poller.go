package sqlqueue

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	pollTimeout = time.Second
	relisten    = time.Second     // the pause after a listener fails
	linger      = 2 * time.Second // how long a listener outlasts the last waiter
)

// ErrDeaf says that a [Listener] can connect but hears nothing.
var ErrDeaf = errors.New("notifications do not reach this client")

// watch finds the grants that other clients make to this one, for as long as
// it has waiters.
func (d *driver) watch(ctx context.Context) {
	listener, _ := d.dialect.(Listener)
	for {
		select {
		case <-d.waiters.news:
		case <-ctx.Done():
			return
		}
		if d.waiters.plan().pause == 0 {
			continue
		}
		var wg sync.WaitGroup
		listenCtx, stop := context.WithCancel(ctx)
		recheck := make(chan struct{}, 1)
		if listener != nil {
			wg.Go(func() {
				if errors.Is(d.listen(listenCtx, listener, recheck), ErrDeaf) {
					listener = nil
				}
			})
		}
		d.pollWhileWaiting(ctx, recheck)
		stop()
		wg.Wait()
	}
}

// pollWhileWaiting returns once nobody has waited for a while.
func (d *driver) pollWhileWaiting(ctx context.Context, recheck <-chan struct{}) {
	timer := time.NewTimer(linger)
	defer timer.Stop()
	var rest time.Duration // the least pause, after a poll that was slow
	for last := time.Now(); ; {
		plan := d.waiters.plan()
		idle := plan.pause == 0
		if idle {
			timer.Reset(linger)
		} else {
			timer.Reset(max(plan.pause, rest) - time.Since(last))
		}
		select {
		case <-ctx.Done():
			return
		case <-d.waiters.news:
			if idle {
				last = time.Now()
			}
			continue
		case <-recheck:
		case <-timer.C:
			if idle {
				return
			}
		}
		if d.waiters.plan().pause == 0 {
			continue
		}
		start := time.Now()
		// The waiters' own steps report a store that fails.
		if err := d.poll(ctx, plan.name); err != nil {
			d.env.Log.Debug("a poll for grants failed", "error", err)
			sleep(ctx, farPoll)
		}
		// Where polls are slow, a crowd of pollers would starve the holder.
		last = time.Now()
		rest = min(8*(last.Sub(start)-fastestPoll), backupPoll)
	}
}

// poll reads the client's grants, and how far the queue of name has advanced.
// A claim's row names its client from joining to its first renewal as a holder,
// and only if it had to wait, so the read is short.
func (d *driver) poll(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	statement := fmt.Sprintf("SELECT id, token FROM baton_claims WHERE waker = '%s' AND held = TRUE", d.client)
	if name != "" {
		statement += fmt.Sprintf(` UNION ALL SELECT '', place FROM (
			SELECT place FROM baton_claims WHERE name = %s AND NOT held ORDER BY place LIMIT 1) AS first_waiter`, d.dialect.Bytes(name))
	}
	var found []Grant
	err := d.retry(ctx, func(conn *sql.Conn) error {
		found = nil
		return d.query(ctx, conn, statement, func(rows *sql.Rows) error {
			found = append(found, Grant{})
			return rows.Scan(&found[len(found)-1].ID, &found[len(found)-1].Token)
		})
	})
	if err != nil {
		return err
	}
	for _, g := range found {
		if g.ID == "" {
			d.waiters.advanced(name, g.Token)
		} else {
			d.granted(g)
		}
	}
	return nil
}

// listen keeps a listener up until ctx ends or it proves deaf.
func (d *driver) listen(ctx context.Context, listener Listener, recheck chan<- struct{}) error {
	live := func() {
		d.waiters.setListened(true)
		select {
		case recheck <- struct{}{}: // for what was granted before now
		default:
		}
	}
	for {
		err := listener.Listen(ctx, d.client, live, d.granted)
		d.waiters.setListened(false)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		d.env.Log.Debug("waiters poll for their grants", "reason", err)
		if errors.Is(err, ErrDeaf) || !sleep(ctx, relisten) {
			return err
		}
	}
}

// hears reports whether a listener works.
func (d *driver) hears(ctx context.Context) (live bool) {
	if listener, ok := d.dialect.(Listener); ok {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		_ = listener.Listen(ctx, d.client, func() { live = true; stop() }, func(Grant) {}) // live tells
	}
	return live
}
