package storeurl

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"maps"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/baton/baton/internal/seam"
)

// params reads a URL's query. An opener asks for each parameter that it knows,
// then calls err once, which also reports any that it did not ask for.
type params struct {
	values url.Values
	known  []string
	errs   []error
}

func parseParams(query string) (*params, error) {
	values, err := url.ParseQuery(query)
	if err != nil {
		return nil, errMalformed("query")
	}
	return &params{values: values}, nil
}

func (p *params) fail(format string, args ...any) {
	p.errs = append(p.errs, seam.Invalidf(format, args...))
}

func (p *params) text(name string) (value string, given bool) {
	p.known = append(p.known, name)
	if len(p.values[name]) > 1 {
		p.fail("the store URL gives %s more than once", name)
	}
	value, given = p.values.Get(name), p.values.Has(name)
	p.values.Del(name)
	return value, given
}

func (p *params) number(name string) (value int, given bool) {
	text, given := p.text(name)
	value, err := strconv.Atoi(text)
	if given && (err != nil || value < 0) {
		p.fail("%s=%q in the store URL must be a whole number, 0 or more", name, text)
	}
	return value, given
}

func (p *params) flag(name string) (value, given bool) {
	text, given := p.text(name)
	value, err := strconv.ParseBool(text)
	if given && err != nil {
		p.fail("%s=%q in the store URL must be true or false", name, text)
	}
	return value, given
}

func (p *params) duration(name string) (value time.Duration, given bool) {
	text, given := p.text(name)
	value, err := ParseDuration(text)
	if given && err != nil {
		p.fail("%s in the store URL: %v", name, err)
	}
	return value, given
}

// tls reads tls, tls_ca, tls_cert, tls_key and tls_server_name. It returns nil
// unless one of them, or the scheme, asks for TLS.
func (p *params) tls(byScheme bool) *tls.Config {
	on, given := p.flag("tls")
	ca, _ := p.text("tls_ca")
	cert, _ := p.text("tls_cert")
	key, _ := p.text("tls_key")
	serverName, _ := p.text("tls_server_name")
	implied := byScheme || ca+cert+key+serverName != ""
	if given && !on && implied {
		p.fail("the store URL has tls=false, yet the rest of it asks for TLS")
	}
	if !on && !implied {
		return nil
	}
	config := &tls.Config{ServerName: serverName}
	if ca != "" {
		config.RootCAs = x509.NewCertPool()
		if pem, err := os.ReadFile(ca); err != nil {
			p.fail("tls_ca: %v", err)
		} else if !config.RootCAs.AppendCertsFromPEM(pem) {
			p.fail("tls_ca: %s holds no PEM certificate", ca)
		}
	}
	if cert+key != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			p.fail("tls_cert and tls_key must name a PEM certificate and its key: %v", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}

func (p *params) err() error {
	known := "none"
	if len(p.known) > 0 {
		known = strings.Join(slices.Sorted(slices.Values(p.known)), ", ")
	}
	for _, name := range slices.Sorted(maps.Keys(p.values)) {
		p.fail("unknown parameter %q in the store URL; this store takes %s", name, known)
	}
	return errors.Join(p.errs...)
}
