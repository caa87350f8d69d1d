package sqlqueue

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"slices"

	"github.com/baton/baton/internal/core/seam"
)

// MaxBatch is the most steps that are sent in one call. During a guard, each may
// bring a Mark with it.
const MaxBatch = 128

// Batch is the steps that one transaction takes. Times are Unix microseconds by
// the store's clock.
type Batch struct {
	Client string // who is to be told when one of the claims is granted
	Steps  []Step

	// Epoch is when the epoch that the client knows began, or 0 if any will do.
	Epoch int64

	// GuardEnds is 0 unless the guard is on. No step then grants anything.
	GuardEnds int64
}

// Op is a kind of step.
type Op string

// These are the steps of [seam.Op], and [seam.Driver.Mark]. Back is a Renew that
// first restores its claim; see [seam.TakeBack].
const (
	Join  Op = "join"
	Try   Op = "try"
	Renew Op = "renew"
	Poll  Op = "poll"
	Leave Op = "leave"
	Mark  Op = "mark"
	Back  Op = "back"
)

var ops = [...]Op{seam.Join: Join, seam.Try: Try, seam.Renew: Renew, seam.Poll: Poll, seam.Leave: Leave}

// Text is a user's text. It travels in hexadecimal, so that no server's
// character set touches it.
type Text string

// MarshalText implements [encoding.TextMarshaler].
func (t Text) MarshalText() ([]byte, error) {
	return hex.AppendEncode(nil, []byte(t)), nil
}

// Step is a step as a database takes it. Most routines read its JSON form.
type Step struct {
	Op   Op     `json:"op"`
	Name Text   `json:"name"`
	ID   string `json:"id"`
	Terms
	Token int64 `json:"token,omitempty"` // of a Back, or of a Renew whose claim is known to hold

	// Volatile is set if the step matters only while the machine of its client
	// is up: it draws no token, and its claim is short and is not detached.
	Volatile bool `json:"-"`

	alone bool       // the name probably has no other claim
	from  *seam.Step // nil unless the engine sent it
}

// Terms say what kind of claim a step makes.
type Terms struct {
	Owner  Text  `json:"owner,omitempty"`
	Shared bool  `json:"shared,omitempty"`
	Weight int   `json:"weight,omitempty"`
	Limit  int   `json:"permits,omitempty"`
	Tick   int64 `json:"tick,omitempty"`
	TTL    int64 `json:"ttl,omitempty"` // microseconds
}

func newStep(op Op, c *seam.Claim) Step {
	s := Step{Op: op, Name: Text(c.Name), ID: c.ID}
	switch op {
	case Join, Try, Back:
		s.Owner, s.Shared, s.Weight, s.Limit = Text(c.Owner), c.Shared, c.Weight, c.Limit
		s.Tick, s.TTL = c.Tick, c.TTL.Microseconds()
	case Renew:
		s.TTL = c.TTL.Microseconds()
	case Mark:
		s.Tick = c.Tick
	}
	return s
}

// IsOneCommonStep reports whether the batch is worth offering to the short routines,
// which take a lone leave, a lone exclusive join, or a lone join or try of a free name.
func (b Batch) IsOneCommonStep() bool {
	if len(b.Steps) != 1 || b.GuardEnds > 0 {
		return false
	}
	s := b.Steps[0]
	return s.Op == Leave || s.Op == Join && !s.Shared || s.alone && (s.Op == Join || s.Op == Try)
}

// Bulk returns a letter for each step. The letters tell a routine which steps
// it can try to take together, with one statement for each letter:
//
//	J  a join or try that is the only step on a name that may well be free
//	L  a leave that is the only step on a name that nobody is known to wait for
//	R  a holder's renewal, if all steps on its name are such
//	-  any other step
//
// Every letter is '-' during a guard, or if the steps are not sorted by name.
func (b Batch) Bulk() string {
	letters := bytes.Repeat([]byte{'-'}, len(b.Steps))
	if b.GuardEnds > 0 || !slices.IsSortedFunc(b.Steps, func(s, t Step) int { return cmp.Compare(s.Name, t.Name) }) {
		return string(letters)
	}
	for first, end := 0, 0; first < len(b.Steps); first = end {
		step, renewals := &b.Steps[first], 0
		for ; end < len(b.Steps) && b.Steps[end].Name == step.Name; end++ {
			if b.Steps[end].Op == Renew && b.Steps[end].Token > 0 {
				renewals++
			}
		}
		switch count := end - first; {
		case renewals == count:
			copy(letters[first:], bytes.Repeat([]byte{'R'}, count))
		case !step.alone || count > 1:
		case step.Op == Join, step.Op == Try:
			letters[first] = 'J'
		case step.Op == Leave:
			letters[first] = 'L'
		}
	}
	return string(letters)
}
