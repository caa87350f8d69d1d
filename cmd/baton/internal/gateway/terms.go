package gateway

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/baton/baton/batoncron"
	"github.com/baton/baton/internal/core/seam"
)

const (
	modeMutex     = "mutex"
	modeShared    = "shared"
	modeSemaphore = "semaphore"

	// nameSeparator cannot be in a name.
	nameSeparator = "\n"

	// noWait is the wait of a claim that leaves it to the library.
	noWait time.Duration = -1
)

// terms are what a claim asks for. They can be compared; see [terms.identity].
type terms struct {
	name          string // with all, the names in order, joined by nameSeparator
	all           bool
	mode, owner   string
	limit, weight int
	ttl, maxHold  time.Duration
	wait          time.Duration
	batched       bool // it came with POST /v1/claims
	members       memberTerms
	run           runTerms
}

// runTerms are zero unless the claim is for a run of Once.
type runTerms struct {
	tick, next  time.Time
	early       time.Duration // how long before the tick the caller asked
	schedule    string        // names the schedule, if the gateway knows it
	rerun       string        // the id of the request to take
	atLeastOnce bool
}

func (t *terms) names() []string { return strings.Split(t.name, nameSeparator) }

func (t *terms) hasSeveralNames() bool { return strings.Contains(t.name, nameSeparator) }

// identity returns what must be the same in each request for a claim. In a batch, the
// wait is what is left of it.
func (t terms) identity() terms {
	if t.batched {
		t.wait = noWait
	}
	return t
}

func (t *terms) isRun() bool { return !t.run.tick.IsZero() }

// termsBody has the fields that describe a claim in a request.
type termsBody struct {
	Name          string   `json:"name"`
	Names         []string `json:"names"`
	Mode          string   `json:"mode"`
	Limit         int      `json:"limit"`
	Weight        *int     `json:"weight"`
	Owner         string   `json:"owner"`
	TTLMillis     *int64   `json:"ttl_ms"`
	MaxHoldMillis *int64   `json:"max_hold_ms"`
	Tick          *string  `json:"tick"`
	NextTick      *string  `json:"next_tick"`
	Schedule      *string  `json:"schedule"`
	Zone          string   `json:"tz"`
	At            *string  `json:"at"`
	AtLeastOnce   bool     `json:"at_least_once"`
}

// terms checks the body. It leaves to the library the checks of the owner, of a
// semaphore's numbers, and of how far ahead the ticks are.
func (b *termsBody) terms() (t terms, err error) {
	t = terms{all: b.Names != nil, mode: cmp.Or(b.Mode, modeMutex), owner: b.Owner, limit: b.Limit, weight: valueOr(b.Weight, 1), wait: noWait}
	ttl := valueOr(b.TTLMillis, defaultTTL.Milliseconds())
	if t.name, err = b.joinedNames(); err != nil {
		return t, err
	}
	if t.run, err = b.runTerms(); err != nil {
		return t, err
	}
	switch {
	case t.mode != modeMutex && t.mode != modeShared && t.mode != modeSemaphore:
		return t, badRequest(`the field "mode" is %.40q; it must be "mutex", "shared" or "semaphore"`, t.mode)
	case t.mode == modeSemaphore && t.limit == 0:
		return t, badRequest(`a semaphore needs the field "limit", of 1 or more`)
	case t.mode != modeSemaphore && (t.limit != 0 || t.weight != 1):
		return t, badRequest(`the fields "limit" and "weight" need "mode": "semaphore"`)
	case t.mode != modeMutex && t.all:
		return t, badRequest(`the field "names" needs "mode": "mutex"`)
	case t.isRun() && (t.mode != modeMutex || t.all):
		return t, badRequest(`the fields "tick" and "schedule" need the mutex of one name`)
	case ttl < minTTL.Milliseconds() || ttl > maxTTL.Milliseconds():
		return t, badRequest(`the field "ttl_ms" is %d; it must be from %d to %d`, ttl, minTTL.Milliseconds(), maxTTL.Milliseconds())
	case valueOr(b.MaxHoldMillis, 1) < 1:
		return t, badRequest(`the field "max_hold_ms" is %d; it must be 1 or more`, *b.MaxHoldMillis)
	}
	t.ttl, t.maxHold = milliseconds(ttl), milliseconds(valueOr(b.MaxHoldMillis, 0))
	return t, nil
}

func (b *termsBody) joinedNames() (string, error) {
	names := b.Names
	switch {
	case names == nil && b.Name == "":
		return "", badRequest(`the field "name" is required`)
	case names == nil:
		return b.Name, seam.CheckName(b.Name)
	case b.Name != "":
		return "", badRequest(`give the field "name" or "names", not both`)
	case len(names) == 0 || len(names) > maxNames:
		return "", badRequest(`the field "names" has %d names; it takes from 1 to %d`, len(names), maxNames)
	}
	for _, name := range names {
		if err := seam.CheckName(name); err != nil {
			return "", err
		}
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), nameSeparator), nil
}

func (b *termsBody) runTerms() (run runTerms, err error) {
	run.atLeastOnce = b.AtLeastOnce
	switch {
	case b.Schedule != nil && (b.Tick != nil || b.NextTick != nil):
		return run, badRequest(`the field "schedule" takes the place of "tick" and "next_tick"`)
	case b.Schedule != nil && b.At == nil:
		return run, badRequest(`the field "schedule" needs "at", the time of the call, so that a repeated request gets the same tick`)
	case b.Schedule != nil:
		return b.scheduledRun()
	case b.Zone != "" || b.At != nil:
		return run, badRequest(`the fields "tz" and "at" need "schedule"`)
	case b.Tick == nil && (b.NextTick != nil || b.AtLeastOnce):
		return run, badRequest(`the fields "next_tick" and "at_least_once" need "tick"`)
	}
	if run.tick, err = parseTime("tick", b.Tick); err != nil {
		return run, err
	}
	run.next, err = parseTime("next_tick", b.NextTick)
	return run, err
}

func (b *termsBody) scheduledRun() (runTerms, error) {
	at, err := parseTime("at", b.At)
	if err != nil {
		return runTerms{}, err
	}
	schedule, err := batoncron.Parse(*b.Schedule, b.Zone)
	if err != nil {
		return runTerms{}, err
	}
	tick := schedule.Due(at)
	if tick.UnixMilli() < 1 {
		return runTerms{}, badRequest(`the schedule has had no tick by the time in the field "at"`)
	}
	return runTerms{
		tick: tick.UTC(), next: schedule.Next(tick).UTC(), early: max(tick.Sub(at), 0),
		schedule: schedule.String(), atLeastOnce: b.AtLeastOnce,
	}, nil
}

// parseTime returns the zero time for a field that is left out.
func parseTime(field string, text *string) (time.Time, error) {
	if text == nil {
		return time.Time{}, nil
	}
	t, err := time.Parse(time.RFC3339, *text)
	if err != nil || t.UnixMilli() < 1 {
		return t, badRequest(`the field %q is %.40q; it must be a time after 1970, such as "2026-01-02T15:04:05Z"`, field, *text)
	}
	return t.UTC().Truncate(time.Millisecond), nil
}

// parseDuration reads a field of milliseconds that must not be negative.
func parseDuration(field string, millis int64) (time.Duration, error) {
	if millis < 0 {
		return 0, badRequest(`the field %q is %d; it must be 0 or more`, field, millis)
	}
	return milliseconds(millis), nil
}

// milliseconds stops at 73 years, so that adding the result to a time cannot overflow.
func milliseconds(n int64) time.Duration {
	return time.Duration(min(n, math.MaxInt64/int64(4*time.Millisecond))) * time.Millisecond
}

func valueOr[T any](field *T, absent T) T {
	if field == nil {
		return absent
	}
	return *field
}
