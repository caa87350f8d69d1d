package gateway

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"math"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	modeMutex     = "mutex"
	modeShared    = "shared"
	modeSemaphore = "semaphore"
)

// terms are what a claim asks for. A repeated PUT must have the same terms.
type terms struct {
	name, mode, owner string
	limit, weight     int
	ttl               time.Duration
	try               bool
	tick              time.Time // zero unless the claim is for a run of Once
}

// request is a PUT or a renewal.
type request struct {
	id       string
	received time.Time
	block    time.Duration
	renewal  bool
}

// fields maps each field that a body may have to the variable that takes its value.
type fields map[string]any

// claimBody is the body of a PUT.
type claimBody struct {
	terms
	ttlMillis, blockMillis int64
	tickText               *string
}

func (b *claimBody) fields() fields {
	return fields{
		"name": &b.name, "mode": &b.mode, "limit": &b.limit, "weight": &b.weight, "ttl_ms": &b.ttlMillis,
		"owner": &b.owner, "try": &b.try, "tick": &b.tickText, "block_ms": &b.blockMillis,
	}
}

// renewalBody is the body of a renewal.
type renewalBody struct{ blockMillis int64 }

func (b *renewalBody) fields() fields { return fields{"block_ms": &b.blockMillis} }

// parseClaim reads the body of a PUT. It leaves to the library the checks of
// the name, the owner, and the ranges of the numbers and the tick.
func parseClaim(body []byte) (t terms, block time.Duration, err error) {
	b := claimBody{terms: terms{mode: modeMutex, weight: 1}, ttlMillis: defaultTTL.Milliseconds()}
	if err := decode(body, b.fields()); err != nil {
		return t, 0, err
	}
	switch {
	case b.name == "":
		return t, 0, badRequest(`the field "name" is required`)
	case b.mode != modeMutex && b.mode != modeShared && b.mode != modeSemaphore:
		return t, 0, badRequest(`the field "mode" is %.40q; it must be "mutex", "shared" or "semaphore"`, b.mode)
	case b.mode == modeSemaphore && b.limit == 0:
		return t, 0, badRequest(`a semaphore needs the field "limit", of 1 or more`)
	case b.mode != modeSemaphore && (b.limit != 0 || b.weight != 1):
		return t, 0, badRequest(`the fields "limit" and "weight" need "mode": "semaphore"`)
	case b.mode != modeMutex && b.tickText != nil:
		return t, 0, badRequest(`the field "tick" needs "mode": "mutex"`)
	case b.ttlMillis < minTTL.Milliseconds() || b.ttlMillis > maxTTL.Milliseconds():
		return t, 0, badRequest(`the field "ttl_ms" is %d; it must be from %d to %d`, b.ttlMillis, minTTL.Milliseconds(), maxTTL.Milliseconds())
	}
	b.ttl = time.Duration(b.ttlMillis) * time.Millisecond
	if b.tickText != nil {
		tick, err := time.Parse(time.RFC3339, *b.tickText)
		if err != nil || tick.UnixMilli() < 1 {
			return t, 0, badRequest(`the field "tick" is %.40q; it must be a time after 1970, such as "2026-01-02T15:04:05Z"`, *b.tickText)
		}
		b.tick = tick.UTC().Truncate(time.Millisecond)
	}
	block, err = blockOf(b.blockMillis)
	return b.terms, block, err
}

func parseRenewal(body []byte) (block time.Duration, err error) {
	var b renewalBody
	if err := decode(body, b.fields()); err != nil {
		return 0, err
	}
	return blockOf(b.blockMillis)
}

func blockOf(millis int64) (time.Duration, error) {
	if millis < 0 {
		return 0, badRequest(`the field "block_ms" is %d; it must be 0 or more`, millis)
	}
	return time.Duration(min(millis, math.MaxInt32)) * time.Millisecond, nil
}

// decode reads a JSON object into the variables of its fields. An empty body
// counts as an empty object, and null as a field that is left out.
func decode(body []byte, into fields) error {
	if len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	var object map[string]json.RawMessage
	if err := json.Unmarshal(body, &object); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return badRequest("the body is not valid JSON: %v, at byte %d", syntax, syntax.Offset)
		}
		return badRequest("the body must be a JSON object")
	}
	for name, value := range object {
		variable, known := into[name]
		if !known {
			return badRequest("unknown field %.40q; the fields are %s", name, strings.Join(slices.Sorted(maps.Keys(into)), ", "))
		}
		if err := json.Unmarshal(value, variable); err != nil {
			return badRequest("the field %q must be %s", name, describe(variable))
		}
		if text, ok := variable.(*string); ok && repaired(value, *text) {
			return badRequest("the field %q is not valid UTF-8", name)
		}
	}
	return nil
}

func describe(variable any) string {
	switch variable.(type) {
	case *bool:
		return "true or false"
	case *int, *int64:
		return "a whole number"
	}
	return "a string"
}

// repaired reports whether the JSON decoder has put U+FFFD in place of invalid
// bytes or half of a surrogate pair. That would make two different names one.
func repaired(raw []byte, text string) bool {
	const replacement = string(utf8.RuneError)
	decoded := strings.Count(text, replacement)
	if decoded == 0 {
		return false
	}
	source := strings.ToLower(strings.ReplaceAll(string(raw), `\\`, ""))
	return !utf8.Valid(raw) || decoded > strings.Count(source, replacement)+strings.Count(source, `\ufffd`)
}

var claimID = regexp.MustCompile(`^[A-Za-z0-9_-]{16,64}$`)

// read returns the claim id, the query and the body of a request. The query may
// have only the given parameters.
func read(w http.ResponseWriter, r *http.Request, parameters ...string) (id string, query url.Values, body []byte, err error) {
	if id = r.PathValue("id"); !claimID.MatchString(id) {
		return "", nil, nil, badRequest("the claim id must be 16 to 64 random characters of A-Z, a-z, 0-9, _ and -")
	}
	if query, err = url.ParseQuery(r.URL.RawQuery); err != nil {
		return "", nil, nil, badRequest("the query is not percent-encoded: %v", err)
	}
	for name := range query {
		if !slices.Contains(parameters, name) {
			return "", nil, nil, badRequest("unknown query parameter %.40q", name)
		}
	}
	body, err = readBody(w, r)
	// The id outlives the request, and must not keep the whole request line in memory.
	return strings.Clone(id), query, body, err
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	switch {
	case r.ContentLength == 0:
		return nil, nil
	case r.ContentLength > maxBody:
		w.Header().Set("Connection", "close") // or else the server would wait for the body
		return nil, errTooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, errTooLarge
	}
	if err != nil {
		return nil, badRequest("the body could not be read: %v", err)
	}
	return body, nil
}
