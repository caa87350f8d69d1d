package pgstore_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/testkit/await"
	"github.com/baton/baton/store/pgstore"
	"github.com/baton/baton/test/kit/sqltest"
	"github.com/baton/baton/test/kit/testserver"
)

func TestAsynchronousStandby(t *testing.T) {
	t.Parallel()
	pair := testserver.StartPostgresPair(t, false)
	db := pair.Primary.NewDatabase(t)
	var primary atomic.Value
	primary.Store(db.Addr)

	store := pgstore.New(db.Open(t), pgstore.WithPrefix("handles_"))
	pair.Standby.Process.Pause()
	sqltest.LongHandleNeedsTheReplica(t, store, "a replica lags")
	pair.Standby.Process.Resume()

	sqltest.FailoverLosesNoPromise(t, sqltest.Pair{
		DB:      db,
		Primary: func() string { return primary.Load().(string) },
		Disconnect: func() {
			pair.Disconnect()
			admin := db.Open(t)
			await.True(t, "the primary misses its standby", func() bool { return sqltest.Number(t, admin, "SELECT count(*) FROM pg_stat_replication") == 0 })
			sqltest.LongHandleNeedsTheReplica(t, store, "UPDATE handles_epoch SET replicas = 0")
		},
		FailOver: func() {
			pair.Primary.Process.Kill()
			pair.Promote()
			primary.Store(pair.Primary.Addr)
		},
	})

	// The server tells when it was promoted, so a tick since then is not in doubt,
	// although its runner is the first to notice the failover.
	late := pgstore.New(pair.Primary.Reach(db).Open(t), pgstore.WithPrefix("handles_"), pgstore.WithRestartGuard(time.Second))
	if ran, err := sqltest.Client(t, late).Once(sqltest.Context(t), "job", time.Now().Add(-5*time.Second),
		func(context.Context, *baton.Lease) error { return nil }); !ran || err != nil {
		t.Errorf("got %v, %v, want the tick to run", ran, err)
	}
}

// A function ahead of pg_catalog on the search path fails as Aurora's does, or has a type
// for which there is no pg_walfile_name.
func serverThatHidesItsTimelineLocks(t *testing.T, server *testserver.Postgres) {
	for _, result := range []string{"pg_lsn", "boolean"} {
		db := server.NewDatabase(t)
		sqltest.Exec(t, db.Open(t), `CREATE FUNCTION public.pg_current_wal_lsn() RETURNS `+result+` LANGUAGE plpgsql AS
			$$ BEGIN RAISE object_not_in_prerequisite_state; END $$`)
		site := sqltest.On(db, newStore, "search_path=public,pg_catalog")
		sqltest.Contend(t, []*baton.Client{site.Client(t), site.Client(t)}, 2, 3, nil)
		if unchecked := sqltest.Diagnose(t, site.Store(t, nil)).Unchecked; len(unchecked) != 1 || !strings.Contains(unchecked[0].Problem, "timeline") {
			t.Errorf("the diagnosis leaves %+v unchecked", unchecked)
		}
	}
}

func BenchmarkGuard(b *testing.B) {
	db := testserver.StartPostgres(b).NewDatabase(b).Open(b)
	sqltest.BenchmarkGuard(b, pgstore.New(db), pgstore.New(db, pgstore.WithRestartGuard(0)))
}
