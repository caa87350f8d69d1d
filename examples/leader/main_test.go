package main

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/baton/baton/batonurl"
	"github.com/baton/baton/internal/testkit/await"
)

const asCopy = "BATON_TEST_WORKER"

func TestMain(m *testing.M) {
	if os.Getenv(asCopy) != "" {
		main()
		return
	}
	m.Run()
}

// process is one running copy of the service.
type process struct {
	*os.Process
	t       *testing.T
	address string
}

func start(t *testing.T, store string) process {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-store", store)
	cmd.Env, cmd.Stderr = append(os.Environ(), asCopy+"=1"), os.Stderr
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	line, _ := bufio.NewReader(out).ReadString('\n')
	address, ok := strings.CutSuffix(line, " stands\n")
	if !ok {
		t.Fatalf("the copy starts with %q", line)
	}
	return process{cmd.Process, t, address}
}

func (p process) ask(method, path string) (status int, body string) {
	request, _ := http.NewRequestWithContext(p.t.Context(), method, p.address+path, nil)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		p.t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, strings.TrimSpace(string(text))
}

// awaitLeader waits until the copy names the leader, and is ready only if it leads.
func (p process) awaitLeader(leader process) {
	p.t.Helper()
	await.True(p.t, p.address+" follows "+leader.address, func() bool {
		_, named := p.ask("GET", "/leader")
		ready, _ := p.ask("GET", "/ready")
		return named == leader.address && (ready == http.StatusOK) == (p == leader)
	})
}

func TestLeadPassesOnAndComesBack(t *testing.T) {
	store := "sqlite:" + filepath.Join(t.TempDir(), "locks.db")
	first := start(t, store)
	first.awaitLeader(first)
	second := start(t, store)
	second.awaitLeader(first)
	locks, err := batonurl.Open(t.Context(), store)
	if err != nil {
		t.Fatal(err)
	}
	defer locks.Close()
	await.True(t, "the second copy is in the queue", func() bool {
		status, _ := locks.Inspect(t.Context(), name)
		return len(status.Claims) == 2
	})

	if status, _ := second.ask("POST", "/step-down"); status != http.StatusConflict {
		t.Errorf("a follower steps down with the status %d", status)
	}
	first.ask("POST", "/step-down")
	first.awaitLeader(second)
	second.awaitLeader(second)

	if err := second.Kill(); err != nil {
		t.Fatal(err)
	}
	first.awaitLeader(first)
}
