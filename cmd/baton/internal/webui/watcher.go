package webui

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/cmd/baton/internal/view"
	"github.com/baton/baton/internal/seam"
)

const (
	scanEvery   = 500 * time.Millisecond
	scanTimeout = 5 * time.Second

	// These bound the memory here, and the work of the browser.
	maxNames     = 2000
	maxClaims    = 50 // of one name
	maxHandOvers = 1000
)

// state is all that the page shows. It is not changed once it is published.
type state struct {
	Store     string     `json:"store"`
	Prefix    string     `json:"prefix"`
	Now       time.Time  `json:"now"`
	Started   time.Time  `json:"started"`
	Scanned   time.Time  `json:"scanned,omitzero"` // when the store last answered
	Error     string     `json:"error,omitempty"`
	Truncated bool       `json:"truncated"`
	Locks     []lock     `json:"locks"`
	HandOvers []handOver `json:"hand_overs"` // oldest first
}

// lock is a name with its first claims, and the counts of all of them.
type lock struct {
	view.Status
	Holding int `json:"holding"`
	Waiting int `json:"waiting"`
}

// handOver is a change of a name's holders between two scans.
type handOver struct {
	At   time.Time    `json:"at"`
	Name string       `json:"name"`
	From []view.Claim `json:"from,omitempty"`
	To   []view.Claim `json:"to,omitempty"`
}

// watcher scans the store once for all browsers.
type watcher struct {
	locks *baton.Client
	mu    sync.Mutex
	state state
}

func newWatcher(locks *baton.Client, cfg Config) *watcher {
	return &watcher{locks: locks, state: state{
		Store: cfg.Store, Prefix: cfg.Prefix, Started: time.Now(), Locks: []lock{}, HandOvers: []handOver{},
	}}
}

func (w *watcher) current() state {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.state
	s.Now = time.Now()
	return s
}

func (w *watcher) run(ctx context.Context) error {
	for {
		s := w.current()
		locks, truncated, err := w.scan(ctx, s.Prefix)
		rest := scanEvery
		switch {
		case err == nil:
			s = s.next(locks, truncated)
			rest = max(rest, 4*time.Since(s.Now)) // a large store is left alone most of the time
		case s.Scanned.IsZero() && seam.IsPermanent(err):
			return err
		case errors.Is(err, context.DeadlineExceeded):
			s.Error = "no answer in " + scanTimeout.String()
		default:
			s.Error = err.Error()
		}
		w.mu.Lock()
		w.state = s
		w.mu.Unlock()
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(rest):
		}
	}
}

func (w *watcher) scan(ctx context.Context, prefix string) (locks map[string]lock, truncated bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	locks = map[string]lock{}
	for status, err := range w.locks.List(ctx, prefix) {
		switch {
		case err != nil && ctx.Err() != nil && len(locks) > 0, len(locks) == maxNames:
			return locks, true, nil
		case err != nil:
			return nil, false, err
		}
		l := lock{Status: view.Of(status)}
		l.Holding = len(l.Holders())
		l.Waiting = len(l.Claims) - l.Holding
		l.Claims = slices.Clone(l.Claims[:min(len(l.Claims), maxClaims)])
		locks[l.Name] = l
	}
	return locks, false, nil
}

// next returns the state after a scan that began at s.Now.
func (s state) next(locks map[string]lock, truncated bool) state {
	before := map[string]lock{}
	for _, l := range s.Locks {
		before[l.Name] = l
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(locks))
	slices.Sort(names)
	seen := slices.Clip(s.HandOvers)
	for _, name := range slices.Compact(names) {
		old, was := before[name]
		now, is := locks[name]
		if s.Scanned.IsZero() || (!was && s.Truncated) || (!is && truncated) {
			continue // one of the scans says nothing of this name
		}
		h := handOver{At: s.Now, Name: name, From: without(old.Holders(), now.Holders()), To: without(now.Holders(), old.Holders())}
		if len(h.From)+len(h.To) > 0 {
			seen = append(seen, h)
		}
	}
	s.HandOvers = seen[max(0, len(seen)-maxHandOvers):]
	s.Locks = slices.AppendSeq([]lock{}, maps.Values(locks))
	slices.SortFunc(s.Locks, func(a, b lock) int { return strings.Compare(a.Name, b.Name) })
	s.Scanned, s.Error, s.Truncated = s.Now, "", truncated
	return s
}

func without(claims, others []view.Claim) []view.Claim {
	return slices.DeleteFunc(claims, func(c view.Claim) bool {
		return slices.ContainsFunc(others, func(other view.Claim) bool { return other.ID == c.ID })
	})
}
