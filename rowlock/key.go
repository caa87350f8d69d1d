package rowlock

import (
	"database/sql/driver"
	"fmt"
	"math/big"
	"regexp"
	"strings"
)

var (
	decimalText  = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?$`)
	temporalText = regexp.MustCompile(`^\d[\d :./T+-]*Z?$`)

	// These match the names that the driver gives to column types.
	numericType  = regexp.MustCompile(`INT$|^DECIMAL$|^FLOAT$|^DOUBLE$|^YEAR$`)
	textType     = regexp.MustCompile(`CHAR$|TEXT$|BINARY$|BLOB$`)
	temporalType = regexp.MustCompile(`^DATE|^TIME`)
)

// sameMySQLKey reports whether a row that MySQL found for key really has that
// key. To compare text with a number or a date, MySQL converts as much of the
// text as it can and drops the rest, so "42abc" finds row 42 and "abc" row 0.
// Text is compared with text by the column's collation, which is left alone.
func sameMySQLKey(key any, stored, columnType string) bool {
	if value, err := driver.DefaultParameterConverter.ConvertValue(key); err == nil {
		key = value // else it is a type that only the driver knows, such as a large uint64
	}
	switch key := key.(type) {
	case []byte:
		return sameMySQLKey(string(key), stored, columnType)
	case string:
		if temporalType.MatchString(columnType) {
			return temporalText.MatchString(key)
		}
		return !numericType.MatchString(columnType) || sameNumber(key, stored)
	case bool:
		return !textType.MatchString(columnType) || stored == "0" || stored == "1"
	case int64, uint64, float64:
		return !textType.MatchString(columnType) || sameNumber(fmt.Sprint(key), stored)
	}
	return true
}

// sameNumber reports whether a and b are decimal numbers of exactly one value.
func sameNumber(a, b string) bool {
	x, y := parseDecimal(a), parseDecimal(b)
	return x != nil && y != nil && x.Cmp(y) == 0
}

func parseDecimal(text string) *big.Rat {
	const longest = 1024 // far more digits than any column holds
	if text = strings.TrimSpace(text); len(text) > longest || !decimalText.MatchString(text) {
		return nil
	}
	number, _ := new(big.Rat).SetString(text)
	return number
}
