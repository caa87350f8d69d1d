package sqlqueue

import (
	"context"
	"database/sql"
	"fmt"
	"iter"
	"time"

	"github.com/baton/baton/internal/seam"
)

const listPage = 1000 // claims

const columns = "c.name, c.id, c.owner, c.shared, c.weight, c.permits, c.tick, c.held, c.token, c.since, m.tick, m.claim"

// row is a claim and its name's mark. Either may be absent.
type row struct {
	name, id, owner, markBy                       sql.NullString
	shared, held                                  sql.NullBool
	weight, permits, tick, token, since, markTick sql.NullInt64
}

func (r *row) scan(rows *sql.Rows) error {
	return rows.Scan(&r.name, &r.id, &r.owner, &r.shared, &r.weight, &r.permits, &r.tick, &r.held, &r.token, &r.since,
		&r.markTick, &r.markBy)
}

func (r *row) addTo(q *seam.Queue) {
	q.Mark = seam.Mark{Tick: r.markTick.Int64, By: r.markBy.String}
	if !r.id.Valid {
		return
	}
	e := seam.Entry{
		Mode:  seam.Mode{Shared: r.shared.Bool, Weight: int(r.weight.Int64), Limit: int(r.permits.Int64)},
		ID:    r.id.String,
		Owner: r.owner.String,
		Tick:  r.tick.Int64,
		Held:  r.held.Bool,
		Since: time.UnixMicro(r.since.Int64),
	}
	if e.Held {
		e.Token = r.token.Int64
	}
	q.Entries = append(q.Entries, e)
}

func (d *driver) Read(ctx context.Context, name string) (queue seam.Queue, err error) {
	err = d.call(ctx, func(conn *sql.Conn) error {
		queue = seam.Queue{Name: name}
		statement := fmt.Sprintf(`SELECT %[1]s FROM (SELECT 1 AS one) AS one_row
			LEFT JOIN baton_marks m ON m.name = %[2]s
			LEFT JOIN baton_claims c ON c.name = %[2]s AND c.expires > %[3]s
			ORDER BY c.place`, columns, d.dialect.Bytes(name), d.dialect.Now())
		return d.query(ctx, conn, statement, func(rows *sql.Rows) error {
			var r row
			err := r.scan(rows)
			r.addTo(&queue)
			return err
		})
	})
	return queue, err
}

func (d *driver) List(ctx context.Context, prefix string) iter.Seq2[seam.Queue, error] {
	return func(yield func(seam.Queue, error) bool) {
		// No name has the byte 0xff, which is not UTF-8, or the byte 0.
		for from, end := prefix, prefix+"\xff"; ; {
			queues, full, err := d.page(ctx, from, end)
			if full && err == nil { // the page may end inside a queue
				last := &queues[len(queues)-1]
				from = last.Name + "\x00"
				*last, err = d.Read(ctx, last.Name)
			}
			if err != nil {
				yield(seam.Queue{}, err)
				return
			}
			for _, q := range queues {
				if len(q.Entries) > 0 && !yield(q, nil) {
					return
				}
			}
			if !full {
				return
			}
		}
	}
}

// page reads the first live claims of the names in [from, end).
func (d *driver) page(ctx context.Context, from, end string) (queues []seam.Queue, full bool, err error) {
	claims := 0
	err = d.call(ctx, func(conn *sql.Conn) error {
		queues, claims = nil, 0
		statement := fmt.Sprintf(`SELECT %s FROM baton_claims c LEFT JOIN baton_marks m ON m.name = c.name
			WHERE c.name >= %s AND c.name < %s AND c.expires > %s
			ORDER BY c.name, c.place LIMIT %d`, columns, d.dialect.Bytes(from), d.dialect.Bytes(end), d.dialect.Now(), listPage)
		return d.query(ctx, conn, statement, func(rows *sql.Rows) error {
			var r row
			err := r.scan(rows)
			if len(queues) == 0 || queues[len(queues)-1].Name != r.name.String {
				queues = append(queues, seam.Queue{Name: r.name.String})
			}
			r.addTo(&queues[len(queues)-1])
			claims++
			return err
		})
	})
	return queues, claims == listPage, err
}
