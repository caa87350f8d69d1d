//go:build unix

package torture

import (
	"time"

	"github.com/baton/baton/internal/testkit/history"
	"github.com/baton/baton/internal/testkit/testserver"
)

// deployment is a store's running servers, and what is particular to them.
type deployment struct {
	url     string
	servers []*testserver.Process
	faults  []fault

	// excuses are the breaks that the store's page admits, and no others.
	excuses []history.Excuse

	// lag is how much longer than the TTL the store may need after a fault.
	lag time.Duration

	// residue returns what the store holds, other than marks and last tokens.
	residue func() ([]string, error)

	noNetwork, noSemaphore bool
}

var stores = []struct {
	name  string
	start func(testserver.T) deployment
}{
	{"sqlite", startSQLite},
	{"postgres", startPostgres},
	{"mysql", startMySQL},
	{"redis", startRedis},
	{"redis-guard", startGuardedRedis},
	{"redis-aof", startDurableRedis},
	{"sentinel", func(t testserver.T) deployment { return startSentinel(t, false) }},
	{"sentinel-wait", func(t testserver.T) deployment { return startSentinel(t, true) }},
	{"cluster", func(t testserver.T) deployment { return startCluster(t, false) }},
	{"cluster-wait", func(t testserver.T) deployment { return startCluster(t, true) }},
	{"redlock", func(t testserver.T) deployment { return startRedlock(t, false) }},
	{"redlock-aof", func(t testserver.T) deployment { return startRedlock(t, true) }},
	{"zk", startZooKeeper},
	{"etcd", startEtcd},
}

// Stores returns the names of the deployments that [Run] can start.
func Stores() (names []string) {
	for _, s := range stores {
		names = append(names, s.name)
	}
	return names
}

func deploy(t testserver.T, name string) deployment {
	t.Helper()
	for _, s := range stores {
		if s.name == name {
			return s.start(t)
		}
	}
	t.Fatalf("there is no store %q; choose from %v", name, Stores())
	return deployment{}
}

// forgetsClaims excuses overlaps with a lease that one of the faults wiped out.
// Its holder finds out at its next renewal, or stops trusting it within a TTL.
func forgetsClaims(faults ...string) (excuses []history.Excuse) {
	for _, f := range faults {
		for _, p := range []history.Property{history.Exclusion, history.Limits, history.ToldFirst} {
			excuses = append(excuses, history.Excuse{Fault: f, Property: p, For: ttl})
		}
	}
	return excuses
}

// forgetsMarks excuses a tick whose mark one of the faults wiped out. A late
// caller asks for such a tick for as long as this after its time.
func forgetsMarks(faults ...string) (excuses []history.Excuse) {
	for _, f := range faults {
		excuses = append(excuses, history.Excuse{Fault: f, Property: history.TickOnce, For: lateness + longWait})
	}
	return excuses
}
