package sqlqueue

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/core/sqlsettings"
)

// idleConn is a connection, and the source of more, that takes no statement.
type idleConn struct{ sqldriver.Conn }

func (c idleConn) Connect(context.Context) (sqldriver.Conn, error) { return c, nil }
func (idleConn) Driver() sqldriver.Driver                          { return nil }
func (idleConn) Close() error                                      { return nil }

// slowDialect grants every claim, and takes a millisecond for each step. One
// name in every so many is in the second lane.
type slowDialect struct {
	Dialect
	every int
	turn  chan struct{}
}

func (d *slowDialect) Lane(name string) int {
	if n, _ := strconv.Atoi(name); n%d.every == d.every-1 {
		return 1
	}
	return 0
}

func (d *slowDialect) Apply(_ context.Context, _ *sql.Conn, batch Batch) (outcome Outcome, _ error) {
	steps := batch.Steps
	d.turn <- struct{}{}
	time.Sleep(time.Duration(len(steps)) * time.Millisecond)
	<-d.turn
	for _, step := range steps {
		answer := Answer{State: Held, Token: 1}
		if step.Op == Leave {
			answer = Answer{State: Left}
		}
		outcome.Answers = append(outcome.Answers, answer)
	}
	return outcome, nil
}

func (*slowDialect) Query(context.Context, *sql.Conn, string, func(Row) error) error {
	return errors.ErrUnsupported
}
func (*slowDialect) Now() string             { return "" }
func (*slowDialect) Classify(error) Fault    { return Transient }
func (*slowDialect) Explain(err error) error { return err }

// The engine repeats a slow step once a later step in the same backlog is
// answered. If the two lanes counted as one backlog, the repeats would overload
// the server.
func TestLanesDoNotSnowballABacklog(t *testing.T) {
	const leases, ttl = 4500, 15 * time.Second // renewals take nine tenths of the server
	for _, every := range []int{3, leases} {
		synctest.Test(t, func(t *testing.T) {
			db, dialect := sql.OpenDB(idleConn{}), &slowDialect{every: every, turn: make(chan struct{}, 1)}
			defer db.Close()
			client, err := baton.New(seam.NewStore(func(env seam.Env) (seam.Driver, error) {
				d := newDriver(db, sqlsettings.Settings{}, dialect, env)
				d.ready.Store(true)
				return d, nil
			}), baton.WithTTL(ttl))
			if err != nil {
				t.Fatal(err)
			}
			defer time.Sleep(ttl) // for the last calls to end
			defer client.Close()
			var lost atomic.Int64
			var wg sync.WaitGroup
			for i := range leases {
				time.Sleep(time.Microsecond)
				wg.Go(func() {
					lease, err := client.Mutex(strconv.Itoa(i)).Acquire(t.Context())
					if time.Sleep(5 * ttl); err != nil || lease.Err() != nil {
						lost.Add(1)
					}
				})
			}
			wg.Go(func() {
				trickle := client.Mutex(strconv.Itoa(every*leases + every - 1)) // in the second lane
				for end := time.Now().Add(5 * ttl); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
					_ = trickle.Do(t.Context(), func(context.Context, *baton.Lease) error { return nil })
				}
			})
			wg.Wait()
			if lost.Load() > 0 {
				t.Errorf("with one name in %d in the second lane, %d leases were lost", every, lost.Load())
			}
		})
	}
}

// MySQL takes a batch of leaves without locking their names, so two batches that went
// through the same names in different orders could deadlock.
func TestABatchGoesThroughItsNamesInOrder(t *testing.T) {
	db := sql.OpenDB(idleConn{})
	defer db.Close()
	d := newDriver(db, sqlsettings.Settings{}, &slowDialect{turn: make(chan struct{}, 1)}, seam.Env{})
	defer d.Close(t.Context())
	d.ready.Store(true)
	d.swept.Store(time.Now().Unix())
	var steps []*seam.Step
	var answered []string
	for _, id := range []string{"b1", "a1", "c1", "b2", "a2"} {
		claim := &seam.Claim{Name: id[:1], ID: id, Data: new(claimState)}
		steps = append(steps, &seam.Step{Op: seam.Leave, Claim: claim, Done: func(seam.Result, error) { answered = append(answered, id) }})
	}
	if d.send(t.Context(), steps); strings.Join(answered, " ") != "a1 a2 b1 b2 c1" {
		t.Errorf("the steps were taken in the order %v", answered)
	}
}
