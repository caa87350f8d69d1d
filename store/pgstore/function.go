package pgstore

import (
	"cmp"
	"context"
	"database/sql"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/baton/baton/store/internal/sqlqueue"
)

// call returns the text that one of the store's functions returns, or "" for NULL.
// The arguments are in text form.
//
// Where it can, it uses the protocol's message for a function call, which the server
// need not parse or plan. Unlike a prepared statement, that is still one message and
// leaves nothing in the session. It names the function by its OID, which a connection
// learns with its first call.
func (d *dialect) call(ctx context.Context, conn *sql.Conn, function string, args ...[]byte) (string, error) {
	s, err := d.session(ctx, conn)
	if err != nil {
		return "", err
	}
	function = d.settings.Prefix + function
	var result sql.NullString
	if s.pooled || s.prelude != "" {
		err = d.queryRow(ctx, conn, "SELECT "+callText(function, args), &result)
		return result.String, err
	}
	err = conn.Raw(func(raw any) (err error) {
		c := raw.(*stdlib.Conn).Conn()
		key, known := "baton:"+function, c.PgConn().CustomData()
		oid, learnt := known[key].(uint32)
		if learnt {
			err = s.exchange(ctx, c, &pgproto3.FunctionCall{Function: oid, Arguments: args}, func(row sqlqueue.Row) error { return row.Scan(&result) })
		} else {
			query := &pgproto3.Query{String: "SELECT " + callText(function, args) + ", " + quote(function) + "::regproc::oid"}
			err = s.exchange(ctx, c, query, func(row sqlqueue.Row) error { return row.Scan(&result, &oid) })
		}
		if err != nil {
			delete(known, key) // the function may have been dropped
		} else if !learnt {
			known[key] = oid
		}
		return err
	})
	return result.String, cmp.Or(err, ctx.Err()) // see Query
}

// functionResult is the answer to a function call, as a row with one column.
type functionResult []byte

func (r functionResult) Scan(into ...any) error { return into[0].(sql.Scanner).Scan(string(r)) }

func callText(function string, args [][]byte) string {
	literals := make([]string, len(args))
	for i, arg := range args {
		literals[i] = quote(string(arg))
	}
	return function + "(" + strings.Join(literals, ", ") + ")"
}
