package storeurl

import (
	"errors"
	"maps"
	"net/url"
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

	unverified bool // the URL has tls_verify=none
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
