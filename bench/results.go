package main

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/baton/baton/internal/workload"
)

// metric names a figure in the saved results.
type metric string

const (
	rate          metric = "grants_per_second"
	p50           metric = "wait_p50_ns"
	p99           metric = "wait_p99_ns"
	longest       metric = "wait_max_ns"
	perIdleWaiter metric = "requests_per_idle_waiter_second"
	shortQueue    metric = "short_queue"
	longQueue     metric = "long_queue"
	shortHandOver metric = "short_hand_over_ns"
	longHandOver  metric = "long_hand_over_ns"
	heldLeases    metric = "leases"
	bytesEach     metric = "bytes_each"
	goroutines    metric = "goroutines"
	lost          metric = "lost"
	added         metric = "added_ns"

	freeNameP50       metric = "free_name_p50_ns"
	freeNameLongest   metric = "free_name_max_ns"
	freeAfterwards    metric = "free_afterwards_ns"
	busyErrors        metric = "busy"
	unavailableErrors metric = "unavailable"
	otherErrors       metric = "other_errors"
)

func perGrant(shape workload.Shape) metric { return metric("requests_per_grant_" + shape.Name) }

func (m metric) format(value float64) string {
	if strings.HasSuffix(string(m), "_ns") {
		return workload.FormatDuration(time.Duration(value))
	}
	return workload.FormatNumber(value)
}

// figures are those of one round.
type figures map[metric]float64

func figuresOf(result workload.Result) figures {
	return figures{rate: result.Rate, p50: float64(result.P50), p99: float64(result.P99), longest: float64(result.Max)}
}

// results has at most one record for each store and measure.
type results []record

// record is one measure on one store. A later run replaces all of it, so that
// Baton is only ever compared with peers that were measured in the same run.
type record struct {
	Store      string     `json:"store"`
	Measure    string     `json:"measure"`
	Conditions conditions `json:"conditions"`
	Rows       []row      `json:"rows"` // Baton's first; in a crowd, one for each number of callers
}

type row struct {
	Contender string               `json:"contender"`
	Rounds    map[metric][]float64 `json:"rounds"`
}

type conditions struct {
	Machine string `json:"machine"`
	Peers   string `json:"peers"`
	Server  string `json:"server"`
	Command string `json:"command"`
	Date    string `json:"date"`
}

func median(values []float64) float64 {
	return workload.Median(values, func(v float64) float64 { return v })
}

func (r row) median(m metric) float64 { return median(r.Rounds[m]) }
func (r row) format(m metric) string  { return m.format(r.median(m)) }

// highest returns the highest value of the rounds, for a figure that no round may exceed.
func (r row) highest(m metric) float64 { return slices.Max(r.Rounds[m]) }

// span returns the lowest and highest value of the rounds.
func (r row) span(m metric) string {
	return m.format(slices.Min(r.Rounds[m])) + " to " + m.format(slices.Max(r.Rounds[m]))
}

func (r *record) add(contender string, round figures) {
	i := slices.IndexFunc(r.Rows, func(row row) bool { return row.Contender == contender })
	if i < 0 {
		i, r.Rows = len(r.Rows), append(r.Rows, row{Contender: contender})
	}
	if r.Rows[i].Rounds == nil {
		r.Rows[i].Rounds = map[metric][]float64{}
	}
	for m, value := range round {
		r.Rows[i].Rounds[m] = append(r.Rows[i].Rounds[m], value)
	}
}

func (rs results) find(store, measure string) (record, bool) {
	for _, r := range rs {
		if r.Store == store && r.Measure == measure {
			return r, true
		}
	}
	return record{}, false
}

// merge returns the records of both in the order of a full run, preferring newer's.
func (rs results) merge(newer results) (merged results) {
	both := slices.Concat(newer, rs)
	for _, st := range stores {
		for _, m := range measures {
			if r, ok := both.find(st.id, m.id); ok {
				merged = append(merged, r)
			}
		}
	}
	return merged
}

func (r record) title() string {
	return stores[slices.IndexFunc(stores, func(st store) bool { return st.id == r.Store })].title
}

func (c *config) conditions(server string) conditions {
	model := "unknown processor"
	info, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	if match := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); match != nil {
		model = string(match[1])
	}
	return conditions{
		Machine: fmt.Sprintf("%s, %d CPUs, %s/%s, %s, %s", model, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), pinning),
		Peers:   peerVersions(),
		Server:  server,
		Command: c.command,
		Date:    time.Now().UTC().Format(time.DateOnly),
	}
}

func peerVersions() string {
	library := regexp.MustCompile(`/(redsync|redislock|rueidis|go-redis|go-zookeeper|pgx|go-sql-driver)\b|/(etcd)/client/v3$`)
	var versions []string
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if match := library.FindStringSubmatch(module.Path); match != nil {
				versions = append(versions, cmp.Or(match[1], match[2])+" "+module.Version)
			}
		}
	}
	return strings.Join(versions, ", ")
}
