package mysqlstore

import (
	"context"
	"database/sql"
	"strings"
	"time"

	"github.com/baton/baton/internal/seam"
)

// variables are the server's, by name. Each server lacks some.
type variables map[string]string

func (v variables) on(name string) bool { return v[name] != "" && v[name] != "OFF" }

var risks = []struct {
	when func(variables) bool
	seam.Risk
}{
	{func(v variables) bool { return v.on("read_only") || v.on("innodb_read_only") }, seam.Risk{
		Problem: "the server is a read-only replica, so no lock can be taken",
		Fix:     "connect to the primary",
	}},
	{func(v variables) bool { return v.on("log_bin") && v["binlog_format"] == "STATEMENT" }, seam.Risk{
		Problem: "binlog_format is STATEMENT, under which InnoDB refuses Baton's writes",
		Fix:     "set binlog_format = ROW",
	}},
	{func(v variables) bool {
		return v["innodb_flush_log_at_trx_commit"] == "0" || v["innodb_flush_log_at_trx_commit"] == "2"
	}, seam.Risk{
		Problem:  "innodb_flush_log_at_trx_commit is not 1, so a crash can lose grants and tokens",
		Fix:      "set innodb_flush_log_at_trx_commit = 1",
		Promises: []string{"P1", "P4", "P5"},
	}},
	{func(v variables) bool { return v.on("log_bin") && v["sync_binlog"] != "1" }, seam.Risk{
		Problem:  "sync_binlog is not 1, so a power cut can lose grants and tokens",
		Fix:      "set sync_binlog = 1",
		Promises: []string{"P1", "P4", "P5"},
	}},
	{func(v variables) bool {
		return v["replicas"] != "0" && !v.on("rpl_semi_sync_master_enabled") && !v.on("rpl_semi_sync_source_enabled")
	}, seam.Risk{
		Problem:  "replication is asynchronous, so a failover can lose grants and tokens",
		Fix:      "turn on semisynchronous replication",
		Promises: []string{"P1", "P4", "P5"},
	}},
	{func(v variables) bool { return v.on("wsrep_on") || v["group_replication_single_primary_mode"] == "OFF" }, seam.Risk{
		Problem:  "the cluster has several primaries, which do not share row locks",
		Fix:      "send all of Baton's clients to one of them",
		Promises: []string{"P1", "P4", "P5", "P6"},
	}},
}

func (d dialect) Diagnose(ctx context.Context, conn *sql.Conn) (seam.Diagnosis, error) {
	v, err := readVariables(ctx, conn, "")
	if err != nil {
		return seam.Diagnosis{}, err
	}
	// A user without the PROCESS privilege sees no replicas.
	var clock int64
	var replicas string
	err = conn.QueryRowContext(ctx, "SELECT "+d.Now()+", COUNT(*) FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'").
		Scan(&clock, &replicas)
	if err != nil {
		return seam.Diagnosis{}, err
	}
	v["replicas"] = replicas

	version, build, _ := strings.Cut(v["version"], "-")
	diagnosis := seam.Diagnosis{Server: "MySQL " + version, Clock: time.UnixMicro(clock)}
	if strings.Contains(build, "MariaDB") {
		diagnosis.Server = "MariaDB " + version
	}
	for _, risk := range risks {
		if risk.when(v) {
			diagnosis.Risks = append(diagnosis.Risks, risk.Risk)
		}
	}
	return diagnosis, nil
}

func readVariables(ctx context.Context, conn *sql.Conn, where string) (variables, error) {
	rows, err := conn.QueryContext(ctx, "SHOW VARIABLES "+where)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	v := variables{}
	for rows.Next() {
		var name, value sql.NullString
		if err := rows.Scan(&name, &value); err != nil {
			return nil, err
		}
		v[name.String] = value.String
	}
	return v, rows.Err()
}
