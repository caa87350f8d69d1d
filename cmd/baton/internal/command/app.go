package command

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/seam"
	"github.com/baton/baton/internal/storeurl"
)

// app is what the subcommands share. Results go to stdout, and all else to
// stderr. An error that a subcommand returns is printed, and chooses the exit
// code: see [exitCode].
type app struct {
	stdout, stderr io.Writer
	store          storeFlag
}

// storeFlag is every --store, in order.
type storeFlag []string

func (f *storeFlag) Set(url string) error { *f = append(*f, url); return nil }
func (f *storeFlag) String() string       { return "" } // a URL may hold a password
func (f *storeFlag) Type() string         { return "URL" }

// chosenStore returns the URL that the user gave, if any. An empty --store
// counts, so that a script's unset variable does not select the local store.
func (a *app) chosenStore() (url string, ok bool) {
	if len(a.store) > 0 {
		return a.store[len(a.store)-1], true
	}
	url = os.Getenv("BATON_STORE")
	return url, url != ""
}

// storeURL returns the chosen store, or else says that it is the local one.
func (a *app) storeURL() string {
	url, chosen := a.chosenStore()
	if !chosen {
		url = "local"
		a.say("no --store or BATON_STORE, so the lock covers this user on this machine only")
	}
	return url
}

// open connects to the store of storeURL.
func (a *app) open(ctx context.Context, opts ...baton.Option) (*baton.Client, seam.Driver, error) {
	return a.openURL(ctx, a.storeURL(), opts...)
}

// openURL connects to a store. The library's warnings go to stderr.
func (a *app) openURL(ctx context.Context, url string, opts ...baton.Option) (*baton.Client, seam.Driver, error) {
	logger := baton.WithLogger(a.logger(slog.LevelWarn))
	return storeurl.Open(ctx, url, nil, append([]baton.Option{logger}, opts...)...)
}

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
		if disturbs(r) {
			fmt.Fprintf(&line, `\u%04x`, r)
		} else {
			line.WriteRune(r)
		}
	}
	_, err = fmt.Fprintln(a.stdout, line.String())
	return err
}

// plain makes text safe to print, whoever wrote it. What could move the
// cursor, start an escape sequence or reorder the line is spelt out, as \x1b.
func plain(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if disturbs(r) || r == utf8.RuneError && size == 1 {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}

func disturbs(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
