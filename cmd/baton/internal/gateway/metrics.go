package gateway

import (
	"errors"
	"net/http"
	"strconv"
	"sync/atomic"

	"github.com/baton/baton"
	"github.com/baton/baton/cmd/baton/internal/promtext"
)

// responseCounts counts responses by their HTTP status.
type responseCounts [600]atomic.Int64

func (r *responseCounts) add(status int) { r[status].Add(1) }

const (
	endedSilent = "silent"
	endedFailed = "failed"
)

var endingLabels = []string{string(released), string(busy), string(skipped), string(lost), endedSilent, endedFailed}

// endingLabel says how a claim ended. It tells a caller that fell silent from a
// lease that the library lost, though the caller is told "lost" for both.
func endingLabel(c *claim) string {
	switch {
	case errors.Is(c.stopReason, errSilent) && (c.lease == nil || !errors.Is(c.lease.Err(), baton.ErrLost)):
		return endedSilent
	case c.outcome.err != nil:
		return endedFailed
	}
	return string(c.outcome.state)
}

// metrics shows no names, which are unbounded, and no ids, which are secret.
func (g *Gateway) metrics(w http.ResponseWriter, _ *http.Request) {
	var page promtext.Page
	g.claims.describe(&page)
	page.Gauge("baton_gateway_connections", "Open connections from callers.")
	page.Sample(float64(g.connections.Load()))
	page.Counter("baton_gateway_refused_connections_total", "Connections that were closed for being over the limit.")
	page.Sample(float64(g.refused.Load()))
	page.Counter("baton_gateway_responses_total", "Responses other than this page, by HTTP status.")
	for status := range g.responses {
		if n := g.responses[status].Load(); n > 0 {
			page.Sample(float64(n), "code", strconv.Itoa(status))
		}
	}
	page.Send(w)
}

func (t *table) describe(page *promtext.Page) {
	t.mu.Lock()
	defer t.mu.Unlock()
	granted := 0
	for _, c := range t.live {
		if c.lease != nil {
			granted++
		}
	}
	page.Gauge("baton_gateway_claims", "Claims that wait or hold.")
	page.Sample(float64(len(t.live)-granted), "state", string(waiting))
	page.Sample(float64(granted), "state", string(held))
	page.Gauge("baton_gateway_max_claims", "The limit on claims.")
	page.Sample(float64(t.maxClaims))
	page.Counter("baton_gateway_grants_total", "Claims that were granted.")
	page.Sample(float64(t.grants))
	page.Counter("baton_gateway_ended_claims_total", "Claims that have ended, by how.")
	for _, label := range endingLabels {
		page.Sample(float64(t.endings[label]), "outcome", label)
	}
}
