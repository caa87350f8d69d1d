package seam

import "time"

// Progress is how far the store has got with one line of steps. It tells a step
// that hangs from one that stands in a moving backlog: repeating the second kind
// would make the backlog grow for ever. Only the core calls its methods.
type Progress struct {
	answered time.Time // when the store last answered any step
	newest   time.Time // when the newest step that it has answered was sent
}

// Note records the answer to a step.
func (p *Progress) Note(now, sent time.Time) {
	if p.answered = now; sent.After(p.newest) {
		p.newest = sent
	}
}

// Silence returns how long a step has gone with no sign that its turn will come.
func (p *Progress) Silence(now, sent time.Time) time.Duration {
	if overtaken := p.newest.After(sent); overtaken || p.answered.Before(sent) {
		return now.Sub(sent)
	}
	return now.Sub(p.answered)
}
