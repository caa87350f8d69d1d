package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const asWorker = "BATON_TEST_WORKER"

func TestMain(m *testing.M) {
	if os.Getenv(asWorker) != "" {
		main()
		return
	}
	m.Run()
}

// start returns a worker that stands, and a function that waits for its term.
func start(t *testing.T, store string) (worker *os.Process, term func() int64) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-store", store)
	cmd.Env, cmd.Stderr = append(os.Environ(), asWorker+"=1"), os.Stderr
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	lines := bufio.NewScanner(out)
	if !lines.Scan() || !strings.HasSuffix(lines.Text(), "stands") {
		t.Fatalf("the worker starts with %q", lines.Text())
	}
	return cmd.Process, func() (term int64) {
		var pid int
		lines.Scan()
		if _, err := fmt.Sscanf(lines.Text(), "process %d works, in term %d", &pid, &term); err != nil {
			t.Fatalf("the worker goes on with %q", lines.Text())
		}
		return term
	}
}

func TestAnotherWorkerTakesOverFromOneThatIsKilled(t *testing.T) {
	store := "sqlite:" + filepath.Join(t.TempDir(), "locks.db")
	leader, firstTerm := start(t, store)
	first := firstTerm()
	_, nextTerm := start(t, store)
	if err := leader.Kill(); err != nil {
		t.Fatal(err)
	}
	if next := nextTerm(); next <= first {
		t.Errorf("term %d follows term %d", next, first)
	}
}
