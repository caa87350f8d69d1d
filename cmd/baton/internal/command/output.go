package command

import (
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// logger writes to stderr, and quotes whatever is not printable.
func (a *app) logger(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: level}))
}

// say writes one line of [plain] text to stderr.
func (a *app) say(format string, args ...any) {
	fmt.Fprintln(a.stderr, "baton:", plain(fmt.Sprintf(format, args...)))
}

// printJSON writes a value to stdout as one line, with nothing in it that a
// terminal would act on.
func (a *app) printJSON(value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	var line strings.Builder
	for _, r := range string(encoded) {
		if affectsTerminal(r) {
			fmt.Fprintf(&line, `\u%04x`, r)
		} else {
			line.WriteRune(r)
		}
	}
	_, err = fmt.Fprintln(a.stdout, line.String())
	return err
}

// printJSONArray writes an array with the JSON form of one element on each line.
// After an error it leaves the array open, so that no script takes a part of a
// listing for the whole.
func printJSONArray[T, JSON any](a *app, elements iter.Seq2[T, error], form func(T) JSON) error {
	separator, end := "[", "[]"
	for element, err := range elements {
		if err != nil {
			return err
		}
		fmt.Fprint(a.stdout, separator)
		if err := a.printJSON(form(element)); err != nil {
			return err
		}
		separator, end = ",", "]"
	}
	_, err := fmt.Fprintln(a.stdout, end)
	return err
}

// plain makes text safe to print, whoever wrote it. A character that could move
// the cursor, start an escape sequence or reorder the line is spelt out, as \x1b.
func plain(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if affectsTerminal(r) || r == utf8.RuneError && size == 1 {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}

func affectsTerminal(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
