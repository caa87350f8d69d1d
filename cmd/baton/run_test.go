//go:build unix

package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/baton/baton/internal/testkit/testserver"
)

// twentyAddOne also checks that the tokens rise in the order of the runs.
func twentyAddOne(s *site) {
	s.write("counter", "0\n")
	var all []*process
	for range 20 {
		all = append(all, s.baton("run NAME", `n=$(cat counter); sleep 0.01; echo $((n+1)) >counter; echo $BATON_TOKEN >>tokens`))
	}
	for _, p := range all {
		p.expect(0)
	}
	s.expectLines("counter", "20")
	last := int64(0)
	for _, line := range s.lines("tokens") {
		token, _ := strconv.ParseInt(line, 10, 64)
		if token <= last {
			s.t.Errorf("token %q follows %d", line, last)
		}
		last = token
	}
}

func TestTwentyStartAtOnceOnANewFile(t *testing.T) { twentyAddOne(newSite(t, "")) }

func TestVersionIsTheOneStampedAtBuild(t *testing.T) {
	newSite(t, "").baton("version").expect(0, "baton v9.8.7\n")
}

func TestCommandGetsStdinEnvironmentAndOpenFiles(t *testing.T) {
	s := newSite(t, "")
	s.write("three", "third\n")
	s.shell(`echo piped | BATON_TICK=outer KEPT=kept baton run "$NAME" sh -c 'cat; cat <&3; echo "$BATON_NAME $KEPT [$BATON_TICK]"' 3<three >out`).
		expect(0).silently()
	s.expectLines("out", "piped", "third", s.name+" kept []")
}

func TestExitCodeIsTheCommands(t *testing.T) {
	s := newSite(t, "")
	s.write("text", "true\n")
	s.baton("run NAME", "exit 64").expect(64).silently()
	s.baton("run NAME", "kill -TERM $$").expect(143).silently()
	s.baton("run NAME -- ./text").expect(126, "permission denied")
	s.baton("run NAME -- no-such-program").expect(127, "not found")
	s.baton("run NAME").expect(64, "baton run --help")
	s.awaitClaims(0)
}

func TestDefaultStoreSaysWhatItCovers(t *testing.T) {
	s := newSite(t, "")
	s.shell(`unset BATON_STORE; baton run x baton run -n --store local x true`).expect(75, "this user on this machine")
	s.baton("run --store local NAME true").expect(0).silently()
	s.shell(`BATON_STORE=bogus: baton run --store local x true`).expect(0).silently()
}

func TestBusyNameExits75OrAsAsked(t *testing.T) {
	s := newSite(t, "")
	holder := s.hold("")
	s.baton("run -n NAME", "echo >>ran").expect(75, "busy")
	s.baton("run -w 0.1 NAME", "echo >>ran").expect(75, "busy")
	s.baton("run -n -E 0 NAME", "echo >>ran").expect(0).silently()
	s.baton("run -w 0 -E 9 -s NAME", "echo >>ran").expect(9)
	s.expectLines("ran")

	waiter := s.baton("run NAME true")
	s.awaitClaims(2)
	s.write("done", "")
	holder.expect(0).silently()
	waiter.expect(0).silently()
}

func TestReadersHoldTogether(t *testing.T) {
	s := newSite(t, "")
	first, second := s.hold("-s"), s.hold("-s")
	s.baton("run -n NAME true").expect(75)
	s.write("done", "")
	first.expect(0)
	second.expect(0)
}

func TestSemaphoreCountsWeights(t *testing.T) {
	s := newSite(t, "")
	holder := s.hold("--limit 3 --weight 2 --owner trainer")
	s.baton("run -n --limit 3 NAME true").expect(0)
	s.baton("run -n --limit 3 --weight 2 NAME true").expect(75)
	if claims := s.claims(); len(claims) != 1 || claims[0].Owner != "trainer" {
		t.Errorf("the claims are %+v", claims)
	}
	s.write("done", "")
	holder.expect(0)
}

func TestUnreachableStoreExits69WithoutThePassword(t *testing.T) {
	addr := testserver.Addr(testserver.FreePort(t))
	for _, scheme := range []string{"redis", "zk", "etcd", "postgres", "mysql"} {
		t.Run(scheme, func(t *testing.T) {
			p := newSite(t, scheme+"://user:hunter2@"+addr+"/0").baton("run NAME true").expect(69, addr)
			if out := p.output(); strings.Contains(out, "hunter2") || !strings.HasPrefix(out, "baton: ") {
				t.Errorf("it printed %q", out)
			}
		})
	}
}

func TestWrongPasswordExits77(t *testing.T) {
	server := testserver.StartRedis(t, "requirepass right")
	p := newSite(t, "redis://:hunter2@"+server.Addr).baton("run NAME true").expect(77)
	if strings.Contains(p.output(), "hunter2") {
		t.Errorf("it printed %q", p.output())
	}
}

func TestDamagedFileIsReportedAndLeftAlone(t *testing.T) {
	s := newSite(t, "")
	text := strings.Repeat("not a database\n", 100)
	s.write("locks.db", text)
	s.baton("run NAME true").expect(69, "locks.db")
	if got, _ := os.ReadFile(filepath.Join(s.dir, "locks.db")); string(got) != text {
		t.Error("the file was changed")
	}
}
