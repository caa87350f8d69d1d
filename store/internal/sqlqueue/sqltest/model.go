package sqltest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/baton/baton/internal/seam"
)

var modes = []seam.Mode{
	{Weight: 1},
	{Shared: true, Weight: 1},
	{Shared: true, Weight: 1, Limit: 2},
	{Shared: true, Weight: 1, Limit: 4},
	{Shared: true, Weight: 3, Limit: 4},
}

// model is what the queue of one name should be.
type model struct {
	queue []*seam.Claim
}

func (m *model) holders() (n int) {
	var admission seam.Admission
	for n < len(m.queue) && admission.Admit(m.queue[n].Mode) {
		n++
	}
	return n
}

func (m *model) step(op seam.Op, claim *seam.Claim) seam.State {
	at := slices.Index(m.queue, claim)
	switch {
	case at < 0 && (op == seam.Join || op == seam.Try):
		at, m.queue = len(m.queue), append(m.queue, claim)
		if op == seam.Try && at >= m.holders() {
			m.queue = m.queue[:at]
			return seam.Busy
		}
	case at < 0:
		return seam.Gone
	case op == seam.Leave:
		m.queue = slices.Delete(m.queue, at, at+1)
		return seam.Left
	}
	if at < m.holders() {
		return seam.Held
	}
	return seam.Waiting
}

// queuesFollowTheAdmissionRule compares a store with [seam.Admission], which
// the servers' routines say over again in SQL.
func queuesFollowTheAdmissionRule(t *testing.T, s Site) {
	driver, db, random := Driver(t, s.Store(t, nil)), s.Open(t, nil), rand.New(rand.NewPCG(1, 2))
	var m model
	for i := range 300 {
		claim, op := Claim("job", fmt.Sprint("C", i)), []seam.Op{seam.Join, seam.Join, seam.Try}[random.IntN(3)]
		claim.Mode = modes[random.IntN(len(modes))]
		if at := random.IntN(7); at < len(m.queue) {
			claim, op = m.queue[at], []seam.Op{seam.Leave, seam.Leave, seam.Leave, seam.Join, seam.Renew, seam.Poll}[random.IntN(6)]
			if at == 0 && op != seam.Join && random.IntN(3) == 0 {
				Exec(t, db, "UPDATE baton_claims SET expires = 1 WHERE id = '"+claim.ID+"'")
				m.step(seam.Leave, claim)
			}
		}
		result, err := Step(t, driver, op, claim)
		Must(t, err)
		if want := m.step(op, claim); result.State != want {
			t.Fatalf("step %d, op %d on %+v: got state %d, want %d", i, op, claim, result.State, want)
		}
		queue, err := driver.Read(t.Context(), "job")
		Must(t, err)
		if len(queue.Entries) != len(m.queue) {
			t.Fatalf("step %d: got %+v, want %d claims", i, queue.Entries, len(m.queue))
		}
		for at, e := range queue.Entries {
			if e.ID != m.queue[at].ID || e.Held != (at < m.holders()) {
				t.Fatalf("step %d: got %+v, want %s at %d and %d holders", i, queue.Entries, m.queue[at].ID, at, m.holders())
			}
		}
	}
}

// batchesAnswerEachStep submits a step on each of many names at once, so that
// a batch mixes free names with contended ones.
func batchesAnswerEachStep(t *testing.T, s Site) {
	driver, random := Driver(t, s.Store(t, nil)), rand.New(rand.NewPCG(3, 4))
	models, tokens := make([]model, 24), make([]int64, 24)
	for round := range 25 {
		var wg sync.WaitGroup
		for i := range models {
			claim, op := Claim(fmt.Sprint("job/", i), fmt.Sprint("C", round, "-", i)), []seam.Op{seam.Join, seam.Try}[random.IntN(2)]
			claim.Mode = modes[random.IntN(len(modes))]
			if queue := models[i].queue; len(queue) > 0 && random.IntN(4) > 0 {
				claim, op = queue[random.IntN(len(queue))], seam.Leave
			}
			want := models[i].step(op, claim)
			wg.Add(1)
			driver.Submit(&seam.Step{Op: op, Claim: claim, Deadline: time.Now().Add(patience), Done: func(got seam.Result, err error) {
				defer wg.Done()
				if err != nil || got.State != want || want == seam.Held && got.Token <= tokens[i] {
					t.Errorf("op %d on %+v: got %+v, %v, want state %d and a token above %d", op, claim, got, err, want, tokens[i])
				}
				tokens[i] = max(tokens[i], got.Token)
			}})
		}
		wg.Wait()
	}
}
