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

// table prints [plain] text in columns, as wide as a terminal shows it.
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

// age returns the time since t in its two largest units, or "" if t is zero.
func age(t time.Time) string {
	const day = 24 * time.Hour
	switch d := max(time.Since(t), 0); {
	case t.IsZero():
		return ""
	case d >= day:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	case d >= time.Hour:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	default:
		return d.Truncate(time.Second).String()
	}
}
