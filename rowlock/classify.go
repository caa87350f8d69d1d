package rowlock

import (
	"reflect"
	"strings"
)

// fault is the kind of a driver's error, as far as this package acts on it.
type fault int

const (
	otherFault    fault = iota
	conflictFault       // the transaction must start again
	lockedFault         // a lock was not granted in time
	timeoutFault        // a statement ran out of time
	missingFault        // no such table
	refusedFault        // a constraint is violated
)

// classify finds a driver's error in the tree of err. It recognises the
// errors by their methods and fields, so that it links no driver.
func (d Dialect) classify(err error) fault {
	var f fault
	switch d {
	case Postgres:
		f = postgresFault(err)
	case MySQL:
		f = mysqlFault(err)
	case SQLite:
		f = sqliteFault(err)
	}
	if f != otherFault {
		return f
	}
	switch err := err.(type) { //nolint:errorlint // this function walks the tree itself
	case *ownError:
		if err.retry {
			return conflictFault
		}
	case interface{ Unwrap() error }:
		return d.classify(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, branch := range err.Unwrap() {
			if f := d.classify(branch); f != otherFault {
				return f
			}
		}
	}
	return otherFault
}

// mustRestart reports whether err, from a statement within a transaction, is
// cured by running the transaction again. SQLite reports its deadlocks and
// serialization failures as a locked database.
func (d Dialect) mustRestart(err error) bool {
	f := d.classify(err)
	return f == conflictFault || f == lockedFault && d == SQLite
}

func postgresFault(err error) fault {
	driverErr, ok := err.(interface{ SQLState() string })
	if !ok {
		return otherFault
	}
	switch state := driverErr.SQLState(); {
	case state == "40001", state == "40P01": // serialization_failure, deadlock_detected
		return conflictFault
	case state == "55P03": // lock_not_available
		return lockedFault
	case state == "57014": // query_canceled
		return timeoutFault
	case state == "42P01": // undefined_table
		return missingFault
	case strings.HasPrefix(state, "23"): // integrity_constraint_violation
		return refusedFault
	}
	return otherFault
}

// mysqlFault reads the driver's MySQLError, which has fields but no getters.
func mysqlFault(err error) fault {
	value := reflect.Indirect(reflect.ValueOf(err))
	if value.Kind() != reflect.Struct || value.Type().Name() != "MySQLError" {
		return otherFault
	}
	number := value.FieldByName("Number")
	if !number.CanUint() {
		return otherFault
	}
	switch number.Uint() {
	case 1213, 1020: // ER_LOCK_DEADLOCK, ER_CHECKREAD
		return conflictFault
	case 1205, 3572: // ER_LOCK_WAIT_TIMEOUT, ER_LOCK_NOWAIT
		return lockedFault
	case 1969, 3024: // MariaDB's ER_STATEMENT_TIMEOUT, MySQL's ER_QUERY_TIMEOUT
		return timeoutFault
	case 1146: // ER_NO_SUCH_TABLE
		return missingFault
	}
	return otherFault
}

// sqliteFault reads SQLite's messages, because every driver passes those on but
// each gives the error code in a different way. It looks only at a driver's own
// error types, so that a caller's error that quotes a message does not count.
func sqliteFault(err error) fault {
	value := reflect.Indirect(reflect.ValueOf(err))
	if !value.IsValid() || !strings.Contains(value.Type().PkgPath(), "sqlite") {
		return otherFault
	}
	const busySnapshot = 517 // the transaction has read data that is now old, so no wait helps
	if coded, ok := err.(interface{ Code() int }); ok && coded.Code() == busySnapshot {
		return conflictFault
	}
	switch message := err.Error(); {
	case strings.Contains(message, "constraint failed"):
		return refusedFault
	case strings.Contains(message, "no such table"):
		return missingFault
	case strings.Contains(message, "database is locked"), strings.Contains(message, "database table is locked"):
		return lockedFault
	}
	return otherFault
}
