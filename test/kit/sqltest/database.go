//go:build unix

package sqltest

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/storeurl"
	"github.com/baton/baton/internal/testkit/await"
	"github.com/baton/baton/internal/testkit/testcert"
	"github.com/baton/baton/test/kit/faultproxy"
	"github.com/baton/baton/test/kit/testserver"
)

// On returns the site in a server's database, opened with the driver's parameters.
func On(db testserver.Database, newStore func(*sql.DB) baton.Store, params ...string) Site {
	site := Site{New: newStore, Bytes: "x'%x'", SetToken: "UPDATE baton_shards SET token = %d WHERE shard >= 0"}
	if db.Driver == "pgx" {
		site.Bytes, site.SetToken, site.Postgres = `'\x%x'`, "SELECT setval('baton_tokens', %d)", true
	}
	site.Open = func(t *testing.T, link *faultproxy.Link) *sql.DB {
		via := db
		if link != nil {
			var err error
			via.Addr, err = link.Addr(db.Addr)
			Must(t, err)
		}
		return via.Open(t, params...)
	}
	return site
}

// OpenURL returns the client and driver of a URL, closed when the test ends.
func OpenURL(t *testing.T, url string, dial storeurl.Dialer) (*baton.Client, seam.Driver, error) {
	client, driver, err := storeurl.Open(Context(t), url, dial)
	if err == nil {
		t.Cleanup(func() { _ = client.Close() })
	}
	return client, driver, err
}

// URLs checks what comes of a database's URL, and of wrong ones.
func URLs(t *testing.T, db testserver.Database) {
	link, separator := Link(t), "?"
	if strings.Contains(db.URL(), "?") {
		separator = "&"
	}
	client, driver, err := OpenURL(t, db.URL()+separator+"prefix=app_", link.Dial)
	Must(t, err)
	Hold(t, client.Mutex("job"))
	if n := Number(t, db.Open(t), "SELECT count(*) FROM app_claims"); n != 1 || link.Requests() == 0 {
		t.Errorf("app_claims has %d claims after %d requests through the dialer", n, link.Requests())
	}
	diagnosis, err := driver.Diagnose(Context(t))
	if err != nil || len(diagnosis.Risks) > 0 || time.Since(diagnosis.Clock).Abs() > hangLimit {
		t.Errorf("the diagnosis is %+v, %v", diagnosis, err)
	}
	t.Log(diagnosis.Server)

	password, name, port := db, db, db
	password.Password, name.Name, port.Addr = "wrong-secret", "no_such_database", testserver.Addr(testserver.FreePort(t))
	for wrong, is := range map[testserver.Database]func(error) bool{
		password: func(err error) bool { return errors.Is(err, seam.ErrDenied) },
		name:     func(err error) bool { return seam.IsPermanent(err) && strings.Contains(err.Error(), name.Name) },
		port:     func(err error) bool { return errors.Is(err, baton.ErrUnavailable) },
	} {
		_, _, err := OpenURL(t, wrong.URL(), nil)
		if !is(err) || !strings.Contains(err.Error(), wrong.Addr) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%+v: got %v", wrong, err)
		}
	}
}

// PublishedSchemaServes checks a site whose user may not create tables: it is
// refused with the remedy, and works after publish.
func PublishedSchemaServes(t *testing.T, s Site, publish func()) {
	client, ctx := s.Client(t), Context(t)
	if _, err := client.Mutex("job").Acquire(ctx); !errors.Is(err, seam.ErrDenied) || !strings.Contains(err.Error(), "schema.sql") {
		t.Fatalf("got %v, want a refusal that points to the schema", err)
	}
	publish()
	Contend(t, []*baton.Client{client, s.Client(t)}, 2, 3, nil)
	if ran, err := client.Once(ctx, "job", time.Now(), func(context.Context, *baton.Lease) error { return nil }); !ran || err != nil {
		t.Errorf("Once: got %v, %v", ran, err)
	}
	Must(t, client.Forget(ctx, "job"))
	Risks(t, s.Store(t, nil))
}

// UpgradeAwaitsAnAdministrator checks a site that has the sample of an earlier
// release, and whose user may not change its schema. The user is refused with the
// name of the file that upgrade runs, and finds all the data afterwards.
func UpgradeAwaitsAnAdministrator(t *testing.T, s Site, release int, upgrade func()) {
	client, ctx := s.Client(t), Context(t)
	_, acquireErr := client.Mutex("job").Acquire(ctx)
	for _, err := range []error{acquireErr, Driver(t, s.Store(t, nil)).Ping(ctx)} {
		if !seam.IsPermanent(err) || errors.Is(err, baton.ErrUnavailable) || !strings.Contains(err.Error(), "schema.sql") {
			t.Errorf("got %v, want a refusal that names the file", err)
		}
	}
	upgrade()
	upgrade() // running it again does no harm
	Hold(t, client.Mutex("job"))
	SampleOpens(t, s, release)
}

// GrantsSurviveACrash checks that a claim and the last token outlast crash,
// which kills the server and starts it again.
func GrantsSurviveACrash(t *testing.T, s Site, crash func()) {
	client := s.Client(t, baton.WithTTL(time.Hour))
	released := Hold(t, client.Mutex("released"))
	Must(t, released.Release(t.Context()))
	held := Hold(t, client.Mutex("held"))
	crash()
	after := s.Client(t)
	if _, err := after.Mutex("held").TryAcquire(Context(t)); !errors.Is(err, baton.ErrBusy) {
		t.Errorf("got %v, want ErrBusy", err)
	}
	if token := Hold(t, after.Mutex("released")).Token(); token <= released.Token() {
		t.Errorf("token %d follows %d", token, released.Token())
	}
	next := Queue(t, after, "held")
	Must(t, held.Release(Context(t)))
	next()
}

// IdleTimeoutEndsNoLease checks a site whose sessions end after an idle second.
func IdleTimeoutEndsNoLease(t *testing.T, s Site) {
	lease := Hold(t, s.Client(t, baton.WithTTL(4500*time.Millisecond)).Mutex("job"))
	select {
	case <-lease.Context().Done():
		t.Fatal(lease.Err())
	case <-time.After(5 * time.Second):
	}
	Must(t, lease.Release(t.Context()))
}

// ClockIsReadAfterTheWait checks that a step which waits for its name's lock finds
// its claim gone if that expires meanwhile. The first statement takes that lock for
// the name "job", and the second counts who waits for it.
func ClockIsReadAfterTheWait(t *testing.T, s Site, op seam.Op, lock, waiting string) {
	driver, db, claim := Driver(t, s.Store(t, nil)), s.Open(t, nil), Claim("job", "SLOW")
	claim.TTL = time.Second
	_, err := Step(t, driver, seam.Join, claim)
	Must(t, err)
	expired := time.After(claim.TTL)
	tx, err := db.BeginTx(Context(t), nil)
	Must(t, err)
	_, err = tx.Exec(lock)
	Must(t, err)
	state := make(chan seam.State, 1)
	go func() {
		result, _ := Step(t, driver, op, claim)
		state <- result.State
	}()
	await.True(t, "the step waits", func() bool { return Number(t, db, waiting) > 0 })
	<-expired
	Must(t, tx.Rollback())
	if got := <-state; got != seam.Gone {
		t.Errorf("got state %d, want Gone", got)
	}
}

// ServerCert moves a certificate's files to where an unprivileged server can use them.
func ServerCert(t *testing.T, cert testcert.Cert) testcert.Cert {
	dir := testserver.TempDir(t, true)
	info, err := os.Stat(dir)
	Must(t, err)
	for _, file := range []*string{&cert.CertFile, &cert.KeyFile} {
		moved := filepath.Join(dir, filepath.Base(*file))
		Must(t, errors.Join(os.Rename(*file, moved), os.Chown(moved, int(info.Sys().(*syscall.Stat_t).Uid), -1)))
		*file = moved
	}
	return cert
}

// TLS checks that a URL, which lacks only the path of its authority's
// certificate at the end, accepts the server's and no other.
func TLS(t *testing.T, url string, cert testcert.Cert) {
	client, _, err := OpenURL(t, url+cert.CertFile, nil)
	Must(t, err)
	Hold(t, client.Mutex("job"))
	if _, _, err := OpenURL(t, url+testcert.New(t).CertFile, nil); !seam.IsPermanent(err) || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("with another authority: got %v", err)
	}
}
