package pgstore

import (
	"context"
	"database/sql"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/store/internal/sqlqueue"
)

// This file calls the functions of schema.sql that stand in for baton_apply_v3.

// applyOne offers the only step of a batch to baton_join_one_v3 or baton_leave_one_v3,
// and reports whether it was taken.
func (d *dialect) applyOne(ctx context.Context, conn *sql.Conn, batch sqlqueue.Batch) (_ sqlqueue.Outcome, taken bool, err error) {
	s := batch.Steps[0]
	client, epoch, name, id := []byte(batch.Client), decimal(batch.Epoch), hex.AppendEncode(nil, []byte(s.Name)), []byte(s.ID)
	var reply string
	if s.Op == sqlqueue.Leave {
		reply, err = d.call(ctx, conn, "leave_one_v3", client, epoch, name, id)
	} else {
		mayWait := strconv.AppendBool(nil, s.Op == sqlqueue.Join && !s.Shared)
		reply, err = d.call(ctx, conn, "join_one_v3", withTerms(s.Terms, client, epoch, decimal(seam.MaxWaitTTL.Microseconds()), mayWait, name, id)...)
	}
	if err != nil || reply == "" {
		return sqlqueue.Outcome{}, false, err
	}
	if reply[0] == '{' {
		outcome, err := batch.ParseOutcome([]byte(reply))
		return outcome, true, err
	}
	answer := sqlqueue.Answer{State: sqlqueue.Left} // any other reply says that the step was taken
	if s.Op != sqlqueue.Leave {
		answer.State = sqlqueue.Held
		answer.Token, err = strconv.ParseInt(reply, 10, 64)
	}
	return sqlqueue.Outcome{Answers: []sqlqueue.Answer{answer}}, true, err
}

// shortcut offers baton_shortcut_v3 the steps whose letters in bulk are J or L. It
// declines the others, and the joins whose terms differ from those of the first.
func (d *dialect) shortcut(ctx context.Context, conn *sql.Conn, batch sqlqueue.Batch, bulk string) (sqlqueue.Outcome, error) {
	var terms sqlqueue.Terms
	if first := strings.IndexByte(bulk, 'J'); first >= 0 {
		terms = batch.Steps[first].Terms
	}
	leaves, joins := newClaimList(strings.Count(bulk, "L"), batch.Steps[0]), newClaimList(strings.Count(bulk, "J"), batch.Steps[0])
	for i, s := range batch.Steps {
		if bulk[i] == 'L' {
			leaves.add(s)
		} else if bulk[i] == 'J' && s.Terms == terms {
			joins.add(s)
		}
	}
	reply, err := d.call(ctx, conn, "shortcut_v3",
		withTerms(terms, decimal(batch.Epoch), leaves.names, leaves.ids, joins.names, joins.ids)...)
	if err != nil {
		return sqlqueue.Outcome{}, err
	}
	first, rest, _ := strings.Cut(reply, " ")
	token, err := strconv.ParseInt(first, 10, 64)
	taken, answers := strings.Fields(rest), make([]sqlqueue.Answer, len(bulk))
	for i, s := range batch.Steps {
		switch {
		case len(taken) < len(bulk) && !slices.Contains(taken, s.ID):
			answers[i].State = sqlqueue.Declined
		case bulk[i] == 'L':
			answers[i].State = sqlqueue.Left
		default:
			answers[i] = sqlqueue.Answer{State: sqlqueue.Held, Token: token}
		}
	}
	return sqlqueue.Outcome{Answers: answers}, err
}

// withTerms appends a step's owner, mode, tick and TTL to the arguments.
func withTerms(s sqlqueue.Terms, args ...[]byte) [][]byte {
	return append(args, hex.AppendEncode([]byte(`\x`), []byte(s.Owner)), strconv.AppendBool(nil, s.Shared),
		decimal(s.Weight), decimal(s.Limit), decimal(s.Tick), decimal(s.TTL))
}

func decimal[N int | int64](n N) []byte { return strconv.AppendInt(nil, int64(n), 10) }

// claimList has the names of some claims, in hexadecimal, and their ids. Spaces separate
// them, and no id has one.
type claimList struct{ names, ids []byte }

// newClaimList returns a list with room for count claims like the given one.
func newClaimList(count int, like sqlqueue.Step) claimList {
	return claimList{names: make([]byte, 0, count*(2*len(like.Name)+3)), ids: make([]byte, 0, count*(len(like.ID)+1))}
}

func (l *claimList) add(s sqlqueue.Step) {
	if len(l.names) > 0 {
		l.names, l.ids = append(l.names, ' '), append(l.ids, ' ')
	}
	l.names, l.ids = hex.AppendEncode(l.names, []byte(s.Name)), append(l.ids, s.ID...)
}
