package pgstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/baton/baton/internal/core/sqlsettings"
	"github.com/baton/baton/store/internal/sqlqueue"
)

// errUnconfirmed is the outcome of a commit that an administrator or a timeout
// cancelled while it waited for a standby. PostgreSQL reports that as a success
// with a warning, though a failover would undo the commit.
var errUnconfirmed = errors.New("the wait for a synchronous standby was cancelled, so the outcome is unknown")

// session says how to send statements on the connections of one pool.
//
// A statement goes as one message of the simple protocol, which the server runs
// to its commit without hearing from the client again. That also leaves no
// prepared statement, which a pooler could lose.
type session struct {
	// direct is set if the pool's driver is pgx itself. Only then can the store
	// see the server's warnings, and listen for notifications.
	direct bool

	// pooled is set if a pooler, such as PgBouncer, may be between pgx and the server.
	// A pooler is sent no request to cancel a statement, which can crash PgBouncer.
	pooled bool

	// args makes pgx use the simple protocol when another driver wraps it. It is
	// empty for lib/pq, which does so for any statement without arguments.
	args []any

	// hidesWarnings is set if the pool's sessions are sent no warnings.
	hidesWarnings bool

	// strict is set if their isolation level is not READ COMMITTED.
	strict bool

	// prelude precedes each statement, and gives its transaction the settings
	// that the pool's sessions lack. It is empty unless direct is set.
	prelude string
}

// session returns the way to use the pool, which it finds out on first use.
func (d *dialect) session(ctx context.Context, conn *sql.Conn) (*session, error) {
	if s := d.known.Load(); s != nil {
		return s, nil
	}
	s := &session{pooled: true}
	var config *pgx.ConnConfig
	var pid uint32
	err := conn.Raw(func(raw any) error {
		if c, ok := raw.(*stdlib.Conn); ok {
			s.direct, config, pid = true, c.Conn().Config(), c.Conn().PgConn().PID()
		}
		return nil
	})
	if err == nil && s.direct {
		err = s.findPrelude(ctx, conn, d.settings.SearchPath, sqlsettings.CutSearchPath(config.RuntimeParams), pid)
	} else if err == nil {
		err = s.findArgs(ctx, conn)
	}
	if err != nil {
		return nil, err
	}
	d.known.CompareAndSwap(nil, s)
	return d.known.Load(), nil
}

// findArgs tries pgx's argument for the simple protocol, which other drivers refuse.
func (s *session) findArgs(ctx context.Context, conn *sql.Conn) error {
	s.args = []any{pgx.QueryExecModeSimpleProtocol}
	if s.query(ctx, conn, "SELECT 1 WHERE false", nil) == nil {
		return nil
	}
	s.args = nil
	return s.query(ctx, conn, "SELECT 1 WHERE false", nil)
}

// findPrelude sets the prelude. A store URL's search path is always applied
// there. So is that of a borrowed pool behind a pooler, which may drop it.
func (s *session) findPrelude(ctx context.Context, conn *sql.Conn, urlPath, poolPath string, announcedPID uint32) error {
	var pid int64
	err := s.query(ctx, conn, `SELECT pg_backend_pid(), current_setting('client_min_messages') = 'error',
		current_setting('transaction_isolation') <> 'read committed'`,
		func(row sqlqueue.Row) error { return row.Scan(&pid, &s.hidesWarnings, &s.strict) })
	s.pooled = pid != int64(announcedPID) // a pooler makes up the id that it announces
	if s.pooled {
		urlPath = cmp.Or(urlPath, poolPath)
	}
	s.setPrelude(urlPath)
	return err
}

// setPrelude makes statements run with the search path, unless that is empty.
func (s *session) setPrelude(searchPath string) {
	s.prelude = ""
	if searchPath != "" {
		s.prelude += "SELECT FROM set_config('search_path', " + quote(searchPath) + ", true);"
	}
	if s.hidesWarnings {
		s.prelude += "SET LOCAL client_min_messages = warning;"
	}
	if s.prelude != "" || s.strict { // a procedure cannot change the level after other statements
		s.prelude = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;" + s.prelude
	}
}

var quoter = strings.NewReplacer(`\`, `\\`, `'`, `''`)

// quote returns the literal for text, whatever standard_conforming_strings is.
func quote(text string) string { return "E'" + quoter.Replace(text) + "'" }

// query runs a statement, and calls each for every row that it returns.
func (s *session) query(ctx context.Context, conn *sql.Conn, statement string, each func(sqlqueue.Row) error) error {
	if !s.direct {
		return sqlqueue.Query(ctx, conn, statement, each, s.args...)
	}
	return conn.Raw(func(raw any) error {
		return s.exchange(ctx, raw.(*stdlib.Conn).Conn(), &pgproto3.Query{String: s.prelude + statement}, each)
	})
}

// exchange sends a request and reads the server's messages itself, because pgx
// passes warnings only to a handler that the pool's owner would have to set.
func (s *session) exchange(ctx context.Context, conn *pgx.Conn, request pgproto3.FrontendMessage, each func(sqlqueue.Row) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	pg := conn.PgConn()
	stop := context.AfterFunc(ctx, func() { _ = pg.Conn().Close() })
	pg.Frontend().Send(request)
	r := reply{conn: conn, each: each}
	err := pg.Frontend().Flush()
	for err == nil && !r.ended {
		var message pgproto3.BackendMessage
		if message, err = s.receive(pg); err == nil {
			r.take(message)
		}
	}
	if cancelled := !stop(); cancelled || err != nil {
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = pg.Close(closing)
		return cmp.Or(ctx.Err(), r.fatal, err)
	}
	return r.err
}

// receive reads the next message. If that fails, pgx asks the server to cancel the
// statement, unless the message was read behind its back.
func (s *session) receive(pg *pgconn.PgConn) (pgproto3.BackendMessage, error) {
	if s.pooled {
		return pg.Frontend().Receive()
	}
	return pg.ReceiveMessage(context.Background())
}

// reply collects the server's answer to one message. It is the [sqlqueue.Row]
// of the row that has just arrived.
type reply struct {
	conn   *pgx.Conn
	each   func(sqlqueue.Row) error
	fields []pgconn.FieldDescription
	values [][]byte
	err    error
	fatal  error // why the server is closing the connection
	ended  bool
}

func (r *reply) take(message pgproto3.BackendMessage) {
	switch m := message.(type) {
	case *pgproto3.RowDescription:
		r.fields = r.fields[:0]
		for _, field := range m.Fields {
			r.fields = append(r.fields, pgconn.FieldDescription{DataTypeOID: field.DataTypeOID, Format: field.Format})
		}
	case *pgproto3.DataRow:
		if r.values = m.Values; len(r.values) > 0 && r.err == nil { // the prelude's rows have no columns
			r.err = r.each(r)
		}
	case *pgproto3.FunctionCallResponse:
		r.err = cmp.Or(r.err, r.each(functionResult(m.Result)))
	case *pgproto3.NoticeResponse:
		// The text may be translated, and the code is that of any warning.
		if m.Routine == "SyncRepWaitForLSN" {
			r.err = errUnconfirmed
		}
	case *pgproto3.ErrorResponse:
		if r.err = pgconn.ErrorResponseToPgError(m); cmp.Or(m.SeverityUnlocalized, m.Severity) == "FATAL" {
			r.fatal = r.err
		}
	case *pgproto3.ReadyForQuery:
		r.ended = true
	}
}

func (r *reply) Scan(into ...any) error {
	return pgx.ScanRow(r.conn.TypeMap(), r.fields, r.values, into...)
}
