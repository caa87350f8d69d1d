// Package promtext writes metrics in Prometheus's text format.
package promtext

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

var (
	helpEscaper  = strings.NewReplacer(`\`, `\\`, "\n", `\n`)
	labelEscaper = strings.NewReplacer(`\`, `\\`, "\n", `\n`, `"`, `\"`)
)

// Page collects the answer to one scrape. The zero value is an empty page.
// Start a metric with Gauge or Counter, then add each of its values with Sample.
type Page struct {
	text   bytes.Buffer
	metric string
}

// Gauge starts a metric whose values can rise and fall.
func (p *Page) Gauge(name, help string) { p.start(name, "gauge", help) }

// Counter starts a metric whose values only rise. Its name should end in _total.
func (p *Page) Counter(name, help string) { p.start(name, "counter", help) }

func (p *Page) start(name, kind, help string) {
	p.metric = name
	fmt.Fprintf(&p.text, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, helpEscaper.Replace(help), kind)
}

// Sample adds a value to the metric that was started last. The labels are
// pairs of a name and a value, and the value may be any text.
func (p *Page) Sample(value float64, labels ...string) {
	p.text.WriteString(p.metric)
	var pairs []string
	for i := 0; i < len(labels); i += 2 {
		pairs = append(pairs, labels[i]+`="`+labelEscaper.Replace(strings.ToValidUTF8(labels[i+1], "\uFFFD"))+`"`)
	}
	if len(pairs) > 0 {
		p.text.WriteString("{" + strings.Join(pairs, ",") + "}")
	}
	p.text.WriteString(" " + strconv.FormatFloat(value, 'f', -1, 64) + "\n")
}

// Send writes the page as the body of an HTTP response.
func (p *Page) Send(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = w.Write(p.text.Bytes()) // it fails only if the scraper has gone
}
