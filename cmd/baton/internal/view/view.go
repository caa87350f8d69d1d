// Package view is the JSON form of statuses and jobs, as the command prints them
// and the web page reads them. Scripts depend on it, so fields are only added.
package view

import (
	"fmt"
	"time"

	"github.com/baton/baton"
)

// Status is a [baton.Status].
type Status struct {
	Name     string    `json:"name"`
	Claims   []Claim   `json:"claims"`
	LastTick time.Time `json:"last_tick,omitzero"`
}

// Claim is a [baton.Claim].
type Claim struct {
	ID      string    `json:"id"`
	Owner   string    `json:"owner"`
	Held    bool      `json:"held"`
	Shared  bool      `json:"shared"`
	Weight  int       `json:"weight"`
	Limit   int       `json:"limit"`
	Token   int64     `json:"token"`
	Since   time.Time `json:"since,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
}

// Of returns the view of a status, with times in UTC.
func Of(s baton.Status) Status {
	claims := make([]Claim, len(s.Claims))
	for i, c := range s.Claims {
		claims[i] = Claim{c.ID, c.Owner, c.Held, c.Shared, c.Weight, c.Limit, c.Token, c.Since.UTC(), c.Expires.UTC()}
	}
	return Status{s.Name, claims, s.LastTick.UTC()}
}

// Holders returns the claims that hold.
func (s Status) Holders() []Claim {
	var holders []Claim
	for _, c := range s.Claims {
		if c.Held {
			holders = append(holders, c)
		}
	}
	return holders
}

// Mode describes the claim's kind of lock.
func (c Claim) Mode() string {
	switch {
	case c.Limit > 0:
		return fmt.Sprintf("%d of %d", c.Weight, c.Limit)
	case c.Shared:
		return "shared"
	}
	return "mutex"
}
