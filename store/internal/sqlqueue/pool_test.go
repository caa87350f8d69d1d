package sqlqueue

import (
	"database/sql"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyABusyClientOfAnUncrowdedServerKeepsSpareConnections(t *testing.T) {
	for _, tc := range []struct {
		steps   int
		crowded bool
		kept    int
	}{{1, false, 1}, {2, false, 2}, {2, true, 1}} {
		synctest.Test(t, func(t *testing.T) {
			db := sql.OpenDB(idleConn{})
			defer db.Close()
			p := newPool(db, newWaiters(func() {}))
			defer p.close()
			first, _ := db.Conn(t.Context())
			second, _ := db.Conn(t.Context())
			_, _ = first.Close(), second.Close()
			p.noteSteps(tc.steps, 1)
			p.noteCrowded(tc.crowded)
			time.Sleep(time.Millisecond)
			for i, want := range []int{tc.kept, 1} {
				time.Sleep(trimEvery)
				if got := db.Stats().OpenConnections; got != want {
					t.Errorf("%+v: %d connections are open after %d trims, want %d", tc, got, i+1, want)
				}
			}
		})
	}
}
