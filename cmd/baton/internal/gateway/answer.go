package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/baton/baton"
)

// state is what a caller is told of its claim.
type state string

const (
	waiting  state = "waiting"
	held     state = "held"
	busy     state = "busy"
	skipped  state = "skipped"
	lost     state = "lost"
	released state = "released"
)

// answer is the body of a response with status 200.
type answer struct {
	State state `json:"state"`

	// These are set if the state is held.
	Token       int64 `json:"token,omitzero,string"`
	ValidMillis int64 `json:"valid_ms,omitzero"`
}

// refusal is an error with its HTTP status, and the body of that response.
type refusal struct {
	status  int
	retry   bool   // the same request may succeed later
	Message string `json:"error"`
}

func (r *refusal) Error() string { return r.Message }

func refuse(status int, format string, args ...any) *refusal {
	return &refusal{status: status, Message: fmt.Sprintf(format, args...)}
}

func refuseForNow(status int, format string, args ...any) *refusal {
	return &refusal{status: status, retry: true, Message: fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) error {
	return refuse(http.StatusBadRequest, format, args...)
}

var (
	errTooLarge = refuse(http.StatusRequestEntityTooLarge, "the body is larger than the limit of %d bytes", maxBody)
	errIDInUse  = refuse(http.StatusConflict, "the claim id is in use for a claim with other fields; pick a new random id for each claim")
	errDraining = refuseForNow(http.StatusServiceUnavailable, "the gateway is shutting down, and grants no more claims")
	errNoAnswer = refuseForNow(http.StatusServiceUnavailable, "store unavailable: no answer")
)

// refusalOf chooses the response for an error of the gateway or the library.
func refusalOf(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	// When the gateway ends an acquire, the library's error mentions the context, which is no help to a caller.
	message := strings.TrimSuffix(strings.TrimPrefix(err.Error(), "baton: "), ": context canceled")
	if errors.Is(err, baton.ErrInvalid) || errors.Is(err, errors.ErrUnsupported) {
		return &refusal{status: http.StatusBadRequest, Message: message}
	}
	passing := errors.Is(err, baton.ErrUnavailable) || errors.Is(err, baton.ErrLost)
	return &refusal{status: http.StatusServiceUnavailable, retry: passing, Message: message}
}

// respond sends body as JSON, or else the error.
func (g *Gateway) respond(w http.ResponseWriter, body any, err error) {
	status := http.StatusOK
	if err != nil {
		r := refusalOf(err)
		status, body = r.status, r
		if r.retry {
			w.Header().Set("Retry-After", "1")
		}
	}
	g.responses.add(status)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the caller has gone
}
