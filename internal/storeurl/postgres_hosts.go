package storeurl

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

// hostPause is how long one host is tried before the next one is tried as well,
// and how long a host that has refused is left alone.
const hostPause = 250 * time.Millisecond

// postgresHosts connects to whichever host of a URL accepts first. pgx alone
// tries them in turn, so that one which hangs hides those after it.
type postgresHosts struct {
	addrs      []string
	connectors []driver.Connector
	preferred  atomic.Int64 // the index of the host that last accepted
}

// newPostgresHosts splits a configuration into one for each host. A host has
// two entries in it if sslmode lets pgx try both with and without TLS.
func newPostgresHosts(config *pgx.ConnConfig) *postgresHosts {
	h := new(postgresHosts)
	var configs []*pgx.ConnConfig
	first := &pgconn.FallbackConfig{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}
	for _, entry := range append([]*pgconn.FallbackConfig{first}, config.Fallbacks...) {
		addr := net.JoinHostPort(entry.Host, strconv.Itoa(int(entry.Port)))
		if i := slices.Index(h.addrs, addr); i >= 0 {
			configs[i].Fallbacks = append(configs[i].Fallbacks, entry)
			continue
		}
		one := config.Copy()
		one.Host, one.Port, one.TLSConfig, one.Fallbacks = entry.Host, entry.Port, entry.TLSConfig, nil
		h.addrs, configs = append(h.addrs, addr), append(configs, one)
	}
	for _, one := range configs {
		if len(configs) > 1 && one.ValidateConnect == nil {
			one.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
		}
		h.connectors = append(h.connectors, stdlib.GetConnector(*one))
	}
	return h
}

func (h *postgresHosts) String() string { return strings.Join(h.addrs, ",") }

func (h *postgresHosts) Driver() driver.Driver { return h.connectors[0].Driver() }

// attempt is the result of one try to connect to the host with an index.
type attempt struct {
	host int
	conn driver.Conn
	err  error
}

// Connect fails once every host has failed. Until then it goes on trying those
// that have, because a standby may be promoted while the old primary hangs.
func (h *postgresHosts) Connect(ctx context.Context) (driver.Conn, error) {
	if len(h.connectors) == 1 {
		return h.connectors[0].Connect(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	attempts, errs := make(chan attempt), make([]error, len(h.connectors))
	first, started := int(h.preferred.Load()), 0
	for {
		var stagger <-chan time.Time
		if started < len(h.connectors) {
			go h.keepTrying(ctx, (first+started)%len(h.connectors), attempts)
			started, stagger = started+1, time.After(hostPause)
		}
		select {
		case <-stagger:
		case <-ctx.Done():
			return nil, h.failure(errs, ctx.Err())
		case a := <-attempts:
			if a.err == nil {
				h.preferred.Store(int64(a.host))
				return a.conn, nil
			}
			if refusesLogin(a.err) {
				return nil, a.err
			}
			if errs[a.host] = a.err; !slices.Contains(errs, nil) {
				return nil, h.failure(errs, nil)
			}
		}
	}
}

func (h *postgresHosts) keepTrying(ctx context.Context, host int, attempts chan<- attempt) {
	for {
		conn, err := h.connectors[host].Connect(ctx)
		select {
		case attempts <- attempt{host, conn, err}:
		case <-ctx.Done():
			if err == nil {
				_ = conn.Close() // another host was faster
			}
			return
		}
		if err == nil {
			return
		}
		select {
		case <-time.After(hostPause):
		case <-ctx.Done():
			return
		}
	}
}

// failure returns the hosts' errors together. Those that have none yet get silence.
func (h *postgresHosts) failure(errs []error, silence error) error {
	for i, err := range errs {
		if err == nil {
			errs[i] = fmt.Errorf("%s does not answer: %w", h.addrs[i], silence)
		}
	}
	return errors.Join(errs...)
}

// refusesLogin reports whether a server has refused the password, the database
// or the right to connect to it. Its standbys would say the same.
func refusesLogin(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains([]string{"28P01", "3D000", "42501"}, pgErr.Code)
}
