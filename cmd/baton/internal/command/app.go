package command

import (
	"io"
	"os"
)

// app is what the subcommands share. Results go to stdout, and all else to
// stderr. An error that a subcommand returns is printed, and chooses the exit
// code: see [exitCode].
type app struct {
	stdout, stderr io.Writer
	store          storeFlag
}

// storeFlag has the value of every --store, in order.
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

// storeURL returns the chosen store. If there is none it returns the local store,
// and tells the user so.
func (a *app) storeURL() string {
	url, chosen := a.chosenStore()
	if !chosen {
		url = "local"
		a.say("no --store or BATON_STORE, so the lock covers this user on this machine only")
	}
	return url
}
