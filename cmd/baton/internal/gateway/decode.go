package gateway

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"
)

// decode reads a JSON object into the struct that into points to. An empty body
// counts as an empty object, and null as a field that is left out. It reads all the
// fields that it can, and its error names one that it could not.
func decode(body []byte, into any) (err error) {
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
	fields := fieldsOf(into)
	for name, value := range object {
		switch field, known := fields[name]; {
		case !known && err == nil:
			err = badRequest("unknown field %.40q; the fields are %s", name, strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		case known:
			err = cmp.Or(err, decodeField(name, value, field))
		}
	}
	return err
}

// fieldsOf returns the fields of the struct that body points to, by their names in JSON.
func fieldsOf(body any) map[string]reflect.Value {
	value, fields := reflect.ValueOf(body).Elem(), map[string]reflect.Value{}
	for _, field := range reflect.VisibleFields(value.Type()) {
		if name := field.Tag.Get("json"); name != "" {
			fields[name] = value.FieldByIndex(field.Index)
		}
	}
	return fields
}

func decodeField(name string, value []byte, field reflect.Value) error {
	if err := json.Unmarshal(value, field.Addr().Interface()); err != nil {
		return badRequest("the field %q must be %s", name, describe(field.Type()))
	}
	texts, _ := reflect.TypeAssert[[]string](field)
	if field.Kind() == reflect.String {
		texts = []string{field.String()}
	}
	if repaired(value, strings.Join(texts, "")) {
		return badRequest("the field %q is not valid UTF-8", name)
	}
	return nil
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Pointer:
		return describe(t.Elem())
	case reflect.Bool:
		return "true or false"
	case reflect.Int, reflect.Int64:
		return "a whole number"
	case reflect.String:
		return "a string"
	case reflect.Slice:
		if t != reflect.TypeFor[json.RawMessage]() {
			return "an array in which each item is " + describe(t.Elem())
		}
	default:
	}
	return "an object"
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

// checkID checks the id of a claim or of a client.
func checkID(what, id string) error {
	foreign := func(r rune) bool {
		return (r < 'A' || r > 'Z') && (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '_' && r != '-'
	}
	if len(id) < 16 || len(id) > 64 || strings.ContainsFunc(id, foreign) {
		return badRequest("the %s id must be 16 to 64 random characters of A-Z, a-z, 0-9, _ and -", what)
	}
	return nil
}

// readQuery returns the query of a request, which may have only the given parameters.
func readQuery(r *http.Request, parameters ...string) (url.Values, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, badRequest("the query is not percent-encoded: %v", err)
	}
	for name := range query {
		if !slices.Contains(parameters, name) {
			return nil, badRequest("unknown query parameter %.40q", name)
		}
	}
	return query, nil
}

func readBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	switch {
	case r.ContentLength == 0:
		return nil, nil
	case r.ContentLength > limit:
		w.Header().Set("Connection", "close") // or else the server would wait for the body
		return nil, tooLarge(limit, "bytes")
	}
	// Reserve at most 32 KiB, since a caller can state a length and then send nothing.
	body := bytes.NewBuffer(make([]byte, 0, min(r.ContentLength, 32<<10)+bytes.MinRead))
	_, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge(limit, "bytes")
	}
	if err != nil {
		return nil, refuseForNow(http.StatusRequestTimeout, "the body could not be read: %v", err)
	}
	return body.Bytes(), nil
}

// tooMany reports whether an array in the body has more than maxEntries items. It
// keeps none of them, so a body of millions is refused before it takes memory.
func tooMany(body []byte) bool {
	if bytes.Count(body, []byte(",")) < maxEntries {
		return false
	}
	var arrays struct{ Claims, Jobs []ignored }
	_ = json.Unmarshal(body, &arrays) // the decoding reports what else is wrong
	return max(len(arrays.Claims), len(arrays.Jobs)) > maxEntries
}

// ignored is any JSON value.
type ignored struct{}

func (*ignored) UnmarshalJSON([]byte) error { return nil }
