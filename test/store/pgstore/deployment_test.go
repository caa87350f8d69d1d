package pgstore_test

import (
	"bytes"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/testkit/await"
	"github.com/baton/baton/test/kit/faultproxy"
	"github.com/baton/baton/test/kit/sqltest"
	"github.com/baton/baton/test/kit/testserver"
)

// The pooler drops search_path and options from the start-up parameters.
func searchPathIsUsed(t *testing.T, server *testserver.Postgres, bouncer *testserver.PgBouncer) {
	db := server.NewDatabase(t)
	admin := db.Open(t)
	sqltest.Exec(t, admin, "CREATE SCHEMA locks")
	first, _, err := sqltest.OpenURL(t, bouncer.Reach(db).URL()+"&search_path=locks", nil)
	sqltest.Must(t, err)
	sqltest.Hold(t, first.Mutex("job"))
	byOptions, driver, err := sqltest.OpenURL(t, bouncer.Reach(db).URL()+"&options=-c%20search_path%3Dlocks", nil)
	sqltest.Must(t, err)
	for how, client := range map[string]*baton.Client{
		"direct":          sqltest.On(db, newStore, "search_path=locks").Client(t),
		"a borrowed pool": sqltest.On(bouncer.Reach(db), newStore, "search_path=locks").Client(t),
		"by options":      byOptions,
	} {
		if _, err := client.Mutex("job").TryAcquire(sqltest.Context(t)); !errors.Is(err, baton.ErrBusy) {
			t.Errorf("%s: got %v, want ErrBusy", how, err)
		}
	}
	// This client shares the pooler's sessions, which must have kept no search path.
	sqltest.Hold(t, sqltest.On(bouncer.Reach(db), newStore).Client(t).Mutex("job"))
	diagnosis, err := driver.Diagnose(sqltest.Context(t))
	if err != nil || !strings.Contains(fmt.Sprint(diagnosis.Notes), "schema locks") || !strings.Contains(fmt.Sprint(diagnosis.Risks), "another schema (public)") {
		t.Errorf("got %+v, %v, want both schemas named", diagnosis, err)
	}
	if _, _, err := sqltest.OpenURL(t, bouncer.Reach(db).URL()+"&search_path=missing", nil); !seam.IsPermanent(err) {
		t.Errorf("with a schema that does not exist: got %v, want a refusal", err)
	}
}

// A request to cancel a statement can crash PgBouncer. pgx sends one whenever a
// connection breaks while it waits for an answer.
func noStatementIsCancelled(t *testing.T, site sqltest.Site) {
	link := sqltest.Link(t)
	var cancels, breaks atomic.Int64
	link.Intercept(func(request []byte) faultproxy.Action {
		const cancelCode = "\x04\xd2\x16\x2e"
		if len(request) >= 8 && string(request[4:8]) == cancelCode {
			cancels.Add(1)
		} else if bytes.Contains(request, []byte("_one_v3(")) && !bytes.Contains(request, []byte("CREATE")) && breaks.Add(1)%2 == 1 {
			return faultproxy.DropRequest
		}
		return faultproxy.Pass
	})
	client := sqltest.Client(t, site.Store(t, link))
	for range 5 {
		sqltest.Must(t, sqltest.Hold(t, client.Mutex("job")).Release(t.Context()))
	}
	if cancels.Load() > 0 || breaks.Load() < 10 {
		t.Errorf("%d requests to cancel followed %d attempts, of which every other was cut", cancels.Load(), breaks.Load())
	}
}

func additionsGoBesideTheTables(t *testing.T, server *testserver.Postgres) {
	db := server.NewDatabase(t)
	admin := db.Open(t)
	sqltest.Exec(t, admin, sqltest.Sample(t, 1)...)
	sqltest.Exec(t, admin, "CREATE SCHEMA own")
	sqltest.Hold(t, sqltest.On(db, newStore, "search_path=own,public").Client(t).Mutex("job"))
	if sqltest.Number(t, admin, "SELECT count(to_regclass('public.baton_runs')) + count(to_regproc('public.baton_apply_v3'))") != 2 {
		t.Error("the additions are not in the schema of the tables")
	}
}

// A function ahead of pg_catalog on the search path plays another server.
func unfitServersAreNamed(t *testing.T, server *testserver.Postgres) {
	db := server.NewDatabase(t)
	admin, site := db.Open(t), sqltest.On(db, newStore, "search_path=public,pg_catalog")
	announce := func(function, text string) {
		sqltest.Exec(t, admin, "CREATE OR REPLACE FUNCTION public."+function+" RETURNS text LANGUAGE sql AS $$ SELECT '"+text+"' $$")
	}
	refused := func(want string) {
		if _, err := site.Client(t).Mutex("job").Acquire(sqltest.Context(t)); !seam.IsPermanent(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a refusal with %q", err, want)
		}
	}
	announce("current_setting(text)", "11.22")
	refused("needs 12 or later")
	announce("version()", "PostgreSQL 15.2-YB-2025.1.0.0-b0")
	refused("YugabyteDB is not supported")
	announce("version()", "CockroachDB CCL v25.1.0")
	refused("CockroachDB is not supported")
}

// plainConn hides pgx. Like lib/pq, it takes none of pgx's special arguments.
type plainConn struct {
	driver.Conn
	driver.QueryerContext
	driver.ExecerContext
}

// wrappedConn hides pgx but passes its arguments on, as tracing wrappers do.
type wrappedConn struct {
	plainConn
	driver.NamedValueChecker
}

type hidingConnector struct {
	driver.Connector
	passArguments bool
}

func (h hidingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := h.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	inner := conn.(*stdlib.Conn)
	if h.passArguments {
		return wrappedConn{plainConn{inner, inner, inner}, inner}, nil
	}
	return plainConn{inner, inner, inner}, nil
}

func otherDriversWorkByPolling(t *testing.T, server *testserver.Postgres) {
	for _, passArguments := range []bool{false, true} {
		db := server.NewDatabase(t)
		config, err := pgx.ParseConfig(db.DSN())
		sqltest.Must(t, err)
		site := sqltest.On(db, newStore)
		site.Open = func(t *testing.T, _ *faultproxy.Link) *sql.DB {
			pool := sql.OpenDB(hidingConnector{stdlib.GetConnector(*config), passArguments})
			t.Cleanup(func() { _ = pool.Close() })
			return pool
		}
		sqltest.Contend(t, []*baton.Client{site.Client(t), site.Client(t)}, 2, 3, nil)
		if diagnosis := sqltest.Diagnose(t, site.Store(t, nil)); !diagnosis.Polls {
			t.Errorf("got %+v, want to poll", diagnosis)
		}
	}
}

func idleConnectionsAreClosed(t *testing.T, server *testserver.Postgres) {
	db := server.NewDatabase(t)
	client, _, err := sqltest.OpenURL(t, db.URL(), nil)
	sqltest.Must(t, err)
	admin := server.Admin.Open(t)
	connections := func() int64 {
		return sqltest.Number(t, admin, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'baton' AND datname = '"+db.Name+"'")
	}
	await.True(t, "a burst opens several connections", func() bool {
		var wg sync.WaitGroup
		for range 16 {
			wg.Go(func() { _, _ = client.Inspect(t.Context(), "job") })
		}
		wg.Wait()
		return connections() > 1
	})
	await.True(t, "a client that only reads keeps none", func() bool { return connections() == 0 })
}

func TestSynchronousStandby(t *testing.T) {
	t.Parallel()
	pair := testserver.StartPostgresPair(t, true)
	db := pair.Primary.NewDatabase(t)
	t.Run("CancelledWaitIsNoGrant", func(t *testing.T) { cancelledWaitIsNoGrant(t, pair, db) })
	t.Run("CancelledFunctionCallIsNoGrant", func(t *testing.T) { cancelledFunctionCallIsNoGrant(t, pair, db) })
	t.Run("PrimaryIsFoundAmongTheHosts", func(t *testing.T) { primaryIsFoundAmongTheHosts(t, pair, db) })
}

func cancelledWaitIsNoGrant(t *testing.T, pair *testserver.PostgresPair, db testserver.Database) {
	admin, driver := db.Open(t), sqltest.Driver(t, newStore(db.Open(t, "client_min_messages=error")))
	sqltest.Must(t, driver.Ping(sqltest.Context(t)))
	pair.Standby.Process.Pause()
	defer pair.Standby.Process.Resume()
	claim := sqltest.Claim("cancelled", "CANCELLED")
	claim.Tick = 1
	// The second Join finds the row that the first has left on the primary.
	join := func() (any, error) { return sqltest.Step(t, driver, seam.Join, claim) }
	for _, call := range []func() (any, error){join, join, func() (any, error) { return driver.Mark(sqltest.Context(t), claim) }} {
		var wg sync.WaitGroup
		wg.Go(func() {
			if result, err := call(); err == nil || seam.IsPermanent(err) || !strings.Contains(err.Error(), "synchronous standby") {
				t.Errorf("got %+v, %v, want an unknown outcome", result, err)
			}
		})
		await.True(t, "the commit waits, and is cancelled", func() bool {
			return sqltest.Number(t, admin, `SELECT count(pg_cancel_backend(pid)) FROM pg_stat_activity
				WHERE wait_event = 'SyncRep' AND query LIKE '%_v3(%'`) > 0
		})
		wg.Wait()
	}
}

// After its first call on a connection, a function is called by another kind of message.
func cancelledFunctionCallIsNoGrant(t *testing.T, pair *testserver.PostgresPair, db testserver.Database) {
	admin, driver := db.Open(t), sqltest.Driver(t, newStore(db.Open(t)))
	_, err := sqltest.Step(t, driver, seam.Join, sqltest.Claim("first call", "FIRST"))
	sqltest.Must(t, err)
	pair.Standby.Process.Pause()
	defer pair.Standby.Process.Resume()
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		if result, err := sqltest.Step(t, driver, seam.Join, sqltest.Claim("second call", "SECOND")); err == nil || !strings.Contains(err.Error(), "synchronous standby") {
			t.Errorf("got %+v, %v, want an unknown outcome", result, err)
		}
	})
	await.True(t, "the commit waits, and is cancelled", func() bool {
		return sqltest.Number(t, admin, `SELECT count(pg_cancel_backend(pid)) FROM pg_stat_activity
			WHERE wait_event = 'SyncRep' AND state = 'fastpath function call'`) > 0
	})
}

func droppedFunctionComesBack(t *testing.T, server *testserver.Postgres) {
	db := server.NewDatabase(t)
	lock := sqltest.On(db, newStore).Client(t).Mutex("job")
	for range 3 {
		sqltest.Must(t, sqltest.Hold(t, lock).Release(t.Context()))
		sqltest.Exec(t, db.Open(t), "DROP FUNCTION baton_join_one_v3, baton_leave_one_v3")
	}
}

func primaryIsFoundAmongTheHosts(t *testing.T, pair *testserver.PostgresPair, db testserver.Database) {
	open := func(hosts ...string) (*baton.Client, error) {
		db.Addr = strings.Join(hosts, ",")
		client, _, err := sqltest.OpenURL(t, db.URL(), nil)
		return client, err
	}
	old, next := pair.Primary.Addr, pair.Standby.Addr
	running, err := open(next, old)
	sqltest.Must(t, err)
	lease := sqltest.Hold(t, running.Mutex("job", baton.WithTTL(time.Hour)))
	if time.Until(lease.ValidUntil()) < time.Minute {
		t.Errorf("a lease of an hour is valid only until %v", lease.ValidUntil())
	}

	closed := testserver.Addr(testserver.FreePort(t))
	if _, err := open(closed, next); !errors.Is(err, baton.ErrUnavailable) || !strings.Contains(err.Error(), "connect to the primary") {
		t.Errorf("with no primary: got %v", err)
	}

	pair.Primary.Process.Pause()
	pair.Promote()
	late, err := open(old, next)
	sqltest.Must(t, err)
	if status, err := late.Inspect(sqltest.Context(t), "job"); err != nil || len(status.Claims) != 1 {
		t.Errorf("while the first host hangs: got %+v, %v, want the holder", status, err)
	}
	pair.Rebuild()
	if _, err := late.Mutex("job").TryAcquire(sqltest.Context(t)); !errors.Is(err, baton.ErrBusy) {
		t.Errorf("got %v, want ErrBusy and no guard", err)
	}
	sqltest.Must(t, lease.Release(sqltest.Context(t)))
	sqltest.Hold(t, late.Mutex("job"))
}
