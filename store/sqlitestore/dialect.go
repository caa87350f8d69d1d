package sqlitestore

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/core/sqlsettings"
	"github.com/baton/baton/store/internal/sqlqueue"
)

//go:embed schema.sql
var schema string

// oldestSQLite is the first version with all that the schema uses.
const oldestSQLite = "3.42"

const (
	needsToWrite     = "locking needs to write to the file and to its folder"
	anotherIsWriting = "another process is writing to the file, or was stopped while it did"
)

type dialect struct {
	settings sqlsettings.Settings
	turns    turns
	file     atomic.Pointer[file] // nil until Check has passed
}

// Check refuses an old library, and a file that is unfit. If it cannot be written,
// SQLite would open it for reading, and leave a log that nobody can write either.
func (d *dialect) Check(ctx context.Context, conn *sql.Conn) error {
	err := conn.Raw(func(raw any) error {
		if file, ok := raw.(interface{ IsReadOnly(string) (bool, error) }); ok {
			if readOnly, _ := file.IsReadOnly("main"); readOnly { // "main" always exists
				return seam.Permanent(errors.New("the file is read-only; " + needsToWrite))
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	var version, path string
	err = conn.QueryRowContext(ctx, "SELECT sqlite_version(), file FROM pragma_database_list WHERE name = 'main'").Scan(&version, &path)
	if err != nil {
		return err
	}
	f, err := checkFile(path)
	if err != nil {
		return err
	}
	d.file.CompareAndSwap(nil, f)
	return sqlqueue.CheckServer("SQLite", version, oldestSQLite)
}

func (d *dialect) Create(ctx context.Context, conn *sql.Conn) error {
	var empty bool
	if err := conn.QueryRowContext(ctx, "SELECT NOT EXISTS (SELECT 1 FROM sqlite_schema)").Scan(&empty); err != nil {
		return err
	}
	if empty { // the journal of a file that has other uses is not Baton's to choose
		if _, err := conn.ExecContext(ctx, "PRAGMA journal_mode = WAL"); err != nil {
			return err
		}
	}
	return d.write(ctx, conn, func(ctx context.Context) error {
		_, err := conn.ExecContext(ctx, d.settings.SQL(schema))
		return err
	})
}

// write runs f in a transaction, once it is this client's turn.
func (d *dialect) write(ctx context.Context, conn *sql.Conn, f func(context.Context) error) error {
	end, err := d.turns.take(ctx, d.file.Load().path)
	if err != nil {
		return err
	}
	defer end()
	return transact(ctx, conn, toWrite, f)
}

// How a transaction begins. One that begins by reading can still write, but
// fails if another has written meanwhile.
const (
	toRead  = "BEGIN"
	toWrite = "BEGIN IMMEDIATE"
)

// transact runs f in a transaction. Only its start can be cancelled, since f
// waits for nothing.
func transact(ctx context.Context, conn *sql.Conn, begin string, f func(context.Context) error) error {
	_, err := conn.ExecContext(ctx, begin)
	if code(err) == sqlite3.SQLITE_BUSY {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	if err == nil {
		err = f(ctx)
	}
	if err == nil {
		_, err = conn.ExecContext(ctx, "COMMIT")
	}
	// Even a start that reports its cancellation may have begun the transaction.
	if err != nil {
		if _, undoErr := conn.ExecContext(ctx, "ROLLBACK"); undoErr != nil {
			sqlqueue.Discard(conn)
		}
	}
	return err
}

// Lane is always the same, as a file has one writer at a time.
func (*dialect) Lane(string) int { return 0 }

func (d *dialect) Apply(ctx context.Context, conn *sql.Conn, batch sqlqueue.Batch) (sqlqueue.Outcome, error) {
	if err := d.file.Load().checkInPlace(); err != nil {
		return sqlqueue.Outcome{}, err
	}
	var tx transaction
	apply := func(ctx context.Context) error {
		tx = transaction{conn: conn, settings: d.settings, client: batch.Client, statements: map[string]*sql.Stmt{}}
		return tx.apply(ctx, batch.Steps)
	}
	// Polls seldom change anything, and should not keep writers out.
	if !slices.ContainsFunc(batch.Steps, func(s sqlqueue.Step) bool { return s.Op != sqlqueue.Poll }) {
		if err := transact(ctx, conn, toRead, apply); code(err) != sqlite3.SQLITE_BUSY {
			return tx.outcome, err
		}
	}
	if !slices.ContainsFunc(batch.Steps, func(s sqlqueue.Step) bool { return !s.Volatile }) {
		defer skipFlush(ctx, conn)()
	}
	err := d.write(ctx, conn, apply)
	return tx.outcome, err
}

// skipFlush lets commits on conn return without waiting for the disk, until
// restore is called. A flush holds the file's only write lock, so the renewals of
// many processes would otherwise queue behind the disk. A power cut can undo such
// commits, but it also ends the processes that made them. In a journal mode other
// than WAL it could damage the file, so there nothing is changed.
func skipFlush(ctx context.Context, conn *sql.Conn) (restore func()) {
	const normal = 1
	ctx = context.WithoutCancel(ctx)
	var journal string
	var level int
	err := errors.Join(conn.QueryRowContext(ctx, "PRAGMA journal_mode").Scan(&journal),
		conn.QueryRowContext(ctx, "PRAGMA synchronous").Scan(&level))
	if err != nil || journal != "wal" || level <= normal {
		return func() {}
	}
	_, _ = conn.ExecContext(ctx, "PRAGMA synchronous = NORMAL") // if it fails, the commit is flushed
	return func() {
		if _, err := conn.ExecContext(ctx, "PRAGMA synchronous = "+strconv.Itoa(level)); err != nil {
			sqlqueue.Discard(conn)
		}
	}
}

func (d *dialect) WriteRuns(ctx context.Context, conn *sql.Conn, name string, log seam.RunLog) (written bool, err error) {
	statement := d.settings.SQL(`INSERT INTO baton_runs (name, version, data) VALUES (?, ?, coalesce(?, x''))
		ON CONFLICT (name) DO UPDATE SET version = excluded.version, data = excluded.data WHERE version < excluded.version
		RETURNING 1`)
	err = d.write(ctx, conn, func(ctx context.Context) error {
		return sqlqueue.Query(ctx, conn, statement, func(row sqlqueue.Row) error { return row.Scan(&written) },
			[]byte(name), log.Version, log.Data)
	})
	return written, err
}

func (*dialect) Query(ctx context.Context, conn *sql.Conn, statement string, each func(sqlqueue.Row) error) error {
	return sqlqueue.Query(ctx, conn, statement, each)
}

func (*dialect) Bytes(value string) string { return fmt.Sprintf("x'%x'", value) }

func (*dialect) Now() string { return strconv.FormatInt(time.Now().UnixMicro(), 10) }
