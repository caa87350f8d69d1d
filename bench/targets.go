package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// target is how many times better than the best of some peers Baton aims to be.
type target struct {
	store, shape string
	metric       metric // rate, or p99
	goal         float64
	against      []string
}

var redisLibraries = []string{redsyncName, redislockName, rueidisName}

var targets = []target{
	{"redis", "solo", rate, 0.95, redisLibraries},
	{"redis", "spread", rate, 1.5, redisLibraries},
	{"redis", "hot", rate, 1, redisLibraries},
	{"redis", "hot", p99, 5, redisLibraries},
	{"redis", "sale", rate, 30, []string{pessimisticName, redsyncName}},
	{"redis", "spread", rate, 0.95, []string{unguardedName}},
	{"redlock", "solo", rate, 0.8, []string{redsyncName, failFastName}},
	{"redlock", "spread", rate, 2, []string{redsyncName, failFastName}},
	{"redlock", "hot", rate, 1, []string{redsyncName}},
	{"zk", "solo", rate, 1.2, []string{zkName}},
	{"zk", "spread", rate, 1.2, []string{zkName}},
	{"zk", "hot", rate, 1, []string{zkName}},
	{"etcd", "solo", rate, 1, []string{etcdName}},
	{"etcd", "spread", rate, 2, []string{etcdName}},
	{"etcd", "hot", rate, 1, []string{etcdName}},
	{"postgres", "solo", rate, 1, []string{tableName}},
	{"postgres", "spread", rate, 3, []string{tableName}},
	{"postgres", "hot", rate, 1.3, []string{tableName}},
	{"postgres", "hot", p99, 3, []string{tableName}},
	{"postgres", "open-transaction", rate, 1, []string{tableName}},
	{"postgres", "spread", rate, 0.95, []string{unguardedName}},
	{"mysql", "solo", rate, 0.8, []string{tableName}},
	{"mysql", "spread", rate, 2, []string{tableName}},
	{"mysql", "hot", rate, 0.9, []string{tableName}},
	{"mysql", "hot", p99, 3, []string{tableName}},
	{"mysql", "spread", rate, 0.95, []string{unguardedName}},
}

// The targets for growth are limits.
const (
	mostBytesEach  = 2048
	mostGoroutines = 100 // the point is that it does not grow with the leases
	mostSlowdown   = 2
	mostAdded      = float64(30 * time.Millisecond)
)

// The targets for a crowd.
const (
	leastCrowdShare = 0.8 // of the rate with few callers
	mostFreeName    = float64(100 * time.Millisecond)
)

// crowdVerdict names the targets that a crowd missed, given the row of few callers.
func crowdVerdict(few, crowd row) string {
	var missed []string
	for _, target := range []struct {
		name string
		met  bool
	}{
		{"rate", advantage(rate, crowd, few) >= leastCrowdShare},
		{"leases", crowd.highest(lost) == 0},
		{"free name", crowd.highest(freeNameLongest) <= mostFreeName},
		{"errors", crowd.highest(unavailableErrors)+crowd.highest(otherErrors) == 0},
		{"afterwards", crowd.highest(freeAfterwards) <= mostFreeName},
	} {
		if !target.met {
			missed = append(missed, target.name)
		}
	}
	if len(missed) == 0 {
		return "met"
	}
	return "MISSED: " + strings.Join(missed, ", ")
}

// advantage is above 1 where Baton is better than a peer, whatever the metric. It is the
// median of the ratios within each round, since the machine's speed drifts between rounds.
func advantage(m metric, ours, peer row) float64 {
	if m != rate {
		ours, peer = peer, ours
	}
	ratios := slices.Clone(ours.Rounds[m])
	for i := range ratios {
		ratios[i] /= peer.Rounds[m][i]
	}
	return median(ratios)
}

// comparison is a target, and how Baton did against the best of its peers.
type comparison struct {
	target
	title      string
	ours, peer row
	ratio      float64
	floor      row // has no rounds unless the floor was measured
}

func (rs results) comparisons() (all []comparison) {
	for _, t := range targets {
		r, ok := rs.find(t.store, t.shape)
		if !ok {
			continue
		}
		c := comparison{target: t, title: r.title(), ours: r.Rows[0]}
		for _, peer := range r.Rows {
			if peer.Contender == floorName {
				c.floor = peer
			}
			ratio := advantage(t.metric, c.ours, peer)
			if slices.Contains(t.against, peer.Contender) && (c.peer.Contender == "" || ratio < c.ratio) {
				c.peer, c.ratio = peer, ratio
			}
		}
		if c.peer.Contender != "" {
			all = append(all, c)
		}
	}
	return all
}

func (c comparison) met() bool       { return c.ratio >= c.goal }
func (c comparison) verdict() string { return verdict(c.met(), c.ratio, c.goal) }

// floorRatio returns how the floor did against the same peer, or "".
func (c comparison) floorRatio() string {
	if c.floor.Rounds == nil || c.metric != rate || c.peer.Contender == unguardedName {
		return ""
	}
	return times(advantage(rate, c.floor, c.peer))
}

func (c comparison) figure() string {
	if c.metric == rate {
		return c.shape + " rate"
	}
	return c.shape + " p99 wait"
}

// verdict says whether a goal is met, and by what percentage of that goal.
func verdict(met bool, got, goal float64) string {
	word, distance := "MISSED", 100*math.Abs(got-goal)/goal
	if met {
		word = "met"
	}
	switch {
	case goal == 0:
		return word
	case distance < 1:
		return word + " by under 1%"
	}
	return fmt.Sprintf("%s by %.0f%%", word, distance)
}

func times(ratio float64) string { return fmt.Sprintf("%.2fx", ratio) }
