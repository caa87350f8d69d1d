//go:build unix

package torture

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/rpc"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/storeurl"
	"github.com/baton/baton/internal/testkit/history"
)

const (
	workersPerClient = 3
	reportEvery      = 200 * time.Millisecond
)

// ServeAsClient returns at once, unless [Run] started this process. It then
// does a client's work, and exits. If wrap is not nil, the client uses the
// store that it returns.
func ServeAsClient(wrap func(baton.Store) baton.Store) {
	env := os.Getenv(settingsVar)
	if env == "" {
		return
	}
	c := &client{}
	exitOn(json.Unmarshal([]byte(env), &c.settings))
	c.connect(wrap)
	c.serve()
	os.Exit(0)
}

// exitOn ends a client whose own machinery has failed, which fails the run.
func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "torture client:", err)
		os.Exit(1)
	}
}

// client is a client process.
type client struct {
	settings
	runner *rpc.Client
	log    *history.Recorder
	locks  *baton.Client
	routes sync.Map // a proxy's address for each server's
	ops    atomic.Int64
	orders atomic.Pointer[Orders]
}

func (c *client) connect(wrap func(baton.Store) baton.Store) {
	var err error
	c.runner, err = rpc.Dial("tcp", c.Runner)
	exitOn(err)
	c.log, err = history.NewRecorder(c.Dir, c.Name)
	exitOn(err)
	store, _, err := storeurl.Store(c.URL, c.dial) // the handle ends with the process
	exitOn(err)
	if wrap != nil {
		store = wrap(store)
	}
	log := slog.New(slog.NewTextHandler(notes{c}, nil))
	c.locks, err = baton.New(store, baton.WithTTL(ttl), baton.WithOwner(c.Name), baton.WithLogger(log))
	exitOn(err)
}

// dial reaches every server, also one that the client discovers, through the
// runner's proxies.
func (c *client) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	via, known := c.routes.Load(addr)
	if !known {
		var proxy string
		exitOn(c.runner.Call("Runner.Route", addr, &proxy))
		via, _ = c.routes.LoadOrStore(addr, proxy)
	}
	return new(net.Dialer).DialContext(ctx, network, via.(string))
}

func (c *client) serve() {
	c.report(working)
	var workers sync.WaitGroup
	for i := range uint64(workersPerClient) {
		workers.Go((&worker{client: c, dice: rand.New(rand.NewPCG(c.Seed, i))}).work)
	}
	c.stay(working)
	workers.Wait()
	c.stay(idle)
	if err := c.locks.Close(); err != nil {
		c.record(history.Event{Kind: history.Note, Text: err.Error()})
	}
	exitOn(c.log.Close())
	// The runner may end the process as soon as it hears this.
	_ = c.runner.Call("Runner.Report", closed, new(Orders))
}

// stay takes orders until they are to go past the stage.
func (c *client) stay(stage Stage) {
	for c.report(stage).Stage <= stage {
		time.Sleep(reportEvery)
	}
}

func (c *client) report(stage Stage) (orders Orders) {
	exitOn(c.runner.Call("Runner.Report", stage, &orders))
	c.orders.Store(&orders)
	return orders
}

// record fills in the client, and the time unless it is set, which it returns.
func (c *client) record(e history.Event) history.Time {
	if e.Client = c.Name; e.At == 0 {
		e.At = history.Now()
	}
	c.log.Record(e)
	return e.At
}

// notes puts the library's log in the history.
type notes struct{ *client }

func (n notes) Write(line []byte) (int, error) {
	_, text, _ := strings.Cut(strings.TrimSpace(string(line)), " msg=")
	n.record(history.Event{Kind: history.Note, Text: strings.ReplaceAll(text, `"`, "'")})
	return len(line), nil
}
