package sqlqueue

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton/baton/internal/core/seam"
)

func submit(ws *waiters, op seam.Op) {
	ws.sending([]*seam.Step{{Op: op, Claim: &seam.Claim{Name: "job", ID: "A"}}})
}

func TestPollsQuickenAsAWaiterNearsTheHead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ws := newWaiters(func() {})
		expect := func(when string, want plan) {
			t.Helper()
			if got := ws.plan(); got != want {
				t.Errorf("%s: got %+v, want %+v", when, got, want)
			}
		}
		submit(ws, seam.Join)
		expect("with no waiter", plan{})
		ws.answered("A", Answer{State: Waiting, Place: 101, Ahead: 100})
		time.Sleep(5 * time.Second)
		expect("far back", plan{pause: farPoll, name: "job"})
		ws.advanced("job", 101)
		expect("just become next", plan{pause: fastestPoll, listen: true})
		time.Sleep(5 * time.Second)
		expect("next for long", plan{pause: nearPoll, listen: true})
		ws.setListening(true)
		expect("with a listener", plan{pause: backupPoll})
		ws.granted("A")
		expect("once granted", plan{})
	})
}

func TestOvertakenAnswerLeavesNoWaiter(t *testing.T) {
	for name, overtake := range map[string]func(*waiters){
		"by a grant": func(ws *waiters) { ws.granted("A") },
		"by a Leave": func(ws *waiters) { submit(ws, seam.Leave) },
	} {
		ws := newWaiters(func() {})
		submit(ws, seam.Join)
		overtake(ws)
		ws.answered("A", Answer{State: Waiting, Place: 2, Ahead: 1})
		if len(ws.byID)+len(ws.byName) > 0 {
			t.Errorf("overtaken %s, the claim is still polled for", name)
		}
	}
}

func TestWaiterThatMovedToAnotherClientIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ws := newWaiters(func() {})
		submit(ws, seam.Join)
		ws.answered("A", Answer{State: Waiting, Place: 2, Ahead: 1})
		for range 10 {
			time.Sleep(5 * time.Second)
			if submit(ws, seam.Renew); ws.plan().pause == 0 {
				t.Fatal("a waiter that is renewed was dropped")
			}
		}
		time.Sleep(time.Minute)
		if got := ws.plan(); got != (plan{}) {
			t.Errorf("got %+v, want no more polls", got)
		}
	})
}

func TestLoneWaiterOnACrowdedServerPollsOnlyNearItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ws := newWaiters(func() {})
		ws.setCrowded(true)
		submit(ws, seam.Join)
		for _, c := range []struct {
			when        string
			after, rest time.Duration
			ahead       int
		}{
			{"far back", 0, slowestPoll, 100},
			{"nearer", 0, time.Second, 10},
			{"next", 0, 0, 1},
			{"next for long", 8 * time.Second, 2 * time.Second, 1},
		} {
			time.Sleep(c.after)
			rest := ws.answered("A", Answer{State: Waiting, Place: 101, Ahead: c.ahead})
			if plan := ws.plan(); rest != c.rest || (plan.pause == 0) != (rest > 0) || plan.listen {
				t.Errorf("%s: got a rest of %v and %+v, want %v", c.when, rest, plan, c.rest)
			}
		}
	})
}
