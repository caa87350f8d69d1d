package redlock

import "github.com/baton/baton/internal/seam"

// seat is what is known of an attempt on one node. Steps reach a node in order
// unless a call stalls; later ones then go ahead on another connection, and
// neither the steps nor their answers keep their order.
type seat struct {
	sent, done int  // votes
	leaving    int  // Leaves that are under way
	stored     bool // a vote was granted or failed, and no Leave has followed it for sure
	unsure     bool // a vote failed, and may reach the node even now

	// These only steer: whom an undo waits for, and where a holder spreads to.
	held, lacks bool
}

// clear reports whether the node certainly does not have the attempt.
func (s *seat) clear() bool { return s.sent == s.done && !s.stored }

// voted takes the answer to a vote; the zero state is a failure.
func (s *seat) voted(state seam.State) {
	s.done++
	s.held, s.lacks = state == seam.Held, state == seam.Busy
	s.stored = s.stored || state != seam.Busy
	s.unsure = s.unsure || state == 0
}

// left takes the answer to a Leave, given the seat as it was when that was sent.
// It reports whether to send another; one that must follow a vote which is
// still out is sent when that ends.
func (s *seat) left(before seat, state seam.State) (again bool) {
	s.leaving--
	switch {
	case state == 0:
	case state == seam.Left && s.sent == 1:
		s.stored, s.unsure = false, false
	case before.done < s.sent: // the Leave may have overtaken a vote
	case s.unsure:
		s.unsure = false
	default:
		s.stored = false
	}
	return s.stored && s.sent == s.done
}
