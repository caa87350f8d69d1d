package redlock_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/testkit/await"
	"github.com/baton/baton/test/kit/faultproxy"
	rt "github.com/baton/baton/test/kit/redistest"
	"github.com/baton/baton/test/kit/testserver"
)

// writer is a client of the run log of "job", with a link of its own to each node.
type writer struct {
	seam.Driver
	t     *testing.T
	locks *baton.Client
	links []*faultproxy.Link
}

func newWriter(t *testing.T, nodes *testserver.Redlock, query string) *writer {
	w := &writer{t: t}
	var addrs []string
	for _, server := range nodes.Servers {
		link := faultproxy.New()
		t.Cleanup(link.Close)
		addr, err := link.Addr(server.Addr)
		rt.OK(t, err)
		w.links, addrs = append(w.links, link), append(addrs, addr)
	}
	p := rt.Open(t, "redlock://"+strings.Join(addrs, ",")+query+"&node_timeout=20s")
	w.Driver, w.locks = p.Driver, p.Client
	return w
}

func (w *writer) write(version int64, data string) (bool, error) {
	return w.WriteRuns(w.t.Context(), "job", seam.RunLog{Version: version, Data: []byte(data)})
}

func (w *writer) writes(version int64, data string) {
	w.t.Helper()
	if written, err := w.write(version, data); !written || err != nil {
		w.t.Fatalf("the write of %q gives %v, %v", data, written, err)
	}
}

func (w *writer) read() string {
	w.t.Helper()
	job, err := w.ReadJob(w.t.Context(), "job")
	rt.OK(w.t, err)
	return string(job.Runs.Data)
}

func (w *writer) reads(want string) {
	w.t.Helper()
	if got := w.read(); got != want {
		w.t.Fatalf("the log is %q; want %q", got, want)
	}
}

// drop keeps the requests that have the text from some nodes. "" is in every request.
func (w *writer) drop(text string, nodes ...int) {
	for _, i := range nodes {
		w.links[i].Intercept(func(request []byte) faultproxy.Action {
			if bytes.Contains(request, []byte(text)) {
				return faultproxy.DropRequest
			}
			return faultproxy.Pass
		})
	}
}

// holdUp starts a call, and returns once its requests that have the text are held up on the
// way to some nodes. The function that it returns lets them through, and waits for the call.
func (w *writer) holdUp(call func(), text string, nodes ...int) (finish func()) {
	gate, done := make(chan struct{}), make(chan struct{})
	open := sync.OnceFunc(func() { close(gate) })
	w.t.Cleanup(open)
	var held []chan struct{}
	for _, i := range nodes {
		arrived := make(chan struct{})
		held = append(held, arrived)
		arrive := sync.OnceFunc(func() { close(arrived) })
		w.links[i].Intercept(func(request []byte) faultproxy.Action {
			if bytes.Contains(request, []byte(text)) {
				arrive()
				<-gate
			}
			return faultproxy.Pass
		})
	}
	go func() {
		defer close(done)
		call()
	}()
	for _, arrived := range held {
		rt.Await(w.t, "the request is held up", arrived)
	}
	return func() {
		open()
		rt.Await(w.t, "the call ends", done)
	}
}

// stall is holdUp for the data of a write.
func (w *writer) stall(version int64, data string, nodes ...int) (finish func() (bool, error)) {
	var written bool
	var err error
	end := w.holdUp(func() { written, err = w.write(version, data) }, data, nodes...)
	return func() (bool, error) {
		end()
		return written, err
	}
}

const runsKey = "baton:\x1f{BCOF}runs:job"

func awaitLog(t *testing.T, data string, servers ...*testserver.Redis) {
	t.Helper()
	for _, server := range servers {
		await.True(t, "a node has the log", func() bool { return strings.HasSuffix(server.Client.Get(t.Context(), runsKey).Val(), data) })
	}
}

func TestFailedWriteDoesNotDisplaceAnAcknowledgedOne(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartRedlock(t, 3)
	loser, winner, reader := newWriter(t, nodes, testserver.Unguarded), newWriter(t, nodes, testserver.Unguarded), newWriter(t, nodes, testserver.Unguarded)
	loser.drop("<failed>", 1, 2)
	if written, _ := loser.write(1, "<failed>"); written {
		t.Fatal("a write to one node of three has succeeded")
	}
	awaitLog(t, "<failed>", nodes.Servers[0])
	winner.drop("", 0)
	winner.writes(1, "<acknowledged>")
	reader.drop("", 2)
	reader.reads("<acknowledged>")
}

func TestLogThatWasReadStays(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartRedlock(t, 3)
	w, first, second := newWriter(t, nodes, testserver.Unguarded), newWriter(t, nodes, testserver.Unguarded), newWriter(t, nodes, testserver.Unguarded)
	w.writes(1, "<old>")
	awaitLog(t, "<old>", nodes.Servers...)
	finish := w.stall(2, "<new>", 1, 2)
	awaitLog(t, "<new>", nodes.Servers[0])
	first.drop("", 2)
	first.reads("<new>")
	second.drop("", 0)
	second.reads("<new>")

	// The writer learns that its write took effect, though another has been built on it.
	second.writes(3, "<newer>")
	if written, err := finish(); !written || err != nil {
		t.Fatalf("a write that has been read gives %v, %v", written, err)
	}
	first.reads("<newer>")
}

func TestWriterThatIsFarBehindDoesNotGuess(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartRedlock(t, 3)
	w, other := newWriter(t, nodes, testserver.Unguarded), newWriter(t, nodes, testserver.Unguarded)
	finish := w.stall(1, "<first>", 1, 2)
	awaitLog(t, "<first>", nodes.Servers[0])
	other.drop("", 2)
	other.reads("<first>")
	other.links[2].Intercept(nil)
	for version := range int64(40) {
		other.writes(2+version, "<later>")
	}
	if written, err := finish(); !written && err == nil {
		t.Fatal("a write that has been read is reported as refused")
	}
}

func TestEmptiedNodeLetsNoSecondWriterWin(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartRedlock(t, 3)
	late, winner := newWriter(t, nodes, testserver.Unguarded), newWriter(t, nodes, testserver.Unguarded)
	finish := late.stall(1, "<late>", 0, 1, 2)
	winner.drop("", 2)
	winner.writes(1, "<acknowledged>")
	nodes.Servers[0].Do("flushall")
	late.links[1].Delay(faultproxy.Replies, 150*time.Millisecond) // the one node that knows is slow
	if written, err := finish(); written || err != nil {
		t.Fatalf("the second write of one version gives %v, %v", written, err)
	}
	late.reads("<acknowledged>")
}

func TestNodeThatHasForgottenMakesNoMajorityWithOneThatLags(t *testing.T) {
	t.Parallel()
	for name, forget := range map[string]func(*testserver.Redis){
		"Emptied":     func(s *testserver.Redis) { s.Do("flushall") },
		"OldSnapshot": (*testserver.Redis).Restart,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const query = "?restart_guard=1s"
			nodes := testserver.StartRedlock(t, 3)
			w := newWriter(t, nodes, query)
			w.writes(1, "<old>")
			awaitLog(t, "<old>", nodes.Servers...)
			nodes.Servers[0].Do("save")
			w.drop("", 2)
			w.writes(2, "<acknowledged>")
			forget(nodes.Servers[0])

			next := newWriter(t, nodes, query)
			next.links[1].Delay(faultproxy.Replies, 150*time.Millisecond) // the one node that knows is slow
			if written, err := next.write(2, "<second>"); written || err != nil {
				t.Fatalf("the second write of one version gives %v, %v", written, err)
			}
			next.reads("<acknowledged>")
		})
	}
}

func TestReadsOfASettledLogWriteNothing(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartRedlock(t, 3)
	w := newWriter(t, nodes, testserver.Unguarded)
	w.reads("")
	if keys := nodes.Servers[0].Client.DBSize(t.Context()).Val(); keys > 0 {
		t.Errorf("a read of no job left %d keys", keys)
	}
	w.writes(1, "<log>")
	awaitLog(t, "<log>", nodes.Servers...)
	for _, server := range nodes.Servers {
		server.Do("config", "resetstat")
	}
	w.reads("<log>")
	w.links[2].Blackhole(faultproxy.Both)
	w.reads("<log>")
	w.links[2].Heal()
	for _, server := range nodes.Servers {
		if calls := rt.Calls(t, server, "evalsha"); calls > 0 {
			t.Errorf("reads made %d calls of a script", calls)
		}
	}
}

func TestLogsOfAnEarlierReleaseThatDifferOpen(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartRedlock(t, 3, "user viewer on >pw ~* +@read +@connection +time")
	for i, data := range []string{"<refused>", "<acknowledged>", "<acknowledged>"} {
		nodes.Servers[i].Do("set", runsKey, "baton1 7 "+data)
	}
	viewer := &writer{t: t, Driver: rt.Open(t, "redlock://viewer:pw@"+nodes.URL[len("redlock://"):]).Driver}
	await.True(t, "a user who may not write reads the log", func() bool { return viewer.read() == "<acknowledged>" })
	w := newWriter(t, nodes, testserver.Unguarded)
	w.reads("<acknowledged>")
	w.writes(8, "<next>")
	viewer.reads("<next>")
}

// Each writer appends words to the log, and repeats a write only if it was refused. So
// a word is missing if a write is lost, and comes twice if a refusal is untrue.
func TestRacingWritersLoseNothing(t *testing.T) {
	t.Parallel()
	const seed, writers, words = 1, 5, 20
	nodes := testserver.StartRedlock(t, 3)
	var wg sync.WaitGroup
	var acknowledged sync.Map
	for id := range uint64(writers) {
		w, random := newWriter(t, nodes, testserver.Unguarded), rand.New(rand.NewPCG(seed, id))
		wg.Go(func() {
			for n := range words {
				// Each writer sees the nodes at other distances, and its writes miss one of them.
				for _, link := range w.links {
					link.Intercept(nil)
					link.Delay(faultproxy.Requests, time.Duration(random.IntN(1000))*time.Microsecond)
				}
				w.drop("<", random.IntN(len(w.links)))
				word := fmt.Sprintf("<%d.%d>", id, n)
				for {
					job, err := w.ReadJob(t.Context(), "job")
					if err != nil {
						t.Errorf("read: %v", err)
						return
					}
					written, err := w.write(job.Runs.Version+1, string(job.Runs.Data)+" "+word)
					if written {
						acknowledged.Store(word, true)
					}
					if written || err != nil {
						break
					}
				}
			}
		})
	}
	wg.Wait()
	log := strings.Fields(newWriter(t, nodes, testserver.Unguarded).read())
	acks := 0
	for word := range acknowledged.Range {
		if acks++; !slices.Contains(log, word.(string)) {
			t.Errorf("the acknowledged write of %s is lost", word)
		}
	}
	t.Logf("%d writes of %d were acknowledged", acks, writers*words)
	if distinct := slices.Compact(slices.Sorted(slices.Values(log))); len(distinct) != len(log) || acks < writers*words/2 {
		t.Errorf("the log has %d words, of which %d are distinct and %d were acknowledged", len(log), len(distinct), acks)
	}
}

// The sample is that of the second format, with ballots in its run log.
func TestFormat3OpensWhole(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartRedlock(t, 3)
	rt.Format2OpensWhole(t, "testdata/format3.json", nodes.URL, nodes.Servers...)
}
