//go:build unix

package torture

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite" // registers "sqlite"

	"github.com/baton/baton/internal/core/engine"
	"github.com/baton/baton/test/kit/testserver"
)

func startSQLite(t testserver.T) deployment {
	path := filepath.Join(testserver.TempDir(t, false), "locks.db")
	db, err := sql.Open("sqlite", "file:"+path+"?_txlock=immediate&_pragma=busy_timeout(200)")
	if err != nil {
		t.Fatalf("open %s: %v", path, err)
	}
	t.Cleanup(func() { _ = db.Close() })
	// A file has no server to pause, but another program can hold its write lock.
	lockFile := fault{name: "lock-file", onServers: true, begin: func(at target) func() int {
		var tx *sql.Tx
		// A stopped client may have the lock already, to the same effect.
		if !await(ttl, func() bool { tx, _ = db.Begin(); return tx != nil }) {
			return func() int { return 1 }
		}
		return func() int { at.run.must(tx.Rollback()); return 1 }
	}}
	return deployment{url: "sqlite:" + path, faults: []fault{lockFile}, residue: claimRows(db), noNetwork: true}
}

func startPostgres(t testserver.T) deployment {
	server := testserver.StartPostgres(t)
	return sqlServer(t, server.Process, server.NewDatabase(t))
}

func startPgBouncer(t testserver.T) deployment {
	server := testserver.StartPostgres(t)
	// By default PgBouncer waits 15 s before it tries a restarted server again.
	pooler := testserver.StartPgBouncer(t, server, "default_pool_size=6", "max_client_conn=1000", "server_login_retry=1")
	db := server.NewDatabase(t)
	d := sqlServer(t, server.Process, db)
	thePooler := func(target) []*testserver.Process { return []*testserver.Process{pooler.Process} }
	d.url, d.lag, d.servers = pooler.Reach(db).URL(), time.Second, append(d.servers, pooler.Process)
	d.faults = append(d.faults, serverFault("kill-pooler", crash, thePooler, nil), serverFault("pause-pooler", freeze, thePooler, nil))
	return d
}

func startMySQL(t testserver.T) deployment {
	server := testserver.StartMySQL(t)
	return sqlServer(t, server.Process, server.NewDatabase(t))
}

func sqlServer(t testserver.T, server *testserver.Process, db testserver.Database) deployment {
	servers := []*testserver.Process{server}
	return deployment{url: db.URL(), servers: servers, faults: wholeFaults(servers, nil), residue: claimRows(db.Open(t)), guarded: true}
}

func claimRows(db *sql.DB) func() ([]string, error) {
	return func() (claims []string, err error) {
		ctx, cancel := context.WithTimeout(context.Background(), reconnect)
		defer cancel()
		rows, err := db.QueryContext(ctx, "SELECT name, owner, expires FROM baton_claims")
		if err != nil {
			return nil, err
		}
		defer rows.Close()
		for rows.Next() {
			var name, owner string
			var expires int64
			if err := rows.Scan(&name, &owner, &expires); err != nil {
				return nil, err
			}
			// The name of a latch is not used again, so its expired claim stays until the next sweep.
			if left := time.Until(time.UnixMicro(expires)); !engine.IsLatch(name) || left > 0 {
				claims = append(claims, fmt.Sprintf("a claim of %s on %s, which expires in %v", owner, name, left))
			}
		}
		return claims, rows.Err()
	}
}
