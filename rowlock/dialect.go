package rowlock

import (
	"strconv"
	"strings"
)

// Dialect is a kind of database.
type Dialect int

// The dialects. MySQL covers MariaDB.
const (
	Postgres Dialect = iota + 1
	MySQL
	SQLite
)

// quote makes an identifier of name. SQLite gets backticks because it reads an
// unknown name in double quotes as a string, which would hide a mistake.
func (d Dialect) quote(name string) string {
	mark := "`"
	if d == Postgres {
		mark = `"`
	}
	return mark + strings.ReplaceAll(name, mark, mark+mark) + mark
}

// param returns the placeholder of a statement's nth argument.
func (d Dialect) param(n int) string {
	if d == Postgres {
		return "$" + strconv.Itoa(n)
	}
	return "?"
}
