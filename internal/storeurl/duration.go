package storeurl

import (
	"fmt"
	"strings"
	"time"
)

// ParseDuration reads a duration of 0 or more as it is typed in URLs and
// flags: 90s, 1h30m, or bare seconds such as 5 and 0.5.
func ParseDuration(text string) (time.Duration, error) {
	withUnit := strings.TrimSpace(text)
	if strings.Trim(withUnit, "0123456789.") == "" {
		withUnit += "s"
	}
	d, err := time.ParseDuration(withUnit)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%s is not a duration such as 90s, 1h30m or 0.5", quote(text))
	}
	return d, nil
}
