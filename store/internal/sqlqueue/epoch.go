package sqlqueue

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"
)

// An epoch is a stretch in which the database has forgotten nothing. Its record in
// baton_epoch names the server, and each batch of steps checks that name. After a
// failover the check fails, so the client surveys the server and starts a new epoch.

const (
	// A client also surveys the server before a step if it has not done so for this
	// long, to keep the record's count of replicas up to date.
	surveyEvery = time.Minute

	// surveyOften applies instead where a change of replication matters at once: in
	// a lossless epoch, and to a claim whose TTL is longer than the guard.
	surveyOften = time.Second

	// If the surviving data shows no step for quietTime, a failover is probably long
	// past when it is noticed. The ticks of the last sparedTime are then not in doubt,
	// so the job whose runner notices it still runs.
	quietTime  = time.Minute
	sparedTime = 2 * time.Second
)

var (
	errStale    = errors.New("the database is in another epoch")
	errReadOnly = errors.New("it takes no writes")
)

// record is the row of baton_epoch, which schema.sql explains.
type record struct {
	started  int64
	server   string
	cause    string
	doubt    int64
	replicas int
	lossless bool
}

// epoch is a record, and what follows from it for this client.
type epoch struct {
	record
	began    time.Time     // started, by this machine's clock, or a little later
	surveyed time.Time     // when the server was last asked
	trust    time.Duration // for [seam.Result.Trust]
}

// guardLeft returns how much is left of a guard of the given length.
func (e *epoch) guardLeft(length time.Duration) time.Duration {
	if e.cause == "" {
		return 0
	}
	return max(length-time.Since(e.began), 0)
}

// loss returns why the database may have forgotten something since r was written,
// or "". Seen is the start of the latest epoch that this client knows, or 0.
func (r record) loss(s Server, seen, now int64, guard time.Duration) string {
	_, oldTables, _ := strings.Cut(r.server, "/")
	_, newTables, _ := strings.Cut(s.Name, "/")
	remade := seen > 0 && seen != r.started && r.cause == "" && now < r.started+guard.Microseconds()
	switch {
	case oldTables != newTables:
		return "the tables were restored or replaced"
	case r.server != s.Name && !r.lossless:
		return "the database has failed over to another server"
	case r.started < seen, remade: // if remade, a client that knew of no epoch has taken the store for new
		return "the database has lost data"
	}
	return ""
}

// on returns r as it is to be kept on the server.
func (r record) on(s Server) record {
	if r.server != s.Name {
		// One replica has become the server. The others may not follow it yet.
		r.server, r.replicas, r.lossless = s.Name, max(r.replicas-1, 0), false
	}
	r.replicas = max(r.replicas, s.Replicas)
	if s.SkipsWait && s.Synchronous > 0 {
		// One too many keeps other clients from calling the epoch lossless.
		r.replicas = max(r.replicas, s.Synchronous+1)
	}
	r.lossless = s.SharedStorage || s.Synchronous >= max(r.replicas, 1) && (r.lossless || !s.Blind)
	return r
}

// mayForget reports whether a failover could lose a commit that is made now.
func (r record) mayForget(s Server) bool { return !r.lossless && (r.replicas > 0 || s.Blind) }

// epoch returns the present epoch, by a survey that is no older than maxAge.
func (d *driver) epoch(ctx context.Context, conn *sql.Conn, maxAge time.Duration) (epoch, error) {
	var seen int64
	if known := d.known.Load(); known != nil {
		if !d.failed.Swap(false) && time.Since(known.surveyed) < maxAge {
			return *known, nil
		}
		seen = known.started
	}
	e := epoch{surveyed: time.Now()}
	server, err := d.replicated.Survey(ctx, conn)
	if err == nil && server.ReadOnly {
		err = errReadOnly
	}
	if err != nil {
		return epoch{}, err
	}
	var now int64
	if e.record, now, err = d.settleRecord(ctx, conn, server, seen); err != nil {
		return epoch{}, err
	}
	e.began = time.Now().Add(-time.Duration(now-e.started) * time.Microsecond)
	if e.mayForget(server) {
		e.trust = d.guard
	}
	for {
		// Another lane may have found a later epoch meanwhile.
		if known := d.known.Load(); known != nil && known.started > e.started || d.known.CompareAndSwap(known, &e) {
			return e, nil
		}
	}
}

// noticeEpoch lets the reads of a client that also takes steps start a new epoch.
// A scheduler then notices a failover before its next tick, which is not in doubt.
func (d *driver) noticeEpoch(ctx context.Context, conn *sql.Conn) {
	if d.known.Load() != nil && time.Since(time.UnixMilli(d.applied.Load())).Abs() > sparedTime {
		_, _ = d.applyOn(ctx, conn, []Step{d.noStep(d.client)}) // the next real step reports any failure
	}
}

// settleRecord brings the record into line with the server, and returns it with the
// server's clock. Of the clients that try at once, one writes and all read its record.
func (d *driver) settleRecord(ctx context.Context, conn *sql.Conn, server Server, seen int64) (_ record, now int64, _ error) {
	for {
		stored, now, err := d.readRecord(ctx, conn)
		if err != nil {
			return record{}, 0, err
		}
		next := stored.on(server)
		if cause := stored.loss(server, seen, now, d.guard); cause != "" {
			doubt, err := d.recover(ctx, conn, stored.server, server.Name, now)
			if err != nil {
				return record{}, 0, err
			}
			next.started, next.cause, next.doubt = max(now, stored.started+1, seen+1), cause, max(stored.doubt, doubt)
		}
		if next == stored {
			return stored, now, nil
		}
		if err := d.replaceRecord(ctx, conn, stored, next); err != nil {
			return record{}, 0, err
		}
	}
}

// recover readies the counter of tokens for a new epoch. It returns the Unix
// millisecond up to which a tick may have run on the old server.
func (d *driver) recover(ctx context.Context, conn *sql.Conn, before, after string, now int64) (doubt int64, err error) {
	loss, err := d.replicated.Recover(ctx, conn, before, after)
	if err != nil {
		return 0, err
	}
	quietSince, spared := now-quietTime.Microseconds(), now-sparedTime.Microseconds()
	// An old primary is often stopped only just after the promotion.
	switch {
	case loss.Promoted > spared:
		return now / 1000, nil
	case loss.Promoted > 0:
		return min(spared, loss.Promoted+d.guard.Microseconds()) / 1000, nil
	}
	var renewed int // a renewal draws no token
	err = d.query(ctx, conn, fmt.Sprintf("SELECT count(*) FROM baton_claims WHERE expires BETWEEN %d AND %d", quietSince, now+quietTime.Microseconds()),
		func(row Row) error { return row.Scan(&renewed) })
	if loss.LastToken < quietSince && renewed == 0 {
		return spared / 1000, err
	}
	return now / 1000, err
}

func (d *driver) readRecord(ctx context.Context, conn *sql.Conn) (r record, now int64, err error) {
	err = d.query(ctx, conn, "SELECT started, server, cause, doubt, replicas, lossless, "+d.dialect.Now()+" FROM baton_epoch WHERE one = 1",
		func(row Row) error {
			return row.Scan(&r.started, &r.server, &r.cause, &r.doubt, &r.replicas, &r.lossless, &now)
		})
	if err == nil && now == 0 {
		err = errIncomplete
	}
	return r, now, err
}

// replaceRecord writes next, unless another client has changed the record from old.
func (d *driver) replaceRecord(ctx context.Context, conn *sql.Conn, old, next record) error {
	text := d.replicated.Text
	return d.query(ctx, conn, fmt.Sprintf(`UPDATE baton_epoch SET started = %d, server = %s, cause = %s, doubt = %d, replicas = %d, lossless = %t
		WHERE one = 1 AND started = %d AND server = %s AND replicas = %d AND lossless = %t`,
		next.started, text(next.server), text(next.cause), next.doubt, next.replicas, next.lossless,
		old.started, text(old.server), old.replicas, old.lossless), nil)
}
