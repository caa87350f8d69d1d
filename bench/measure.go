package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/baton/baton/internal/storeurl"
	"github.com/baton/baton/internal/workload"
)

// measure is one thing that the benchmark measures, as -shapes names it.
type measure struct {
	id   string
	only string // the store, unless it is taken on all
	take func(*trial)
}

var measures = []measure{
	{id: "solo", take: func(t *trial) { t.shape(workload.Solo) }},
	{id: "spread", take: func(t *trial) { t.shape(workload.Spread) }},
	{id: "hot", take: func(t *trial) { t.shape(workload.Hot) }},
	{id: "open-transaction", take: (*trial).openTransaction, only: "postgres"},
	{id: "requests", take: (*trial).requests},
	{id: "handover", take: (*trial).handOver},
	{id: "crowd", take: (*trial).crowds},
	{id: "sale", take: func(t *trial) { t.sale(direct) }, only: "redis"},
	{id: "sale-1ms", take: (*trial).delayedSale, only: "redis"},
	{id: "run", take: (*trial).runCommand, only: "redis"},
	{id: "gateway", take: (*trial).gateway, only: "redis"},
	{id: "held", take: (*trial).held, only: "redis"},
}

func (m measure) suits(st store) bool { return m.only == "" || m.only == st.id }

// trial is one measure being taken on one site.
type trial struct {
	*scope
	*config
	*site
	record *record
}

// direct is how every contender connects, unless its requests are counted.
var direct storeurl.Dialer = new(net.Dialer).DialContext

// measureStore starts a deployment, and takes the chosen measures on it.
func (c *config) measureStore(ctx context.Context, st store, progress io.Writer) (got results, _ error) {
	chosen := slices.DeleteFunc(slices.Clone(measures), func(m measure) bool {
		return !slices.Contains(c.measures, m.id) || !m.suits(st)
	})
	if len(chosen) == 0 {
		return nil, nil
	}
	var errs []error
	note := func(what string, start time.Time, err error) {
		outcome := "done"
		if err != nil {
			outcome, errs = "failed", append(errs, fmt.Errorf("%s %s: %w", st.id, what, err))
		}
		fmt.Fprintf(progress, "%s %s: %s after %.1fs\n", st.id, what, outcome, time.Since(start).Seconds())
	}
	start := time.Now()
	err := within(ctx, func(s *scope) {
		at := st.start(s, c)
		conditions := c.conditions(at.ready(s))
		note("start", start, nil)
		for _, m := range chosen {
			r, start := record{Store: st.id, Measure: m.id, Conditions: conditions}, time.Now()
			err := within(ctx, func(s *scope) { m.take(&trial{s, c, at, &r}) })
			if ctx.Err() != nil {
				return
			}
			note(m.id, start, err)
			if err == nil {
				got = append(got, r)
			}
		}
	})
	if err != nil {
		note("start", start, err)
	}
	return got, errors.Join(errs...)
}

// shape measures every contender under one shape of load.
func (t *trial) shape(shape workload.Shape) {
	contenders := append(t.contenders(), t.floor...)
	if !shape.OneName {
		contenders = append(contenders, t.uncontended...)
	}
	t.compare(contenders, shape, t.warmUp())
}

// openTransaction measures solo after a long stretch in which PostgreSQL could remove
// no dead row, because a transaction is open in another database.
func (t *trial) openTransaction() {
	tx, err := t.other.Open(t).BeginTx(t.ctx, nil)
	t.check(err)
	defer func() { _ = tx.Rollback() }()
	_, err = tx.Exec("SELECT txid_current()")
	t.check(err)
	t.compare(t.contenders()[:2], workload.Solo, 20*t.duration)
}

// compare has the contenders take turns. Each round has a different order, so
// that neither drift nor a predecessor's leftovers favour any of them.
func (t *trial) compare(contenders []contender, shape workload.Shape, warmUp time.Duration) {
	var loads []*workload.Load
	for _, c := range contenders {
		load := t.load(c, shape, direct)
		t.round(c, load, warmUp)
		loads = append(loads, load)
		t.record.Rows = append(t.record.Rows, row{Contender: c.name})
	}
	if shape == workload.Solo {
		t.pin()
	}
	rounds, duration := t.rounds, t.duration
	// The machine's speed changes less within a short round. On a hot name, such a round
	// would cut the longest waits short.
	if !shape.OneName && !t.quick {
		rounds, duration = 5*rounds, duration/5
	}
	order := mathrand.New(mathrand.NewPCG(1, 2))
	for range rounds {
		for _, i := range order.Perm(len(contenders)) {
			t.record.add(contenders[i].name, figuresOf(t.round(contenders[i], loads[i], duration)))
		}
	}
	for _, row := range t.record.Rows {
		if row.median(rate) == 0 && !t.quick {
			t.Fatalf("%s: most rounds had no grant; raise -duration", row.Contender)
		}
	}
	t.profile(func(d time.Duration) { t.round(contenders[0], loads[0], d) })
}

// warmUp returns how long a contender runs before it is measured: long enough to
// open connections, prepare statements and load scripts.
func (t *trial) warmUp() time.Duration {
	if t.jit {
		return 3 * t.duration
	}
	return t.duration / 2
}

// load connects a contender's clients, for names that no other load has.
func (t *trial) load(c contender, shape workload.Shape, dial storeurl.Dialer) *workload.Load {
	load, err := workload.New(shape, rand.Text()[:6]+"-", func() (workload.Client, error) { return c.connect(t.scope, dial), nil })
	t.check(err)
	return load
}

func (t *trial) round(c contender, load *workload.Load, d time.Duration) workload.Result {
	runtime.GC() // nobody pays for another's garbage
	result, err := load.Run(t.ctx, d)
	if err != nil {
		t.Fatalf("%s: %w", c.name, err)
	}
	return result
}

// profile runs a further round if profiles are wanted, since a profiled one is
// slower than it should be.
func (t *trial) profile(round func(time.Duration)) {
	if t.profiles == "" {
		return
	}
	t.check(os.MkdirAll(t.profiles, 0o755))
	file, err := os.Create(filepath.Join(t.profiles, t.record.Store+"-"+t.record.Measure+".prof"))
	t.check(err)
	defer file.Close()
	t.check(pprof.StartCPUProfile(file))
	defer pprof.StopCPUProfile()
	round(3 * t.duration)
}
