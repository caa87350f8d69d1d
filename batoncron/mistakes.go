package batoncron

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// cycles has, for each field, how many values it runs through before it starts
// again, and the length of one step as a number of the given unit.
var cycles = [...]struct {
	values, step int
	unit         string // empty if steps differ in length
}{
	second: {60, 1, "s"}, minute: {60, 1, "m"}, hour: {24, 1, "h"},
	dayOfMonth: {31, 24, "h"}, month: {12, 0, ""}, dayOfWeek: {7, 24, "h"},
}

// Warnings returns a sentence for each part of the schedule that is valid but
// probably does not mean what its author intended, such as "*/90" for minutes.
// [Run] logs them.
func (s *Schedule) Warnings() []string { return append([]string(nil), s.warnings...) }

// refuseYearField recognizes the six fields of AWS, which start with minutes and
// end with a year. AWS requires a ? for the day of the month or of the week. Read
// with seconds first, that ? lands in the hour or the month field.
func refuseYearField(fields []string) error {
	if fields[hour] != "?" && fields[month] != "?" {
		return nil
	}
	return errors.New("six fields start with seconds here, and this looks like AWS's form, which ends with a year; " +
		"leave out the last field, and write the days of the week by name")
}

// likelyMistakes returns the warnings for six valid fields.
func likelyMistakes(fields []string) []string {
	var warnings []string
	for i, field := range fields {
		span, stepText, _ := strings.Cut(field, "/")
		step, err := strconv.ParseInt(stepText, 10, 32)
		if err != nil || int(step) <= cycles[i].values {
			continue
		}
		warning := fmt.Sprintf("the %s field %s matches one value only, because a step starts again after %d",
			fieldNames[i], quote(span+"/"+stepText), cycles[i].values)
		if cycles[i].unit != "" {
			warning += fmt.Sprintf("; for a fixed period, write '@every %d%s'", step*int64(cycles[i].step), cycles[i].unit)
		}
		warnings = append(warnings, warning)
	}
	if days, _, _ := strings.Cut(fields[dayOfWeek], "/"); fields[dayOfMonth] == "?" && strings.ContainsAny(days, "1234567") {
		warnings = append(warnings, fmt.Sprintf("in the day of week field %s, 1 is Monday, where Quartz and AWS have Sunday; "+
			"names such as mon-fri mean the same everywhere", quote(fields[dayOfWeek])))
	}
	return warnings
}
