//go:build unix

package history

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestKilledProcessLeavesItsEventsOnTheSharedClock(t *testing.T) {
	if dir := os.Getenv("BATON_HISTORY_DIR"); dir != "" {
		r, err := NewRecorder(dir, "child")
		must(t, err)
		r.Record(Event{At: Now(), Text: "during"})
		must(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
		select {}
	}
	dir := t.TempDir()
	r, err := NewRecorder(dir, "parent")
	must(t, err)
	r.Record(Event{At: Now(), Text: "before"})
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "BATON_HISTORY_DIR="+dir)
	if out, err := child.CombinedOutput(); err == nil {
		t.Fatalf("the child was not killed: %s", out)
	}
	r.Record(Event{At: Now(), Text: "after"})
	must(t, r.Close())

	events, err := Load(dir)
	must(t, err)
	if len(events) != 3 || events[1].Text != "during" {
		t.Fatalf("the history is %+v; want the child's event between the parent's", events)
	}
}

func TestLoadDropsATornLastLineOnly(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "part"+extension)
	must(t, os.WriteFile(path, []byte("{\"at\":1}\n{\"at\":"), 0o600))
	if events, err := Load(dir); err != nil || len(events) != 1 {
		t.Errorf("got %v, %v; want one event", events, err)
	}
	must(t, os.WriteFile(path, []byte("{\"at\":\n{\"at\":1}\n"), 0o600))
	if _, err := Load(dir); err == nil {
		t.Error("a broken line within the file was passed over")
	}
}

func TestTimelineShowsAViolationAfterItsGrant(t *testing.T) {
	const ms = 1_000_000
	events := verdict{
		leases: []lease{{ask: 1 * ms, grant: 2 * ms, until: 9 * ms, token: 1}, {ask: 3 * ms, grant: 5 * ms, until: 9 * ms, token: 2}},
		others: []Event{{Kind: Fault, Text: "reset", At: 4 * ms, Until: 6 * ms, Hits: 2}},
	}.history()
	var got strings.Builder
	must(t, WriteTimeline(&got, events, Check(events, Rules{})))
	const want = `
   0.000000  c#1          ask n exclusive
   0.001000  c#1          grant token [1] until 0.008000
   0.002000  c#2          ask n exclusive
   0.003000               ** reset begins
   0.004000  c#2          grant token [2] until 0.008000
   0.004000               !! told-first: n: c#2 (exclusive, token 2) began 4ms before the end of c#1 (exclusive, token 1)
   0.005000               ** reset ends, with 2 hits
`
	if got.String() != want[1:] {
		t.Errorf("the timeline is\n%s\nwant%s", &got, want)
	}
}
