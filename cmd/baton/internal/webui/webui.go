// Package webui serves a live, read-only page of a store's locks and jobs, and
// the same facts as metrics for Prometheus.
package webui

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton/baton"
)

//go:embed page
var page embed.FS

// policy lets the page load nothing but its own files.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; frame-ancestors 'none'"

// Config says what the page shows, and to whom.
type Config struct {
	Store    string   // a label without credentials
	StoreURL string   // for the commands that the page offers; empty if the URL must not be shown
	Prefix   string   // of the names to watch
	Hosts    []string // by which the page may be reached, besides localhost and its own address
}

// Serve watches the store and serves the page until ctx ends. It shows an
// outage on the page, and returns only an error that waiting cannot cure.
func Serve(ctx context.Context, listener net.Listener, locks *baton.Client, cfg Config) error {
	w := newWatcher(locks, cfg)
	server := &http.Server{Handler: guard(cfg.Hosts, routes(w)), ReadHeaderTimeout: 10 * time.Second}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return w.run(ctx) })
	group.Go(func() error {
		<-ctx.Done()
		return server.Close()
	})
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return group.Wait()
}

func routes(w *watcher) http.Handler {
	files, _ := fs.Sub(page, "page") // fails only on a malformed name
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	mux.HandleFunc("GET /state.json", func(out http.ResponseWriter, _ *http.Request) { sendJSON(out, w.state()) })
	mux.HandleFunc("GET /metrics", func(out http.ResponseWriter, _ *http.Request) { w.metrics().Send(out) })
	mux.HandleFunc("GET /screen.json", func(out http.ResponseWriter, r *http.Request) {
		if query := r.URL.Query(); query.Get("name") != "" {
			sendJSON(out, w.detail(r.Context(), query.Get("name")))
		} else {
			sendJSON(out, w.overview(query.Get("q")))
		}
	})
	return mux
}

func sendJSON(out http.ResponseWriter, body any) {
	out.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(out).Encode(body) // it fails only if the browser has gone
}

// guard refuses a request for a host that is not ours. Otherwise any site could
// point its own name at this address, and read the page from a visitor's browser.
func guard(hosts []string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		named := func(name string) bool { return name != "" && strings.EqualFold(name, host) }
		if !named("localhost") && !slices.ContainsFunc(hosts, named) && !isOwnAddress(host, r) {
			http.Error(out, "This host name is not allowed. Start baton ui with --allow-host to allow it.", http.StatusForbidden)
			return
		}
		out.Header().Set("Content-Security-Policy", policy)
		out.Header().Set("X-Content-Type-Options", "nosniff")
		out.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(out, r)
	})
}

func isOwnAddress(host string, r *http.Request) bool {
	addr, err := netip.ParseAddr(host)
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return err == nil && (addr.IsLoopback() || addr.IsUnspecified() || addr == local.AddrPort().Addr().Unmap())
}
