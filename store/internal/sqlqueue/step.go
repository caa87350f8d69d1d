package sqlqueue

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/baton/baton/internal/seam"
)

// Op is a kind of step.
type Op string

// These are the steps of [seam.Op], and [seam.Driver.Mark].
const (
	Join  Op = "join"
	Try   Op = "try"
	Renew Op = "renew"
	Poll  Op = "poll"
	Leave Op = "leave"
	Mark  Op = "mark"
)

var ops = [...]Op{seam.Join: Join, seam.Try: Try, seam.Renew: Renew, seam.Poll: Poll, seam.Leave: Leave}

// Text is a user's text. It travels in hexadecimal, so that no server's
// character set touches it.
type Text string

// MarshalText implements [encoding.TextMarshaler].
func (t Text) MarshalText() ([]byte, error) {
	return hex.AppendEncode(nil, []byte(t)), nil
}

// Step is a step as a database takes it. The routines read its JSON form.
type Step struct {
	Op     Op     `json:"op"`
	Name   Text   `json:"name"`
	ID     string `json:"id"`
	Owner  Text   `json:"owner,omitempty"`
	Shared bool   `json:"shared,omitempty"`
	Weight int    `json:"weight,omitempty"`
	Limit  int    `json:"permits,omitempty"`
	Tick   int64  `json:"tick,omitempty"`
	TTL    int64  `json:"ttl,omitempty"` // microseconds

	contended bool // others are known to want the name
}

func newStep(op Op, c *seam.Claim) Step {
	s := Step{Op: op, Name: Text(c.Name), ID: c.ID}
	switch op {
	case Join, Try:
		s.Owner, s.Shared, s.Weight, s.Limit = Text(c.Owner), c.Shared, c.Weight, c.Limit
		s.Tick, s.TTL = c.Tick, c.TTL.Microseconds()
	case Renew:
		s.TTL = c.TTL.Microseconds()
	case Mark:
		s.Tick = c.Tick
	}
	return s
}

// Bulk returns a letter for each step of a batch, with which a routine can take
// many in one statement: J for a join or try, and L for a leave, if that is the
// only step on its name and may well meet no other claim; and - for the rest.
func Bulk(steps []Step) string {
	uses := make(map[Text]int, len(steps))
	for _, step := range steps {
		uses[step.Name]++
	}
	letters := bytes.Repeat([]byte{'-'}, len(steps))
	for i, step := range steps {
		switch {
		case step.contended || uses[step.Name] > 1:
		case step.Op == Join, step.Op == Try:
			letters[i] = 'J'
		case step.Op == Leave:
			letters[i] = 'L'
		}
	}
	return string(letters)
}

// State is what a database answers to a step.
type State string

// Full is the Busy of a queue that has [MaxQueue] claims. A Mark is answered
// with Marked, Passed or Gone.
const (
	Held    State = "held"
	Waiting State = "waiting"
	Busy    State = "busy"
	Full    State = "full"
	Gone    State = "gone"
	Left    State = "left"
	Marked  State = "marked"
	Passed  State = "passed"
)

// Answer is the result of one step.
type Answer struct {
	State State `json:"state"`
	Token int64 `json:"token"` // if Held or Waiting

	// These are set if Waiting.
	Place  int64 `json:"place"`
	Ahead  int   `json:"ahead"`  // exact below Near, else an upper bound
	Expiry int64 `json:"expiry"` // microseconds until the first of the Near claims ahead expires
}

// Grant says that a waiting claim now holds.
type Grant struct {
	ID    string `json:"id"`
	Token int64  `json:"token"`
}

// Outcome is the result of a batch.
type Outcome struct {
	Answers []Answer `json:"answers"` // one for each step
	Grants  []Grant  `json:"grants"`  // to the client that sent the batch
}

// ParseOutcome reads what a routine returned for a batch of so many steps.
func ParseOutcome(reply []byte, steps int) (Outcome, error) {
	var o struct {
		Outcome
		Version int64 `json:"version"`

		// Answers has no entry for a step whose letter in Bulk is J, which
		// holds with Token, or L, which left.
		Bulk  string `json:"bulk"`
		Token int64  `json:"token"`
	}
	if err := json.Unmarshal(reply, &o); err != nil {
		return Outcome{}, seam.Permanent(fmt.Errorf("the routine's reply is malformed: %w", err))
	}
	if err := CheckVersion(o.Version); err != nil {
		return Outcome{}, err
	}
	for i, letter := range []byte(o.Bulk) {
		switch {
		case i > len(o.Answers): // some are missing, as the count will show
		case letter == 'J':
			o.Answers = slices.Insert(o.Answers, i, Answer{State: Held, Token: o.Token})
		case letter == 'L':
			o.Answers = slices.Insert(o.Answers, i, Answer{State: Left})
		}
	}
	if len(o.Answers) != steps {
		return Outcome{}, seam.Permanent(fmt.Errorf("the routine gave %d answers to %d steps", len(o.Answers), steps))
	}
	return o.Outcome, nil
}

// ParseGrant reads the notification of a grant.
func ParseGrant(payload string) (grant Grant, ok bool) {
	if err := json.Unmarshal([]byte(payload), &grant); err != nil || grant.ID == "" || grant.Token <= 0 {
		return Grant{}, false
	}
	return grant, true
}

// result translates the answer to a step.
func (a Answer) result(step *seam.Step) (seam.Result, error) {
	var r seam.Result
	switch {
	case a.State == Held && a.Token > 0:
		r.State, r.Token = seam.Held, a.Token
	case a.State == Waiting && a.Token > 0:
		r.State, r.Poll = seam.Waiting, seam.PollAfter(a.Ahead, time.Duration(a.Expiry)*time.Microsecond)
	case a.State == Busy:
		return seam.Result{State: seam.Busy}, nil
	case a.State == Full:
		return seam.Result{State: seam.Busy, Reason: fmt.Sprintf("the queue is full: it takes %d claims", MaxQueue)}, nil
	case a.State == Left, a.State == Gone && step.Op == seam.Leave && step.Again:
		return seam.Result{State: seam.Left}, nil
	case a.State == Gone:
		return seam.Result{State: seam.Gone}, nil
	default:
		return r, seam.Permanent(fmt.Errorf("the claim's row is malformed: it is %q with token %d", a.State, a.Token))
	}
	if step.Op != seam.Poll {
		r.TTL = step.Claim.TTL
	}
	return r, nil
}
