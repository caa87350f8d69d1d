package mysqlstore_test

import (
	"fmt"
	"hash/crc32"
	"testing"

	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/test/kit/sqltest"
	"github.com/baton/baton/test/kit/testserver"
)

// The server counts the statements that a session runs, also within procedures.
func renewalsShareStatements(t *testing.T, db testserver.Database) {
	pool := poolOfOne(t, db)
	driver := sqltest.Driver(t, newStore(pool))
	claims := make([]*seam.Claim, 1000)
	for i := range claims {
		claims[i] = sqltest.Claim(fmt.Sprint("job/", i), fmt.Sprint("C", i))
	}
	updates := func() (n int) {
		sqltest.Must(t, pool.QueryRow("SHOW SESSION STATUS LIKE 'Com_update'").Scan(new(string), &n))
		return n
	}
	stepAll := func(op seam.Op) {
		for i, r := range sqltest.Together(t, driver, op, claims) {
			if r.State != seam.Held {
				t.Errorf("%s: got %+v", claims[i].Name, r)
			}
		}
	}
	stepAll(seam.Join)
	before := updates()
	stepAll(seam.Renew)
	if n := updates() - before; n > 0 {
		t.Errorf("%d of %d renewals had an UPDATE of their own", n, len(claims))
	}
}

// If the procedure for free names declined a batch, the general one would give the same
// answers, only later. A batch on 14 shards locks two more than its own.
func batchOfFreeNamesIsNotDeclined(t *testing.T, db testserver.Database) {
	pool := poolOfOne(t, db, "sql_safe_updates=1")
	driver := sqltest.Driver(t, newStore(pool))
	for _, shards := range []uint32{2, 14, 16} {
		var claims []*seam.Claim
		for i := 0; len(claims) < 100; i++ {
			if name := fmt.Sprint("job/", shards, "/", i); crc32.ChecksumIEEE([]byte(name))%16 < shards {
				claims = append(claims, sqltest.Claim(name, fmt.Sprint("C", shards, "-", i)))
			}
		}
		sqltest.JoinInOneBatch(driver, claims, func(claim *seam.Claim, r seam.Result, err error) {
			if err != nil || r.State != seam.Held {
				t.Errorf("%s: got %+v, %v", claim.Name, r, err)
			}
		})
		var declined int
		sqltest.Must(t, pool.QueryRow("SHOW SESSION STATUS LIKE 'Com_rollback'").Scan(new(string), &declined))
		if declined > 0 {
			t.Fatalf("%d calls were rolled back for a batch on %d shards", declined, shards)
		}
	}
}

// A batch that waited for a further shard would keep its own locked meanwhile,
// and on a busy server their names would get next to no grants.
func stepWaitsOnlyForItsOwnShard(t *testing.T, db testserver.Database) {
	const name = "job"
	// With this setting, the default from MariaDB 11.6, a scan waits even for rows that it would skip.
	pool := poolOfOne(t, db)
	if pool.QueryRow("SHOW VARIABLES LIKE 'innodb_snapshot_isolation'").Scan(new(string), new(string)) == nil {
		pool = db.Open(t, "innodb_snapshot_isolation=ON")
	}
	driver, claim := sqltest.Driver(t, newStore(pool)), sqltest.Claim(name, "HOLDER")
	_, err := sqltest.Step(t, driver, seam.Join, claim)
	sqltest.Must(t, err)

	tx, err := db.Open(t).BeginTx(sqltest.Context(t), nil)
	sqltest.Must(t, err)
	defer func() { sqltest.Must(t, tx.Rollback()) }()
	for shard := range uint32(16) {
		if shard%8 != crc32.ChecksumIEEE([]byte(name))%8 { // two shards stay free, with locked ones between them
			_, err := tx.Exec("UPDATE baton_shards SET token = token + 1 WHERE shard = ?", shard)
			sqltest.Must(t, err)
		}
	}
	if r, err := sqltest.Step(t, driver, seam.Renew, claim); err != nil || r.State != seam.Held {
		t.Errorf("a renewal got %+v, %v", r, err)
	}
	if r, err := sqltest.Step(t, driver, seam.Join, sqltest.Claim(name, "WAITER")); err != nil || r.State != seam.Waiting {
		t.Errorf("a join got %+v, %v", r, err)
	}
	var neighbours []*seam.Claim
	for i := 0; len(neighbours) < 20; i++ {
		if other := fmt.Sprint("job/", i); crc32.ChecksumIEEE([]byte(other))%8 == crc32.ChecksumIEEE([]byte(name))%8 {
			neighbours = append(neighbours, sqltest.Claim(other, fmt.Sprint("C", i)))
		}
	}
	for _, op := range []seam.Op{seam.Join, seam.Renew, seam.Leave} {
		for _, r := range sqltest.Together(t, driver, op, neighbours) {
			if r.State != seam.Held && r.State != seam.Left {
				t.Errorf("op %d in a batch got %+v", op, r)
			}
		}
	}
}
