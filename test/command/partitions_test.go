//go:build unix

package command_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/baton/baton/test/kit/testserver"
)

// worker owns a folder named for its partition, and notes if another still does. It
// takes a moment to stop.
const worker = `mkdir "p$BATON_PARTITION" || echo "$BATON_PARTITION" >>overlaps
trap 'sleep 0.2; rm -r "p$BATON_PARTITION"; exit' TERM
touch "p$BATON_PARTITION/$0"; echo "$BATON_NAME" >>starts
while :; do sleep 0.05; done 2>/dev/null`

func (s *site) awaitShare(owner string, n int) {
	s.t.Helper()
	s.await(fmt.Sprintf("%s has %d partitions", owner, n), func() bool {
		files, _ := filepath.Glob(filepath.Join(s.dir, "p*", owner))
		return len(files) == n
	})
}

func TestPartitionsMoveOnlyOnceTheirCommandsHaveGone(t *testing.T) {
	s := newSite(t, "")
	first := s.baton("partitions NAME 4", worker, "first")
	s.awaitShare("first", 4)
	if starts := slices.Sorted(slices.Values(s.awaitLines("starts", 4))); starts[0] != s.name+"/0" || starts[3] != s.name+"/3" {
		t.Errorf("the commands ran for %q", starts)
	}
	s.baton("partitions NAME 5", worker, "other").expect(64, "has 5 partitions", "has 4")

	second := s.baton("partitions NAME 4", worker, "second")
	s.awaitShare("second", 2)
	first.signal(syscall.SIGTERM)
	first.expect(0, "moving to another instance")
	s.awaitShare("second", 4)
	second.signal(syscall.SIGINT)
	second.expect(0)
	s.awaitShare("second", 0)
	s.expectLines("overlaps")
}

func TestPartitionWhoseCommandEndsStopsTheOthers(t *testing.T) {
	s := newSite(t, "")
	s.baton("partitions --grace 0.2 NAME 2", `if [ $BATON_PARTITION = 0 ]; then `+until("ready")+`exit 3; fi
		trap '' TERM; echo $$ >pid; touch ready; `+until("never")).expect(3)
	if !dead(s.pid()) {
		t.Error("the command that ignores TERM is still running")
	}
}

func TestPartitionsStartAgainAfterAnOutage(t *testing.T) {
	server := testserver.StartRedis(t)
	s := newSite(t, "redis://"+server.Addr+"?restart_guard=0")
	s.baton("partitions --ttl 3s NAME 2", worker, "only")
	s.awaitShare("only", 2)
	server.Pause()
	s.awaitShare("only", 0)
	server.Resume()
	s.awaitShare("only", 2)
	s.expectLines("overlaps")
}

func TestPartitionsRefuseABadCommandLine(t *testing.T) {
	s := newSite(t, "")
	for _, n := range []string{"0", "4097", "many"} {
		s.baton("partitions NAME "+n, "true").expect(64, "from 1 to 4096")
	}
	s.baton("partitions NAME", "true").expect(64, "N is missing")
	s.baton("partitions NAME 2 -- ./missing").expect(127)
}
