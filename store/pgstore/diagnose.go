package pgstore

import (
	"context"
	"database/sql"
	"time"

	"github.com/baton/baton/internal/seam"
	"github.com/baton/baton/store/internal/sqlqueue"
)

// risks are conditions in SQL, each with what it endangers.
var risks = []struct {
	when string
	seam.Risk
}{
	{"current_setting('transaction_read_only') = 'on'", seam.Risk{
		Problem: "the server is a read-only replica, or the session is read-only, so no lock can be taken",
		Fix:     "connect to the primary; with several hosts, add target_session_attrs=read-write",
	}},
	{"current_setting('fsync') = 'off'", seam.Risk{
		Problem:  "fsync is off, so a power cut can lose grants and tokens",
		Fix:      "set fsync = on",
		Promises: []string{"P1", "P5"},
	}},
	{"current_setting('synchronous_commit') = 'off'", seam.Risk{
		Problem: "synchronous_commit is off: Baton turns it on for its grants, but a crash can lose what a holder wrote before it released",
		Fix:     "set synchronous_commit = on",
	}},
	{`EXISTS (SELECT FROM pg_stat_replication)
		AND (current_setting('synchronous_standby_names') = '' OR current_setting('synchronous_commit') = 'local')`, seam.Risk{
		Problem:  "replication is asynchronous, so a failover can lose grants and tokens",
		Fix:      "name the standbys in synchronous_standby_names, and set synchronous_commit = on",
		Promises: []string{"P1", "P4", "P5"},
	}},
	{"EXISTS (SELECT FROM pg_class WHERE oid IN (to_regclass('baton_claims'), to_regclass('baton_marks')) AND relpersistence <> 'p')", seam.Risk{
		Problem:  "Baton's tables are unlogged, so a crash empties them",
		Fix:      "run ALTER TABLE ... SET LOGGED on them",
		Promises: []string{"P1", "P4"},
	}},
	{"EXISTS (SELECT FROM pg_sequence WHERE seqrelid = to_regclass('baton_tokens') AND seqcache > 1)", seam.Risk{
		Problem:  "the sequence of tokens has a cache, so sessions draw them out of order",
		Fix:      "run ALTER SEQUENCE ... CACHE 1 on it",
		Promises: []string{"P5"},
	}},
}

func (d dialect) Diagnose(ctx context.Context, conn *sql.Conn) (seam.Diagnosis, error) {
	var diagnosis seam.Diagnosis
	var clock int64
	statement := "SELECT 'PostgreSQL ' || split_part(current_setting('server_version'), ' ', 1), " + d.Now()
	if err := conn.QueryRowContext(ctx, statement, simple).Scan(&diagnosis.Server, &clock); err != nil {
		return diagnosis, err
	}
	diagnosis.Clock = time.UnixMicro(clock)
	for _, risk := range risks {
		var present bool
		err := conn.QueryRowContext(ctx, "SELECT "+d.settings.SQL(risk.when), simple).Scan(&present)
		if err != nil && d.Classify(err) != sqlqueue.Denied {
			return diagnosis, err
		}
		if present {
			diagnosis.Risks = append(diagnosis.Risks, risk.Risk)
		}
	}
	return diagnosis, nil
}
