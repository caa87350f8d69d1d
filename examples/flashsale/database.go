package main

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
	"regexp"
	"strings"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/baton/baton/rowlock"
)

const createTable = `CREATE TABLE IF NOT EXISTS baton_flashsale (
	item      BIGINT PRIMARY KEY,
	remaining INT NOT NULL,
	sold      INT NOT NULL DEFAULT 0,
	version   BIGINT NOT NULL DEFAULT 0
)`

// database holds the stock.
type database struct {
	*sql.DB
	dialect rowlock.Dialect
}

func openDatabase(rawURL string) (*database, error) {
	var driver, dsn string
	var dialect rowlock.Dialect
	path, isFile := strings.CutPrefix(rawURL, "sqlite:")
	switch u, err := url.Parse(rawURL); { // its error would show the password
	case isFile && path != "" && path != ":memory:":
		driver, dialect, dsn = "sqlite", rowlock.SQLite, path+"?_pragma=busy_timeout(30000)&_pragma=journal_mode(wal)"
	case err == nil && (u.Scheme == "postgres" || u.Scheme == "postgresql"):
		driver, dialect, dsn = "pgx", rowlock.Postgres, rawURL
	case err == nil && u.Scheme == "mysql":
		config := mysql.NewConfig()
		config.Net, config.Addr, config.DBName = "tcp", u.Host, strings.TrimPrefix(u.Path, "/")
		config.User = u.User.Username()
		config.Passwd, _ = u.User.Password()
		driver, dialect, dsn = "mysql", rowlock.MySQL, strings.TrimSuffix(config.FormatDSN()+"?"+u.RawQuery, "?")
	default:
		return nil, errors.New("-db takes sqlite:PATH, postgres://user:password@host:port/db or mysql://user:password@host:port/db")
	}
	db, err := sql.Open(driver, dsn)
	if err != nil {
		return nil, err
	}
	db.SetMaxIdleConns(buyersPerSeller)
	return &database{db, dialect}, nil
}

var numbered = regexp.MustCompile(`\$\d`)

// bind adapts the placeholders $1, $2 and so on, which must be in order.
func (db *database) bind(query string) string {
	if db.dialect == rowlock.MySQL {
		return numbered.ReplaceAllString(query, "?")
	}
	return query
}

// transact runs fn in a transaction of its own.
func (db *database) transact(ctx context.Context, fn rowlock.TxFunc) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := fn(ctx, tx); err != nil {
		return err
	}
	return tx.Commit()
}
