package doctor

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/baton/baton/internal/seam"
)

// Report is what [Examine] found. Scripts read its JSON, so fields are only added.
type Report struct {
	Store     string   `json:"store"`
	Server    string   `json:"server"`
	RoundTrip Duration `json:"round_trip_ms"`

	// Works says that a lock excluded, was handed over and was released. The
	// fields from here to Promises mean nothing without it.
	Works      bool      `json:"works"`
	Acquire    Duration  `json:"acquire_ms"`
	HandOver   Duration  `json:"hand_over_ms"`
	Release    Duration  `json:"release_ms"`
	TTLAsked   Duration  `json:"ttl_asked_ms"`
	TTLGranted Duration  `json:"ttl_granted_ms"`
	WakeUps    bool      `json:"wake_ups"`
	Promises   []Promise `json:"promises"`

	Risks []Risk `json:"risks"`
}

// Duration is a number of milliseconds in JSON.
type Duration time.Duration

func (d Duration) String() string {
	if time.Duration(d) >= time.Second {
		return time.Duration(d).Round(time.Millisecond).String()
	}
	return fmt.Sprintf("%.2fms", time.Duration(d).Seconds()*1000)
}

// MarshalJSON implements [json.Marshaler].
func (d Duration) MarshalJSON() ([]byte, error) {
	return json.Marshal(float64(time.Duration(d).Microseconds()) / 1000)
}

// Promise says whether one of Baton's promises "holds", is "at risk" or is "not kept".
type Promise struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Verdict string `json:"verdict"`
}

// Risk is a [seam.Risk].
type Risk struct {
	Problem  string   `json:"problem"`
	Fix      string   `json:"fix"`
	Promises []string `json:"promises,omitempty"`
}

func judge(traits seam.Traits, risks []Risk) []Promise {
	var promises []Promise
	for i, name := range []string{
		"Exclusion", "No deadlock", "Ownership", "Told first", "Fencing",
		"Order", "No ghosts", "Honest errors", "No residue", "Any name",
	} {
		p := Promise{ID: fmt.Sprint("P", i+1), Name: name, Verdict: "holds"}
		if name == "Order" && traits.Unordered {
			p.Verdict = "not kept"
		} else if slices.ContainsFunc(risks, func(r Risk) bool { return slices.Contains(r.Promises, p.ID) }) {
			p.Verdict = "at risk"
		}
		promises = append(promises, p)
	}
	return promises
}

// clockRisks compares the server's clock with this machine's, which was read
// before and after it.
func clockRisks(server, before, after time.Time) []Risk {
	const large = time.Second
	off, side := server.Sub(after), "ahead of"
	if server.Before(before) {
		off, side = before.Sub(server), "behind"
	}
	if server.IsZero() || off < large {
		return nil
	}
	return []Risk{{
		Problem: fmt.Sprintf("the server's clock is %v %s this machine's; hosts that disagree start ticks at different "+
			"times, and a store whose clock is stepped forward ends leases early", off.Round(100*time.Millisecond), side),
		Fix: "keep both clocks in time with NTP, and have it slew rather than step",
	}}
}
