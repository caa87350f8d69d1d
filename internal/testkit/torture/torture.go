//go:build unix

// Package torture runs client processes against real servers under a seeded
// schedule of faults, and has package history judge what they saw.
//
// The seed fixes the faults, their order, victims and lengths, and each
// client's dice. It cannot fix how the machine schedules processes.
package torture

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton/baton/internal/testkit/history"
	"github.com/baton/baton/internal/testkit/testserver"
)

const (
	// ttl is that of every claim. It is the shortest that etcd grants.
	ttl = 2 * time.Second

	clients = 3

	// reconnect is how much longer than a name one client may take to be served
	// again. It may first have to find out that its connections are dead.
	reconnect = 15 * time.Second

	// grantsPerBout is the least that a run must average.
	grantsPerBout = 25
)

// Config describes a run.
type Config struct {
	Store string // one of [Stores]
	Seed  uint64

	// Duration is the least time to go on for. Every fault is injected at
	// least once, however short it is.
	Duration time.Duration

	// Slack is what a busy machine may add to the time that a store has to
	// recover from a fault.
	Slack time.Duration

	// Faults, unless empty, names the only faults to inject.
	Faults []string

	// Env is added to the environment of the clients.
	Env []string
}

// Result is the outcome of a run.
type Result struct {
	history.Report
	Config  Config
	Elapsed time.Duration

	// Dir holds the history, its timeline and the servers' logs. The caller
	// removes it.
	Dir string
}

// Err describes the violations, and how to look into them, if there are any.
func (r Result) Err() error {
	if len(r.Violations) == 0 {
		return nil
	}
	const shown = 10
	var text strings.Builder
	for _, v := range r.Violations[:min(shown, len(r.Violations))] {
		fmt.Fprintf(&text, "\n  %s", v)
	}
	only := ""
	if len(r.Config.Faults) > 0 {
		only = "-faults " + strings.Join(r.Config.Faults, ",") + " "
	}
	return fmt.Errorf("%s, seed %d: %d violations%s\ntimeline: %s\nrepeat with: scripts/torture -seed %[2]d -duration %[6]v %[7]s%[1]s",
		r.Config.Store, r.Config.Seed, len(r.Violations), &text, filepath.Join(r.Dir, timelineFile), r.Config.Duration, only)
}

const timelineFile = "timeline.txt"

// run is a run in progress. One goroutine drives it, and its peers serve the
// clients' calls on others.
type run struct {
	Config
	deployment
	t       testserver.T
	dir     string
	log     *history.Recorder
	counter fencedCounter
	peers   []*peer
	grants  atomic.Int64

	mu     sync.Mutex
	stage  Stage
	wanted map[string]history.Time // names that await an exclusive grant, and since when
}

// Run starts a store's servers, tortures them and checks the history. The
// clients are copies of this program, which must call [ServeAsClient] first.
// If ctx ends, it judges what has happened so far.
func Run(ctx context.Context, t testserver.T, cfg Config) Result {
	t.Helper()
	r := &run{Config: cfg, t: t, deployment: deploy(t, cfg.Store)}
	deck := r.deck()
	var err error
	r.dir, err = os.MkdirTemp("", fmt.Sprintf("baton-torture-%s-%d-", cfg.Store, cfg.Seed))
	r.must(err)
	r.log, err = history.NewRecorder(r.dir, "runner")
	r.must(err)
	for i := range clients {
		r.peers = append(r.peers, r.startPeer(i))
	}
	r.warmUp()

	start := time.Now()
	rules := history.Rules{Excuses: r.excuses, MinGrants: grantsPerBout * r.playAll(ctx, deck)}
	elapsed := time.Since(start)
	r.windDown()
	for _, f := range deck {
		rules.Faults = append(rules.Faults, f.name)
	}
	return Result{Report: r.judge(rules), Config: cfg, Elapsed: elapsed, Dir: r.dir}
}

func (r *run) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("torture %s, seed %d: %v", r.Store, r.Seed, err)
	}
}

// recovery is how long after a fault each name must be granted again.
func (r *run) recovery() time.Duration { return ttl + r.lag + r.Slack }

// warmUp waits until every client is served. A store that never starts to
// grant is a failure to set up, not a verdict.
func (r *run) warmUp() {
	for _, p := range r.peers {
		if !await(2*time.Minute, func() bool { return p.grantedSince(1) }) {
			r.must(fmt.Errorf("%s was never granted a lease; see %s\n%s", p.name(), r.dir, p.process.Log()))
		}
	}
}

// windDown checks that every client has recovered, and then looks for residue
// while they are idle: closing them would end their sessions, and hide it.
func (r *run) windDown() {
	since := history.Now()
	for _, p := range r.peers {
		r.log.Record(history.Event{Kind: history.Expect, At: since, Until: since.Add(r.recovery() + reconnect), Client: p.name()})
	}
	await(r.recovery()+reconnect, func() bool {
		return !slices.ContainsFunc(r.peers, func(p *peer) bool { return !p.grantedSince(since) })
	})
	// An SQL store drops a dead client's claim when its name is next used, so
	// each is used once more after the last such claim has expired.
	time.Sleep(since.Add(ttl).Sub(history.Now()))
	r.want(history.Now())
	await(r.recovery(), func() bool { return len(r.orders().Wanted) == 0 })
	r.advance(idle)

	var residue []string
	var err error
	await(r.recovery()+reconnect, func() bool {
		residue, err = r.residue()
		return err == nil && len(residue) == 0
	})
	r.must(err)
	for _, text := range residue {
		r.log.Record(history.Event{Kind: history.Residue, At: history.Now(), Text: text})
	}
	r.advance(closed)
	for _, p := range r.peers {
		p.close()
	}
}

// advance has the clients go on to a stage, and waits for them.
func (r *run) advance(stage Stage) {
	r.mu.Lock()
	r.stage = stage
	r.mu.Unlock()
	for _, p := range r.peers {
		if !await(time.Minute, func() bool { return p.reached(stage) }) {
			r.log.Record(history.Event{Kind: history.Misreport, At: history.Now(), Client: p.name(), Text: "a call hangs"})
		}
	}
}

func (r *run) judge(rules history.Rules) history.Report {
	r.must(r.log.Close())
	var events []history.Event
	r.must(history.Replay(r.dir, func(e history.Event) { events = append(events, e) }))
	slices.SortStableFunc(events, func(a, b history.Event) int { return int(a.At - b.At) })
	report := history.Check(events, rules)
	timeline, err := os.Create(filepath.Join(r.dir, timelineFile))
	r.must(err)
	r.must(errors.Join(history.WriteTimeline(timeline, events, report), timeline.Close()))
	for i, server := range r.servers {
		r.must(os.WriteFile(filepath.Join(r.dir, fmt.Sprintf("server%d.log", i)), []byte(server.Log()), 0o644))
	}
	return report
}

// await reports whether done becomes true within the limit.
func await(limit time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(limit); !done(); time.Sleep(40 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
