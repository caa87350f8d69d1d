package pgstore_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/core/tuning"
	"github.com/baton/baton/internal/testkit/await"
	"github.com/baton/baton/internal/testkit/testcert"
	"github.com/baton/baton/store/pgstore"
	"github.com/baton/baton/test/kit/sqltest"
	"github.com/baton/baton/test/kit/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newStore(db *sql.DB) baton.Store { return pgstore.New(db) }

// inSchema returns a site in a new schema, which costs less than a database.
func inSchema(t *testing.T, server *testserver.Postgres, params ...string) func(*testing.T) sqltest.Site {
	admin := server.Admin.Open(t)
	return func(t *testing.T) sqltest.Site {
		schema := "s_" + strings.ToLower(rand.Text())
		sqltest.Exec(t, admin, "CREATE SCHEMA "+schema)
		return sqltest.On(server.Admin, newStore, append([]string{"search_path=" + schema}, params...)...)
	}
}

func TestPostgres(t *testing.T) {
	cert := sqltest.ServerCert(t, testcert.New(t))
	server := testserver.StartPostgres(t, "max_connections=300", "ssl=on", "ssl_cert_file="+cert.CertFile, "ssl_key_file="+cert.KeyFile)
	newSite := inSchema(t, server)
	t.Run("Conformance", func(t *testing.T) { sqltest.Conform(t, false, newSite) })
	t.Run("Tables", func(t *testing.T) { sqltest.Run(t, newSite) })
	t.Run("Server", func(t *testing.T) { sqltest.RunServer(t, newSite) })
	t.Run("PgBouncer", func(t *testing.T) { throughPgBouncer(t, server) })
	t.Run("TLS", func(t *testing.T) {
		sqltest.TLS(t, strings.Replace(server.Admin.URL(), "=disable", "=verify-full&sslrootcert=", 1), cert)
		client, _, err := sqltest.OpenURL(t, strings.Replace(server.NewDatabase(t).URL(), "=disable", "=require", 1), nil)
		sqltest.Must(t, err)
		if diagnosis, err := tuning.Diagnose(sqltest.Context(t), client); !strings.Contains(fmt.Sprint(diagnosis.Risks), "verifies nothing") {
			t.Errorf("got %+v, %v, want sslmode=require named", diagnosis, err)
		}
	})
	for name, test := range map[string]func(*testing.T, *testserver.Postgres){
		"URLs":                                 func(t *testing.T, s *testserver.Postgres) { sqltest.URLs(t, s.NewDatabase(t)) },
		"StrictIsolationChangesNothing":        strictIsolationChangesNothing,
		"DroppedFunctionComesBack":             droppedFunctionComesBack,
		"TimeZonesChangeNothing":               timeZonesChangeNothing,
		"AnyEncodingTakesAnyName":              anyEncodingTakesAnyName,
		"IdleTimeoutEndsNoLease":               idleTimeoutEndsNoLease,
		"ClockIsReadAfterTheWait":              clockIsReadAfterTheWait,
		"PublishedSchemaServesALesserRole":     publishedSchemaServesALesserRole,
		"UpgradeAwaitsAnAdministrator":         upgradeAwaitsAnAdministrator,
		"RolesWithOwnSchemasShareOneTable":     rolesWithOwnSchemasShareOneTable,
		"FullServerIsNamedFirst":               fullServerIsNamedFirst,
		"RefusedLoginIsRetriedOnceItHasWorked": refusedLoginIsRetriedOnceItHasWorked,
		"AdditionsGoBesideTheTables":           additionsGoBesideTheTables,
		"ServerThatHidesItsTimelineLocks":      serverThatHidesItsTimelineLocks,
		"UnfitServersAreNamed":                 unfitServersAreNamed,
		"OtherDriversWorkByPolling":            otherDriversWorkByPolling,
		"IdleConnectionsAreClosed":             idleConnectionsAreClosed,
		"StoredDataOpensWhole":                 storedDataOpensWhole,
		"DiagnosisNamesAlteredTables":          diagnosisNamesAlteredTables,
		"ListenerPassesOnGrants":               listenerPassesOnGrants,
		"ListenerComesBackAndGoesAway":         listenerComesBackAndGoesAway,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, server)
		})
	}
}

func throughPgBouncer(t *testing.T, server *testserver.Postgres) {
	bouncer := testserver.StartPgBouncer(t, server, "default_pool_size=2", "max_client_conn=500", "ignore_startup_parameters=search_path,options")
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(bouncer.Process.Log())
		}
	})
	shared := bouncer.Reach(server.NewDatabase(t))
	newSite := func(*testing.T) sqltest.Site {
		prefix := "t_" + strings.ToLower(rand.Text()) + "_"
		site := sqltest.On(shared, func(db *sql.DB) baton.Store { return pgstore.New(db, pgstore.WithPrefix(prefix)) },
			"default_query_exec_mode=exec") // for the tests' own queries
		site.Prefix = prefix
		return site
	}
	t.Run("Conformance", func(t *testing.T) { sqltest.Conform(t, false, newSite) })
	t.Run("DefaultPoolsContendAmongOtherTraffic", func(t *testing.T) {
		site := sqltest.On(bouncer.Reach(server.NewDatabase(t)), newStore)
		db := site.Open(t, nil)
		sqltest.Contend(t, []*baton.Client{site.Client(t), site.Client(t), sqltest.Client(t, newStore(db))}, 4, 5, func(ctx context.Context) error {
			_, err := db.ExecContext(ctx, "SELECT 1")
			return err
		})
		diagnosis, err := sqltest.Driver(t, newStore(db)).Diagnose(sqltest.Context(t))
		if err != nil || !diagnosis.Polls {
			t.Errorf("got %+v, %v, want to poll", diagnosis, err)
		}
	})
	t.Run("SearchPathIsUsed", func(t *testing.T) { searchPathIsUsed(t, server, bouncer) })
	t.Run("NoStatementIsCancelled", func(t *testing.T) { noStatementIsCancelled(t, newSite(t)) })
	t.Run("WrongPasswordIsDenied", func(t *testing.T) {
		db := bouncer.Reach(server.Admin)
		db.Password = "wrong"
		if _, _, err := sqltest.OpenURL(t, db.URL(), nil); !errors.Is(err, seam.ErrDenied) {
			t.Errorf("got %v, want a denial", err)
		}
	})
}

func strictIsolationChangesNothing(t *testing.T, server *testserver.Postgres) {
	for _, level := range []string{"serializable", "repeatable%20read"} {
		t.Run(level, func(t *testing.T) {
			site := inSchema(t, server, "default_transaction_isolation="+level)(t)
			sqltest.NoConflictSurfaces(t, site)
			sqltest.Contend(t, []*baton.Client{site.Client(t), site.Client(t), site.Client(t)}, 4, 5, nil)
		})
	}
}

func timeZonesChangeNothing(t *testing.T, server *testserver.Postgres) {
	db := server.NewDatabase(t)
	sqltest.AgreeOnTime(t, sqltest.On(db, newStore, "timezone=XYZ-13"), sqltest.On(db, newStore, "timezone=PST8PDT"))
}

func anyEncodingTakesAnyName(t *testing.T, server *testserver.Postgres) {
	const name = `库存'\$1`
	db := server.Admin
	db.Name = "latin"
	sqltest.Exec(t, server.Admin.Open(t), "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
	client, _, err := sqltest.OpenURL(t, db.URL(), nil)
	sqltest.Must(t, err)
	sqltest.Hold(t, client.Mutex(name, baton.WithOwner(name)))
	if status, err := client.Inspect(t.Context(), name); err != nil || len(status.Claims) != 1 || status.Claims[0].Owner != name {
		t.Errorf("got %+v, %v", status, err)
	}
}

func idleTimeoutEndsNoLease(t *testing.T, server *testserver.Postgres) {
	sqltest.IdleTimeoutEndsNoLease(t, inSchema(t, server, "idle_session_timeout=1000")(t))
}

func clockIsReadAfterTheWait(t *testing.T, server *testserver.Postgres) {
	for _, op := range []seam.Op{seam.Renew, seam.Leave} {
		sqltest.ClockIsReadAfterTheWait(t, inSchema(t, server)(t), op,
			"SELECT pg_advisory_xact_lock('baton_claims'::regclass::oid::integer, hashtext(encode('job', 'hex')))",
			"SELECT count(*) FROM pg_locks WHERE classid = 'baton_claims'::regclass AND NOT granted")
	}
}

func publishedSchemaServesALesserRole(t *testing.T, server *testserver.Postgres) {
	db := server.NewDatabase(t)
	admin := db.Open(t)
	sqltest.Exec(t, admin, "CREATE ROLE app LOGIN PASSWORD 'app'", "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
	db.User, db.Password = "app", "app"
	sqltest.PublishedSchemaServes(t, sqltest.On(db, newStore), func() {
		script := readSchema(t)
		sqltest.Exec(t, admin, script)
		sqltest.Exec(t, admin, regexp.MustCompile(`GRANT .* TO app;`).FindAllString(script, -1)...)
	})
}

func readSchema(t *testing.T) string {
	script, err := os.ReadFile("../../../store/pgstore/schema.sql")
	sqltest.Must(t, err)
	return string(script)
}

func upgradeAwaitsAnAdministrator(t *testing.T, server *testserver.Postgres) {
	sqltest.Exec(t, server.Admin.Open(t), "CREATE ROLE early LOGIN PASSWORD 'early'")
	for release := 1; release < sqltest.Releases; release++ {
		db := server.NewDatabase(t)
		admin, sample := db.Open(t), sqltest.Sample(t, release)
		sqltest.Exec(t, admin, sample[0], "REVOKE CREATE ON SCHEMA public FROM PUBLIC", // the grants are those of the first release
			"GRANT SELECT, INSERT, UPDATE, DELETE ON baton_claims, baton_marks TO early",
			"GRANT SELECT ON baton_meta TO early", "GRANT USAGE ON SEQUENCE baton_tokens TO early")
		sqltest.Exec(t, admin, sample[1:]...)
		db.User, db.Password = "early", "early"
		sqltest.UpgradeAwaitsAnAdministrator(t, sqltest.On(db, newStore), release, func() { sqltest.Exec(t, admin, readSchema(t)) })
	}
}

func storedDataOpensWhole(t *testing.T, server *testserver.Postgres) {
	for release := 1; release <= sqltest.Releases; release++ {
		site := inSchema(t, server)(t)
		sqltest.Exec(t, site.Open(t, nil), sqltest.Sample(t, release)...)
		sqltest.SampleOpens(t, site, release)
	}
}

func diagnosisNamesAlteredTables(t *testing.T, server *testserver.Postgres) {
	site := sqltest.On(server.NewDatabase(t), newStore)
	sqltest.Hold(t, site.Client(t).Mutex("job"))
	sqltest.Exec(t, site.Open(t, nil), "ALTER TABLE baton_claims SET UNLOGGED", "ALTER SEQUENCE baton_tokens CACHE 10")
	risks := sqltest.Risks(t, site.Store(t, nil))
	if len(risks) != 2 || !strings.Contains(risks[0], "unlogged") || !strings.Contains(risks[1], "cache") {
		t.Errorf("the diagnosis names %q", risks)
	}
}

func TestPrimaryAndReplica(t *testing.T) {
	// Unless Baton flushes its own commits, this server leaves them for 10 s.
	primary := testserver.StartPostgres(t, "synchronous_commit=off", "wal_writer_delay=10s")
	site := sqltest.On(primary.Admin, newStore)
	t.Run("GrantsSurviveACrash", func(t *testing.T) { sqltest.GrantsSurviveACrash(t, site, primary.Process.Restart) })

	sqltest.Hold(t, site.Client(t, baton.WithTTL(time.Hour)).Mutex("held"))
	replica := primary.StartReplica(t)
	t.Run("ReplicaIsAnError", func(t *testing.T) {
		sqltest.ReadOnlyIsAnError(t, newStore(replica.Reach(primary.Admin).Open(t)))
	})
	t.Run("DiagnosisNamesWeakDurability", func(t *testing.T) {
		store := pgstore.New(site.Open(t, nil), pgstore.WithRestartGuard(0))
		await.True(t, "the diagnosis names both", func() bool {
			risks := strings.Join(sqltest.Risks(t, store), "\n")
			return strings.Contains(risks, "synchronous_commit is off") && strings.Contains(risks, "asynchronous")
		})
	})
}
