package sqlqueue

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/baton/baton/internal/core/seam"
)

// applyInEpoch applies steps as the present epoch allows; see [seam.TakeBack].
func (d *driver) applyInEpoch(ctx context.Context, conn *sql.Conn, steps []Step) (outcome Outcome, err error) {
	if d.guard == 0 {
		return d.dialect.Apply(ctx, conn, Batch{Client: d.client, Steps: steps})
	}
	maxAge := surveyEvery
	outlastsGuard := func(s Step) bool { return s.TTL > d.guard.Microseconds() }
	if known := d.known.Load(); known != nil && known.lossless || slices.ContainsFunc(steps, outlastsGuard) {
		maxAge = surveyOften
	}
	for range 2 { // if the epoch has ended, the second turn finds the new one
		var e epoch
		if e, err = d.epoch(ctx, conn, maxAge); err != nil {
			return Outcome{}, err
		}
		if outcome, err = d.applyGuarded(ctx, conn, e, steps); !errors.Is(err, errStale) {
			break
		}
		maxAge = 0
	}
	return outcome, err
}

// applyGuarded applies the steps that the epoch's guard lets through, and answers
// the others itself.
func (d *driver) applyGuarded(ctx context.Context, conn *sql.Conn, e epoch, steps []Step) (Outcome, error) {
	batch := Batch{Client: d.client, Steps: steps, Epoch: e.started}
	left := e.guardLeft(d.guard)
	if left > 0 {
		batch.GuardEnds = e.started + d.guard.Microseconds()
	}
	var withheld []time.Duration
	if left > 0 || d.settings.Guard == seam.GuardTTL {
		batch.Steps, withheld = d.guardSteps(e, left, steps)
	}
	outcome, err := d.dialect.Apply(ctx, conn, batch)
	if err != nil {
		if !d.is(err, Conflict) {
			d.failed.Store(true)
		}
		return Outcome{}, err
	}
	outcome.epoch, outcome.guarded = e, left > 0
	for i, wait := range withheld {
		if wait > 0 {
			outcome.Answers[i] = Answer{State: Guarded, guardLeft: wait}
		}
	}
	return outcome, nil
}

// guardSteps returns what to send for the steps while so much of the guard is left.
// A step that must wait gives way to one that does nothing, and withheld says for how
// long. The marks that holders take back come after all the steps.
func (d *driver) guardSteps(e epoch, left time.Duration, steps []Step) (sent []Step, withheld []time.Duration) {
	sent, withheld = slices.Clone(steps), make([]time.Duration, len(steps))
	for i, s := range steps {
		switch {
		case s.Op == Leave, s.Op == Mark:
		case s.Op == Renew && s.from.TakeBack.Token > 0 && left > 0:
			back := s.from.TakeBack
			if back.Epoch != e.started {
				sent[i] = newStep(Back, s.from.Claim)
				sent[i].Token = back.Token
			}
			if back.Tick > 0 {
				sent = append(sent, Step{Op: Mark, Name: s.Name, ID: s.ID, Terms: Terms{Tick: back.Tick}})
			}
		case (s.Op == Join || s.Op == Try) && d.settings.Guard == seam.GuardTTL:
			withheld[i] = max(left, e.guardLeft(s.from.Claim.TTL))
		default:
			withheld[i] = left
		}
		if withheld[i] > 0 {
			sent[i] = d.noStep(string(s.Name))
		}
	}
	return sent, withheld
}
