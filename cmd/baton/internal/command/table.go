package command

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"
)

// widestColumn keeps one very long name from spreading every row. A wider cell
// is printed whole, and shifts the rest of its own row only.
const widestColumn = 60

// table prints [plain] text in columns. It allows for characters that a terminal
// shows at double width.
type table struct {
	out    io.Writer
	rows   [][]string
	widths []int
}

func newTable(out io.Writer, header ...string) *table {
	t := &table{out: out, widths: make([]int, len(header))}
	t.add(header...)
	return t
}

func (t *table) add(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		if row[i] = plain(cell); cell == "" {
			row[i] = "-"
		}
		if width := runewidth.StringWidth(row[i]); width <= widestColumn {
			t.widths[i] = max(t.widths[i], width)
		}
	}
	t.rows = append(t.rows, row)
}

// flush prints the rows added so far. Columns never narrow afterwards.
func (t *table) flush() error {
	var text strings.Builder
	for _, row := range t.rows {
		last := len(row) - 1
		for i, cell := range row[:last] {
			text.WriteString(runewidth.FillRight(cell, t.widths[i]) + "  ")
		}
		text.WriteString(row[last] + "\n")
	}
	t.rows = nil
	_, err := io.WriteString(t.out, text.String())
	return err
}

// formatDuration returns d in its two largest units, down to seconds. A negative
// duration, which clocks that differ can give, counts as zero.
func formatDuration(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= day:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	case d >= time.Hour:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return max(d, 0).Truncate(time.Second).String()
}

// The functions below return "" for the zero time.

// age returns the time since t.
func age(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return formatDuration(time.Since(t))
}

// timeLeft returns the time until t, as "in 5m0s".
func timeLeft(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return "in " + formatDuration(time.Until(t))
}

// relative returns how far t is from now, as "5m0s ago" or "in 5m0s".
func relative(t time.Time) string {
	if t.IsZero() || t.After(time.Now()) {
		return timeLeft(t)
	}
	return age(t) + " ago"
}

// formatTime returns t in this machine's zone, to the second.
func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.RFC3339)
}
