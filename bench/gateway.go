package main

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// gatewayFigure is a figure that a benchmark of cmd/baton reports, and its target.
type gatewayFigure struct {
	benchmark, unit string // as go test prints them
	scale           float64
	metric          metric
	label           string
	goal            float64 // the least for a rate, and otherwise the most
}

var gatewayFigures = []gatewayFigure{
	{"ServeGrants", "grants/s", 1, rate, "grants a second from one client with 64 callers, each on its own name", 20_000},
	{"ServeLoneCycle", "µs-added", 1e3, added, "time added to a lone acquire and release", float64(300 * time.Microsecond)},
	{"ServeHeldClaims", "MiB", 1, "mib_held_claims", "MiB for 10,000 held claims on one connection", 100},
}

// gateway runs the benchmarks of baton serve. They are among the command's tests,
// which build the real binary, and they start a Redis of their own.
func (t *trial) gateway() {
	wanted, pattern := sized(t.config, gatewayFigures, gatewayFigures[:1]), sized(t.config, "BenchmarkServe", "BenchmarkServeGrants")
	out, err := exec.CommandContext(t.ctx, "go", "test", "-C", filepath.Join(t.root, "test"), "-run", "^$", "-bench", pattern,
		"-benchtime", t.duration.String(), "-count", strconv.Itoa(t.rounds), "./command").CombinedOutput()
	if err != nil {
		t.Fatalf("go test: %w\n%s", err, out)
	}
	for _, f := range wanted {
		lines := regexp.MustCompile(`(?m)^Benchmark`+f.benchmark+`\b.*\s(\S+) `+f.unit).FindAllSubmatch(out, -1)
		if lines == nil {
			t.Fatalf("go test printed no %s for %s:\n%s", f.unit, f.benchmark, strings.TrimSpace(string(out)))
		}
		for _, line := range lines {
			value, err := strconv.ParseFloat(string(line[1]), 64)
			t.check(err)
			t.record.add(batonName, figures{f.metric: max(value, 0) * f.scale})
		}
	}
}

func (rs results) gatewayTable() table {
	t := table{title: "The gateway, on Redis", head: []string{"Figure", "baton serve", "Target", "Verdict"}}
	r, _ := rs.find("redis", "gateway")
	for _, ours := range r.Rows {
		for _, f := range gatewayFigures {
			if len(ours.Rounds[f.metric]) == 0 {
				continue // -quick takes only the first
			}
			got := ours.median(f.metric)
			bound, met := "at most ", got <= f.goal
			if f.metric == rate {
				bound, met = "at least ", got >= f.goal
			}
			t.add(f.label, ours.format(f.metric), bound+f.metric.format(f.goal), verdict(met, got, f.goal))
		}
	}
	return t
}
