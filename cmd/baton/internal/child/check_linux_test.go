package child

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestCheckNamesWhyABinaryCannotStart(t *testing.T) {
	if err := tryLoad("/bin/sh"); errors.Is(err, syscall.EPERM) {
		t.Skip("SKIPPED: this system forbids ptrace")
	}
	shell, err := os.ReadFile("/bin/sh")
	if err != nil {
		t.Fatal(err)
	}
	_, loader := describeELF("/bin/sh")
	if loader == "" {
		t.Skip("SKIPPED: /bin/sh is linked statically")
	}
	absent := "/" + strings.Repeat("x", len(loader)-1)
	for name, c := range map[string]struct {
		content, want string
		code          int
	}{
		"intact":            {string(shell), "", 0},
		"another C library": {strings.Replace(string(shell), loader, absent, 1), absent, NotFound},
		"another processor": {string(shell[:18]) + "\x4b\x00" + string(shell[20:]), "a program for linux/", CannotRun},
		"not a program":     {"\x01\x00\x02\x00", "neither a script", CannotRun},
	} {
		if got := Check(writeProgram(t, c.content)); got.Code != c.code || !strings.Contains(got.Problem, c.want) {
			t.Errorf("%s: got %+v, want code %d and %q", name, got, c.code, c.want)
		}
	}
}

func TestLoadingAProgramDoesNotRunIt(t *testing.T) {
	trace := filepath.Join(t.TempDir(), "ran")
	if err := tryLoad(writeProgram(t, "#!/bin/sh\n: >"+trace+"\n")); err != nil && !errors.Is(err, syscall.EPERM) {
		t.Fatal(err)
	}
	if _, err := os.Stat(trace); err == nil {
		t.Error("the program ran")
	}
}
