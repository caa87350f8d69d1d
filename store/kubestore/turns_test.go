package kubestore

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton/baton/internal/seam"
)

func TestWriterInARaceLeavesRivalsTimeToReadAndWrite(t *testing.T) {
	const writeTime = 50 * time.Millisecond
	tr := &tracker{latest: absent("x"), turn: turn{writeTime: writeTime}}
	if streak, _ := tr.gap(); streak != streakAlone {
		t.Errorf("a lone writer leaves a gap after %d writes", streak)
	}
	new(driver).noteConflict(tr, nil)
	if streak, gap := tr.gap(); streak != streakRacing || gap <= 3*writeTime {
		t.Errorf("a writer in a race leaves %v after %d writes", gap, streak)
	}
}

func TestPauseForRivalsDoesNotLookLikeAnOutage(t *testing.T) {
	var progress atomic.Pointer[seam.Progress]
	sent := time.Now()
	tr := &tracker{
		latest:  absent("x"),
		pending: []*operation{{step: &seam.Step{Op: seam.Join, Progress: &progress}}},
		// The last write is dated ahead, so that the gap cannot have passed already.
		turn: turn{streak: streakAlone, writeTime: time.Millisecond, lastWrite: sent.Add(time.Hour)},
	}
	d := &driver{}
	d.ctx, d.cancel = context.WithCancel(t.Context())
	d.cancel() // so that the pause is not really made
	d.pause(tr, nil, 0)
	if silence := progress.Load().Silence(tr.pauseEnds, sent); !tr.pauseEnds.After(sent) || silence > 0 {
		t.Errorf("a pause of %v counts as a silence of %v", tr.pauseEnds.Sub(sent), silence)
	}
}
