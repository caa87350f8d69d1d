package mysqlstore_test

import (
	"database/sql"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"go.uber.org/goleak"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/core/tuning"
	"github.com/baton/baton/internal/testkit/testcert"
	"github.com/baton/baton/store/mysqlstore"
	"github.com/baton/baton/test/kit/faultproxy"
	"github.com/baton/baton/test/kit/sqltest"
	"github.com/baton/baton/test/kit/testserver"
)

func TestMain(m *testing.M) {
	_ = mysql.SetLogger(&mysql.NopLogger{}) // fails only for nil
	goleak.VerifyTestMain(m)
}

func newStore(db *sql.DB) baton.Store { return mysqlstore.New(db) }

func TestMariaDB(t *testing.T) { testServer(t, testserver.StartMySQL, true) }

// The conformance suite takes a minute on MySQL, so it runs only on request.
func TestMySQL(t *testing.T) {
	testServer(t, func(t testserver.T, settings ...string) *testserver.MySQL {
		return testserver.StartOracleMySQL(t, append(settings, "performance_schema=OFF")...)
	}, os.Getenv("BATON_TEST_MYSQL_CONFORMANCE") != "")
}

func testServer(t *testing.T, start func(testserver.T, ...string) *testserver.MySQL, conformance bool) {
	t.Parallel()
	cert := sqltest.ServerCert(t, testcert.Nameless(t))
	server := start(t, "max_connections=300", "ssl_cert="+cert.CertFile, "ssl_key="+cert.KeyFile)
	newSite := func(t *testing.T) sqltest.Site { return sqltest.On(server.NewDatabase(t), newStore) }
	if conformance {
		t.Run("Conformance", func(t *testing.T) { sqltest.Conform(t, false, newSite) })
	}
	t.Run("Tables", func(t *testing.T) { sqltest.Run(t, newSite) })
	t.Run("Server", func(t *testing.T) { sqltest.RunServer(t, newSite) })
	t.Run("TLS", func(t *testing.T) { namelessCertificateServes(t, server.NewDatabase(t).URL(), cert) })
	t.Run("StoredDataOpensWhole", func(t *testing.T) { storedDataOpensWhole(t, server) })
	t.Run("UpgradeAwaitsAnAdministrator", func(t *testing.T) { upgradeAwaitsAnAdministrator(t, server) })

	// These change the whole server, and end before the parallel ones start.
	t.Run("GrantsSurviveACrash", func(t *testing.T) { sqltest.GrantsSurviveACrash(t, newSite(t), server.Process.Restart) })
	t.Run("ReadOnlyIsAnErrorUntilItEnds", func(t *testing.T) { readOnlyIsAnErrorUntilItEnds(t, newSite(t)) })
	t.Run("DiagnosisNamesWeakDurability", func(t *testing.T) { diagnosisNamesWeakDurability(t, newSite(t)) })

	for name, test := range map[string]func(*testing.T, testserver.Database){
		"GuardFollowsAChangeOfServer":       guardFollowsAChangeOfServer,
		"URLs":                              sqltest.URLs,
		"SessionSettingsChangeNothing":      sessionSettingsChangeNothing,
		"CreatorsModeChangesNothing":        creatorsModeChangesNothing,
		"AutocommitOffIsRefusedByEveryCall": autocommitOffIsRefusedByEveryCall,
		"KilledCallLeavesNoTransaction":     killedCallLeavesNoTransaction,
		"RefusedCallChainsNoTransaction":    refusedCallChainsNoTransaction,
		"UncommittedGrantIsNoGrant":         uncommittedGrantIsNoGrant,
		"TimeZonesChangeNothing":            timeZonesChangeNothing,
		"IdleTimeoutEndsNoLease":            idleTimeoutEndsNoLease,
		"ClockIsReadAfterTheWait":           clockIsReadAfterTheWait,
		"PublishedSchemaServesALesserUser":  publishedSchemaServesALesserUser,
		"RenewalsShareStatements":           renewalsShareStatements,
		"StepWaitsOnlyForItsOwnShard":       stepWaitsOnlyForItsOwnShard,
		"SafeUpdatesChangeNothing":          safeUpdatesChangeNothing,
		"JoinsOnFewShardsKeepEveryRule":     joinsOnFewShardsKeepEveryRule,
		"BatchOfFreeNamesIsNotDeclined":     batchOfFreeNamesIsNotDeclined,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, server.NewDatabase(t))
		})
	}
}

// The tests' user is an administrator, whom the server itself would let write.
func readOnlyIsAnErrorUntilItEnds(t *testing.T, site sqltest.Site) {
	client, admin := site.Client(t, baton.WithTTL(time.Hour)), site.Open(t, nil)
	sqltest.Hold(t, client.Mutex("held"))
	store := site.Store(t, nil)
	func() {
		defer sqltest.Exec(t, admin, "SET GLOBAL read_only = OFF")
		sqltest.BatchGrantsNothingAfter(t, site, "SET GLOBAL read_only = ON")
		sqltest.ReadOnlyIsAnError(t, store)
	}()
	sqltest.Hold(t, sqltest.Client(t, store).Mutex("other"))
}

func diagnosisNamesWeakDurability(t *testing.T, site sqltest.Site) {
	admin := site.Open(t, nil)
	sqltest.Exec(t, admin, "SET GLOBAL innodb_flush_log_at_trx_commit = 2")
	defer sqltest.Exec(t, admin, "SET GLOBAL innodb_flush_log_at_trx_commit = 1")
	if risks := sqltest.Risks(t, site.Store(t, nil)); len(risks) != 1 || !strings.Contains(risks[0], "innodb_flush_log_at_trx_commit") {
		t.Errorf("the diagnosis names %q", risks)
	}
}

func sessionSettingsChangeNothing(t *testing.T, db testserver.Database) {
	site := sqltest.On(db, newStore, isolation(t, db, "SERIALIZABLE"), "sql_mode='ANSI,NO_BACKSLASH_ESCAPES'", "charset=latin1",
		"clientFoundRows=true", "parseTime=true")
	sqltest.NoConflictSurfaces(t, site)
	sqltest.Contend(t, []*baton.Client{site.Client(t), site.Client(t), site.Client(t)}, 4, 5, nil)
}

func timeZonesChangeNothing(t *testing.T, db testserver.Database) {
	sqltest.AgreeOnTime(t, sqltest.On(db, newStore, "time_zone='%2B13:00'"), sqltest.On(db, newStore, "time_zone='-08:00'"))
}

func idleTimeoutEndsNoLease(t *testing.T, db testserver.Database) {
	sqltest.IdleTimeoutEndsNoLease(t, sqltest.On(db, newStore, "wait_timeout=1"))
}

func clockIsReadAfterTheWait(t *testing.T, db testserver.Database) {
	sqltest.ClockIsReadAfterTheWait(t, sqltest.On(db, newStore), seam.Renew,
		"SELECT token FROM baton_shards WHERE shard = CRC32('job') % 16 FOR UPDATE",
		"SELECT count(*) FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'SELECT COUNT(*), MAX(token)%'")
}

// source runs a script as an administrator would, with the server's own client.
func source(t *testing.T, db testserver.Database, script string) {
	host, port, err := net.SplitHostPort(db.Addr)
	sqltest.Must(t, err)
	cmd := exec.CommandContext(sqltest.Context(t), testserver.Find(t, "mariadb", "mysql"),
		"--no-defaults", "--host="+host, "--port="+port, "--user="+db.User, "--password="+db.Password, db.Name)
	cmd.Stdin = strings.NewReader(script)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

func publishedSchemaServesALesserUser(t *testing.T, db testserver.Database) {
	admin, app := db.Open(t), db
	app.User, app.Password = "app", "app"
	sqltest.Exec(t, admin, "CREATE USER app IDENTIFIED BY 'app'", "GRANT SELECT ON "+db.Name+".* TO app")
	site := sqltest.On(app, newStore)
	open := site.Open
	site.Open = func(t *testing.T, link *faultproxy.Link) *sql.DB {
		pool := open(t, link)
		pool.SetMaxIdleConns(0) // a session keeps the privileges that it started with
		return pool
	}
	sqltest.PublishedSchemaServes(t, site, func() {
		source(t, db, readSchema(t))
		grant(t, db, app.User)
	})
}

func readSchema(t *testing.T) string {
	text, err := os.ReadFile("../../../store/mysqlstore/schema.sql")
	sqltest.Must(t, err)
	return string(text)
}

// grant runs the grant at the top of schema.sql for a user.
func grant(t *testing.T, db testserver.Database, user string) {
	statement := regexp.MustCompile(`GRANT .*;`).FindString(readSchema(t))
	sqltest.Exec(t, db.Open(t), strings.Replace(statement, "db.* TO app", db.Name+".* TO "+user, 1))
}

// lesserUser returns db as a new user, who may create nothing.
func lesserUser(t *testing.T, db testserver.Database) testserver.Database {
	user := db
	user.User, user.Password = db.Name, "lesser"
	sqltest.Exec(t, db.Open(t), "CREATE USER "+user.User+" IDENTIFIED BY 'lesser'")
	grant(t, db, user.User)
	return user
}

// withSample returns a database as a release left it.
func withSample(t *testing.T, server *testserver.MySQL, release int) testserver.Database {
	db := server.NewDatabase(t)
	for _, script := range sqltest.Sample(t, release) {
		source(t, db, script)
	}
	return db
}

func storedDataOpensWhole(t *testing.T, server *testserver.MySQL) {
	for release := 1; release <= sqltest.Releases; release++ {
		sqltest.SampleOpens(t, sqltest.On(withSample(t, server, release), newStore), release)
	}
}

func upgradeAwaitsAnAdministrator(t *testing.T, server *testserver.MySQL) {
	for release := 1; release < sqltest.Releases; release++ {
		db := withSample(t, server, release)
		sqltest.UpgradeAwaitsAnAdministrator(t, sqltest.On(lesserUser(t, db), newStore), release, func() { source(t, db, readSchema(t)) })
	}
}

func safeUpdatesChangeNothing(t *testing.T, db testserver.Database) {
	sqltest.BatchesAnswerEachStep(t, sqltest.On(db, newStore, "sql_safe_updates=1"))
}

func joinsOnFewShardsKeepEveryRule(t *testing.T, db testserver.Database) {
	sqltest.JoinsKeepEveryRule(t, sqltest.On(db, newStore), 8)
}

func namelessCertificateServes(t *testing.T, url string, cert testcert.Cert) {
	sqltest.TLS(t, url+"?tls_verify=ca&tls_ca=", cert)
	if _, _, err := sqltest.OpenURL(t, url+"?tls_ca="+cert.CertFile, nil); !seam.IsPermanent(err) || !strings.Contains(err.Error(), "tls_verify=ca") {
		t.Errorf("got %v, want a refusal that points to tls_verify=ca", err)
	}
	client, _, err := sqltest.OpenURL(t, url+"?tls_verify=none&allowCleartextPasswords=true", nil)
	sqltest.Must(t, err)
	if diagnosis, err := tuning.Diagnose(sqltest.Context(t), client); !strings.Contains(fmt.Sprint(diagnosis.Risks), "tls_verify=none") {
		t.Errorf("got %+v, %v, want tls_verify=none named", diagnosis, err)
	}
}

func TestServersThatCannotLockSayWhy(t *testing.T) {
	t.Parallel()
	server := testserver.StartMySQL(t)
	if !server.MariaDB {
		t.Skip("only MariaDB can be told which version to announce")
	}
	db := server.NewDatabase(t)
	sqltest.Hold(t, sqltest.On(db, newStore).Client(t, baton.WithTTL(time.Hour)).Mutex("held"))
	for version, want := range map[string]string{"10.5.29-MariaDB": "needs 10.6", "5.7.44-log": "needs 8.0", "8.0.11-TiDB-v8.5.0": "TiDB is not"} {
		server.Reconfigure("version=" + version)
		if _, _, err := sqltest.OpenURL(t, db.URL(), nil); !seam.IsPermanent(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a refusal with %q", version, err, want)
		}
	}
	server.Reconfigure("version=10.11.0-MariaDB", "innodb_read_only=ON")
	sqltest.ReadOnlyIsAnError(t, newStore(db.Open(t)))
}
