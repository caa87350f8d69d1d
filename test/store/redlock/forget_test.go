package redlock_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/testkit/await"
	rt "github.com/baton/baton/test/kit/redistest"
	"github.com/baton/baton/test/kit/testserver"
)

// expectNoKeys closes the writer, which waits for its slow calls, and then looks at every node.
func (w *writer) expectNoKeys(nodes *testserver.Redlock, pattern string) {
	w.t.Helper()
	rt.OK(w.t, w.locks.Close())
	for i, server := range nodes.Servers {
		keys, err := server.Client.Keys(w.t.Context(), pattern).Result()
		if rt.OK(w.t, err); len(keys) > 0 {
			w.t.Errorf("node %d has %q", i, keys)
		}
	}
}

// writeAheadOfLastNode returns once a write has succeeded without the last node. Its request
// for one phase, "promise" or "accept", reaches that node only when finish is called.
func (w *writer) writeAheadOfLastNode(version int64, data, phase string) (finish func()) {
	w.t.Helper()
	written := make(chan error, 1)
	finish = w.holdUp(func() {
		_, err := w.write(version, data)
		written <- err
	}, "\r\n"+phase+"\r\n", len(w.links)-1)
	rt.OK(w.t, <-written)
	return finish
}

func TestLogThatIsLateForANodeDoesNotUndoAForget(t *testing.T) {
	t.Parallel()
	for _, late := range []string{"promise", "accept"} {
		for _, sameClient := range []bool{false, true} {
			t.Run(fmt.Sprint(late, " of the same client ", sameClient), func(t *testing.T) {
				nodes := testserver.StartRedlock(t, 3)
				runner := newWriter(t, nodes, testserver.Unguarded)
				operator := runner
				if !sameClient {
					operator = newWriter(t, nodes, testserver.Unguarded)
				}
				runner.writes(1, "<first>")
				awaitLog(t, "<first>", nodes.Servers...)
				finish := runner.writeAheadOfLastNode(2, "<second>", late)
				rt.OK(t, operator.Forget(t.Context(), "job"))
				finish()
				runner.expectNoKeys(nodes, "*runs:*")
			})
		}
	}
}

func TestMarkThatIsLateForANodeDoesNotUndoAForget(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartRedlock(t, 3)
	runner, operator := newWriter(t, nodes, testserver.Unguarded), newWriter(t, nodes, testserver.Unguarded)
	running, forgotten := make(chan struct{}), make(chan struct{})
	var err error
	finish := runner.holdUp(func() {
		_, err = runner.locks.Once(t.Context(), "job", time.Now(), func(ctx context.Context, _ *baton.Lease) error {
			close(running)
			select {
			case <-forgotten:
			case <-ctx.Done():
			}
			return nil
		})
	}, "\r\nmark\r\n", 2)
	rt.Await(t, "the job runs", running)
	rt.OK(t, operator.Forget(t.Context(), "job"))
	close(forgotten)
	finish()
	rt.OK(t, err)
	runner.expectNoKeys(nodes, "*mark:*")
}

func TestLateWriteIsTakenLongAfterAForget(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartRedlock(t, 3)
	runner, slow := newWriter(t, nodes, testserver.Unguarded), nodes.Servers[2]
	runner.writes(1, "<first>") // the first write of a job waits for every node
	awaitLog(t, "<first>", nodes.Servers...)
	rt.OK(t, runner.Forget(t.Context(), "other"))
	record := slow.Client.Keys(t.Context(), "*epoch*").Val()[0]
	slow.Do("hincrby", record, "forgotten", -time.Minute.Microseconds())
	finish := runner.writeAheadOfLastNode(2, "<second>", "promise")
	finish()
	awaitLog(t, "<second>", slow)
}

func TestJobRunsAgainAtOnceAfterAForget(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartRedlock(t, 3)
	runner, operator, tick := rt.Open(t, nodes.URL), rt.Open(t, nodes.URL), time.Now()
	for range 5 {
		if ran, err := runner.Once(t.Context(), "job", tick, nothing); !ran || err != nil {
			t.Fatalf("Once gives %v, %v", ran, err)
		}
		if job, err := operator.Job(t.Context(), "job"); job.State != baton.JobSucceeded || len(job.Runs) != 1 || err != nil {
			t.Fatalf("the job is %+v, %v", job, err)
		}
		rt.OK(t, operator.Forget(t.Context(), "job"))
	}
}

func TestReaderDoesNotUndoAForget(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartRedlock(t, 3)
	operator, reader := newWriter(t, nodes, testserver.Unguarded), newWriter(t, nodes, testserver.Unguarded)
	operator.writes(1, "<log>")
	awaitLog(t, "<log>", nodes.Servers...)
	var err error
	finish := operator.holdUp(func() { err = operator.Forget(t.Context(), "job") }, "forget", 2)
	await.True(t, "two nodes have dropped the log", func() bool {
		return nodes.Servers[0].Do("exists", runsKey) == int64(0) && nodes.Servers[1].Do("exists", runsKey) == int64(0)
	})
	reader.reads("<log>")
	awaitLog(t, "<log>", nodes.Servers...)
	finish()
	rt.OK(t, err)
	reader.reads("")
}
