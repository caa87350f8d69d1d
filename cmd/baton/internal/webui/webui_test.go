package webui

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/seam"
	"github.com/baton/baton/store/memstore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// site is the page, served for a store that the test can take down.
type site struct {
	t     *testing.T
	url   string
	locks *baton.Client
	down  atomic.Bool
	stop  context.CancelFunc
}

type breakable struct {
	seam.Driver
	down *atomic.Bool
}

func (d breakable) List(ctx context.Context, prefix string) iter.Seq2[seam.Queue, error] {
	if d.down.Load() {
		return func(yield func(seam.Queue, error) bool) { yield(seam.Queue{}, errors.New("connection refused")) }
	}
	return d.Driver.List(ctx, prefix)
}

func serve(t *testing.T, cfg Config) *site {
	s := &site{t: t}
	var err error
	s.locks, err = baton.New(seam.NewStore(func(env seam.Env) (seam.Driver, error) {
		driver, err := seam.Open(memstore.New(), env)
		return breakable{driver, &s.down}, err
	}))
	s.ok(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.ok(err)
	ctx, stop := context.WithCancel(t.Context())
	s.url, s.stop = "http://"+listener.Addr().String(), stop
	served := make(chan error)
	go func() { served <- Serve(ctx, listener, s.locks, cfg) }()
	t.Cleanup(func() { s.ok(errors.Join(<-served, s.locks.Close())) })
	return s
}

func (s *site) ok(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) hold(name, owner string) *baton.Lease {
	s.t.Helper()
	lease, err := s.locks.Mutex(name, baton.WithOwner(owner)).TryAcquire(s.t.Context())
	s.ok(err)
	return lease
}

func TestOnlyReadsForItsOwnHostsAreServed(t *testing.T) {
	s := serve(t, Config{Hosts: []string{"", "locks.example"}})
	for request, want := range map[string]int{
		"GET 127.0.0.1 /":                   http.StatusOK,
		"GET LOCALHOST:8000 /state.json":    http.StatusOK,
		"GET [::1]:8000 /":                  http.StatusOK,
		"GET locks.example /":               http.StatusOK,
		"GET other.example /":               http.StatusForbidden,
		"GET localhost.example /state.json": http.StatusForbidden,
		"GET 127.0.0.1.example /state.json": http.StatusForbidden,
		"GET 192.0.2.1 /":                   http.StatusForbidden,
		"POST localhost /state.json":        http.StatusMethodNotAllowed,
		"DELETE localhost /":                http.StatusMethodNotAllowed,
		"GET localhost /webui.go":           http.StatusNotFound,
	} {
		words := strings.Fields(request)
		r, err := http.NewRequestWithContext(t.Context(), words[0], s.url+words[2], nil)
		s.ok(err)
		r.Host, r.Close = words[1], true // the header only; the connection is to the test's server
		response, err := http.DefaultClient.Do(r)
		s.ok(err)
		s.ok(response.Body.Close())
		if response.StatusCode != want {
			t.Errorf("%s gives %d; want %d", request, response.StatusCode, want)
		}
	}
}

func TestLargeStoreIsCutShortWithoutFalseHandOvers(t *testing.T) {
	s := serve(t, Config{Prefix: "none"})
	for i := range maxNames + 1 {
		s.hold(fmt.Sprint("n", i), "a")
	}
	w := newWatcher(s.locks, Config{})
	state := w.current()
	for _, name := range []string{"a", "b"} { // each pushes another name off the end
		locks, truncated, err := w.scan(t.Context(), "")
		s.ok(err)
		state = state.next(locks, truncated)
		s.hold(name, "a")
	}
	if !state.Truncated || len(state.Locks) != maxNames || len(state.HandOvers) != 0 {
		t.Errorf("truncated: %t, with %d names and hand-overs %+v", state.Truncated, len(state.Locks), state.HandOvers)
	}
}
