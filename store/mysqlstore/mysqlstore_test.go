package mysqlstore_test

import (
	"database/sql"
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
	"github.com/baton/baton/internal/testkit/faultproxy"
	"github.com/baton/baton/internal/testkit/testserver"
	"github.com/baton/baton/store/internal/sqlqueue/sqltest"
	"github.com/baton/baton/store/mysqlstore"
)

func TestMain(m *testing.M) {
	_ = mysql.SetLogger(&mysql.NopLogger{}) // fails only for nil
	goleak.VerifyTestMain(m)
}

func newStore(db *sql.DB) baton.Store { return mysqlstore.New(db) }

func TestMySQL(t *testing.T) {
	cert := sqltest.ServerCert(t)
	server := testserver.StartMySQL(t, "max_connections=300", "ssl_cert="+cert.CertFile, "ssl_key="+cert.KeyFile)
	newSite := func(t *testing.T) sqltest.Site { return sqltest.On(server.NewDatabase(t), newStore) }
	t.Run("Conformance", func(t *testing.T) { sqltest.Conform(t, false, newSite) })
	t.Run("Tables", func(t *testing.T) { sqltest.Run(t, newSite) })
	t.Run("Server", func(t *testing.T) { sqltest.RunServer(t, newSite) })
	t.Run("TLS", func(t *testing.T) { sqltest.TLS(t, server.NewDatabase(t).URL()+"?tls_ca=", cert) })

	// These change the whole server, and end before the parallel ones start.
	t.Run("GrantsSurviveACrash", func(t *testing.T) { sqltest.GrantsSurviveACrash(t, newSite(t), server.Process.Restart) })
	t.Run("ReadOnlyIsAnErrorUntilItEnds", func(t *testing.T) { readOnlyIsAnErrorUntilItEnds(t, newSite(t)) })
	t.Run("DiagnosisNamesWeakDurability", func(t *testing.T) { diagnosisNamesWeakDurability(t, newSite(t)) })

	for name, test := range map[string]func(*testing.T, testserver.Database){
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
		"Version1IsReadAndUsed":             version1IsReadAndUsed,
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
		sqltest.Exec(t, admin, "SET GLOBAL read_only = ON")
		defer sqltest.Exec(t, admin, "SET GLOBAL read_only = OFF")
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
	sqltest.ClockIsReadAfterTheWait(t, sqltest.On(db, newStore),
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
		schema, err := os.ReadFile("schema.sql")
		sqltest.Must(t, err)
		source(t, db, string(schema))
		sqltest.Exec(t, admin, strings.Replace(regexp.MustCompile(`GRANT .*;`).FindString(string(schema)), "db.*", db.Name+".*", 1))
	})
}

func version1IsReadAndUsed(t *testing.T, db testserver.Database) {
	sqltest.Sample(t, sqltest.On(db, newStore), func(script string) { source(t, db, script) })
}
