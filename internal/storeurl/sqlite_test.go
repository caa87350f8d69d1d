package storeurl_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/storeurl"
)

func TestSQLiteURLNamesItsFile(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("HOME", dir)
	t.Setenv("XDG_STATE_HOME", filepath.Join(dir, "state"))
	for url, file := range map[string]string{
		"sqlite:relative.db":               "relative.db",
		" SQLite:" + dir + "/absolute.db ": "absolute.db",
		"sqlite://" + dir + "/slashes.db":  "slashes.db",
		"sqlite:~/home.db":                 "home.db",
		"sqlite:a b#c%20é.db":              "a b#c%20é.db",
		"sqlite:prefix.db?prefix=app_":     "prefix.db",
		"local":                            "state/baton/locks.db",
	} {
		client, _, err := storeurl.Open(t.Context(), url, nil)
		if err != nil {
			t.Fatal(err)
		}
		_, err = client.Mutex("job").TryAcquire(t.Context())
		if err := errors.Join(err, client.Close()); err != nil {
			t.Fatal(err)
		}
		if _, err := os.Stat(filepath.Join(dir, file)); err != nil {
			t.Errorf("%q: %v", url, err)
		}
	}
}

func TestBadSQLiteURLSaysWhatToWrite(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for url, want := range map[string]string{
		"sqlite:":                "write sqlite:PATH",
		"sqlite::memory:":        "mem: for tests",
		"sqlite:a.db?mode=ro":    "this store takes prefix",
		"sqlite:a.db?prefix=A-B": "a-z, 0-9 and _",
		"sqlite:missing/a.db":    "needs a folder that exists",
		"sqlite:" + dir:          "is a folder",
	} {
		if _, _, err := storeurl.Open(t.Context(), url, nil); !errors.Is(err, baton.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want ErrInvalid with %q", url, err, want)
		}
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		t.Errorf("a refused URL left %v", entries)
	}
}
