package gateway

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/testkit/faultdriver"
)

const nameA = `"name": "a"`

func TestLeaseOutlivesItsGateway(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, b *node) {
		c := f.caller("one", nameA)
		grant := c.ask(a, held)
		a.faults.Cut()
		c.keep(time.Minute, b)
		if stored := f.expectClaims("a", 1)[0]; stored.Token != grant.Token || strings.Contains(grant.Ticket+c.id, stored.ID) {
			f.Errorf("the store has %+v; want the token %d, and an id that the caller does not send", stored, grant.Token)
		}
		c.release(b, released)
		f.expectClaims("a", 0)
	})
}

func TestGatewayDoesNotFreeAClaimThatHasMoved(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, b *node) {
		c := f.caller("one", `"name": "a", "ttl_ms": 1000`)
		c.ask(a, held)
		c.keep(10*time.Second, a, b)
		c.keep(time.Minute, b)
		if n := a.gateway.claims.drain(time.Hour); n != 0 {
			f.Errorf("the drain waited for %d claims", n)
		}
		f.check(a.gateway.locks.Close())
		c.keep(time.Second, b)
	})
}

func TestStoppingGatewayLeavesANewLeaseInTheStore(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, b *node) {
		c, start := f.caller("one", nameA), time.Now()
		c.ask(a, held)
		a.gateway.claims.drain(time.Hour)
		if f.check(a.gateway.locks.Close()); time.Since(start) != 0 {
			f.Errorf("the gateway took %v to stop", time.Since(start))
		}
		c.keep(time.Minute, b)
	})
}

func TestDeadCallerBlocksItsNameForOneTTLAndNoLess(t *testing.T) {
	for _, ttl := range []time.Duration{minTTL, defaultTTL, time.Hour} {
		withTwoGateways(t, func(f *fixture, a, b *node) {
			c := f.caller("one", fmt.Sprintf(`"name": "a", "ttl_ms": %d`, ttl.Milliseconds()))
			c.ask(a, held)
			c.keep(ttl, b, a)
			f.hold("a")
			if blocked := time.Since(c.last.sent); !time.Now().After(c.validUntil()) || blocked > ttl+time.Second {
				f.Errorf("TTL %v: valid for %d ms, and freed after %v", ttl, c.last.ValidMillis, blocked)
			}
			c.ask(a, lost)
			c.release(b, lost)
			f.expectClaims("a", 1)
		})
	}
}

func TestClaimLasts15SecondsUntilItsTicketComesBack(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, b *node) {
		c := f.caller("one", `"name": "a", "ttl_ms": 3600000`)
		late := c.entry()
		c.ask(a, held)
		c.release(a, released)
		c.take(a.post(false, late), released)
		f.expectClaims("a", 0)

		r := c.take(b.post(false, late), held) // this gateway cannot know of the release
		if f.hold("a"); time.Since(r.sent) > 15*time.Second+time.Millisecond {
			f.Errorf("the late request blocked the name for %v", time.Since(r.sent))
		}
	})
}

func TestLateRequestDoesNotShortenALongLease(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, b *node) {
		c := f.caller("one", `"name": "a", "ttl_ms": 3600000`)
		late := c.entry()
		c.ask(a, held)
		c.ask(a, held)
		b.post(false, late)
		if f.hold("a"); time.Now().Before(c.validUntil()) {
			f.Errorf("the name was freed %v before the validity ended", time.Until(c.validUntil()))
		}
	})
}

func TestRepeatAtAnotherGatewayFindsTheSameClaim(t *testing.T) {
	withTwoGatewaysOn(t, seam.Traits{}, func(f *fixture, a, b *node) {
		c := f.caller("one", nameA)
		entry := c.entry(`"wait_ms": 0`)
		if first, again := c.take(a.post(false, entry), held), c.take(b.post(false, entry), held); first.Token != again.Token {
			f.Errorf("the tokens are %d and %d", first.Token, again.Token)
		}
		time.Sleep(5 * time.Second)
		f.expectClaims("a", 1)
		c.last = entryReply{} // as if neither answer had arrived
		c.release(f.newNode(Config{}), released)
		f.expectClaims("a", 0)
	})
}

func TestWaiterKeepsItsPlaceWhenItsGatewayDies(t *testing.T) {
	withTwoGatewaysOn(t, seam.Traits{}, func(f *fixture, a, b *node) {
		lease, first, second := f.hold("a"), f.caller("first", nameA), f.caller("second", nameA)
		first.ask(a, waiting)
		second.ask(b, waiting)
		a.faults.Cut()
		time.AfterFunc(time.Minute, func() { _ = lease.Release(f.Context()) })
		replies := map[string]entryReply{}
		for replies[first.id].State != held && replies[second.id].State != held {
			replies = b.post(true, first.entry(), second.entry())
		}
		first.take(replies, held)
	})
}

func TestWaiterBehindABalancerIsGrantedPromptlyAndOnce(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, b *node) {
		lease, c := f.hold("a"), f.caller("one", nameA)
		c.ask(a, waiting)
		freed := time.Now().Add(20 * time.Second)
		time.AfterFunc(time.Until(freed), func() { _ = lease.Release(f.Context()) })
		if r := c.await(held, b, a); r.answered.Sub(freed) > 2*roamingBlock {
			f.Errorf("the grant was heard after %v", r.answered.Sub(freed))
		}
		c.keep(time.Second, a)
		c.release(a, released)
		f.expectClaims("a", 0)
	})
}

func TestWaiterWhoseWaitEndsAtAnotherGatewayIsBusy(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, b *node) {
		f.hold("a")
		c := f.caller("one", nameA)
		c.ask(a, waiting, `"wait_ms": 100`)
		c.ask(b, busy, `"wait_ms": 0`)
		c.release(b, released)
		time.Sleep(time.Second)
		f.expectClaims("a", 1)
	})
}

func TestDelayedWakeUpOfAnEarlierPlaceGrantsNothing(t *testing.T) {
	withTwoGatewaysOn(t, seam.Traits{}, func(f *fixture, a, _ *node) {
		lease, c := f.hold("a"), f.caller("one", nameA)
		c.ask(a, waiting)
		a.faults.DelayReplies(200 * time.Millisecond)
		f.check(lease.Release(f.Context()))
		f.check(f.direct.Evict(f.Context(), "a", f.expectClaims("a", 1)[0].ID))
		f.hold("a")
		for range 5 {
			if r := a.post(true, c.entry())[c.id]; r.State == held {
				f.Fatalf("got %+v while another holds", r)
			}
		}
	})
}

func TestOneListenerHearsOfWaitersThatCameLater(t *testing.T) {
	for _, ttl := range []int{100, 15000} {
		withTwoGateways(t, func(f *fixture, a, _ *node) {
			f.hold("a")
			lease, first, later := f.hold("b"), f.caller("first", nameA), f.caller("later", fmt.Sprintf(`"name": "b", "ttl_ms": %d`, ttl))
			first.ask(a, waiting)
			var listed atomic.Value // a client lists a waiter in the requests that it begins afterwards
			listed.Store(first.entry())
			heard := inBackground(func() (replies map[string]entryReply) {
				for replies[later.id].State == "" {
					replies = a.post(true, listed.Load().(string))
				}
				return replies
			})
			time.Sleep(900 * time.Millisecond)
			later.ask(a, waiting)
			listed.Store(first.entry() + "," + later.entry())
			f.check(lease.Release(f.Context()))
			freed := time.Now()
			if r := later.take(<-heard, held); !r.answered.Equal(freed) || time.Until(later.validUntil()) < milliseconds(int64(ttl))/2 {
				f.Errorf("heard after %v, and valid for %v more", r.answered.Sub(freed), time.Until(later.validUntil()))
			}
		})
	}
}

func TestDeadWaiterIsSoonGone(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, _ *node) {
		lease := f.hold("a")
		r := f.caller("dead", `"name": "a", "ttl_ms": 3600000`).ask(a, waiting)
		f.check(lease.Release(f.Context()))
		if f.hold("a"); time.Since(r.sent) > 15*time.Second+time.Millisecond {
			f.Errorf("it blocked the name for %v", time.Since(r.sent))
		}
	})
}

func TestWaiterRidesOutAnOutageShorterThanItsTTL(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, _ *node) {
		a.faults.Refuse()
		time.AfterFunc(50*time.Second, a.faults.Heal)
		patient, hasty := f.caller("patient", `"name": "a", "ttl_ms": 60000`), f.caller("hasty", nameA)
		patient.ask(a, pending)
		patient.await(held, a)

		a.faults.Refuse()
		if r := hasty.await(failed, a); r.Kind != kindUnavailable {
			f.Errorf("got %+v", r)
		}
	})
}

func TestStoreThatFailsIsPendingAndExtendsNothing(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, b *node) {
		c := f.caller("one", nameA)
		c.ask(a, held)
		b.faults.Refuse()
		for _, fields := range [][]string{nil, {`"release": true`}} {
			if r := c.ask(b, pending, fields...); r.answered.Sub(r.sent) < errandPause {
				f.Errorf("the answer came after %v, so its caller would spin", r.answered.Sub(r.sent))
			}
		}
		b.faults.Heal()
		c.release(b, released)
		f.expectClaims("a", 0)
	})
}

func TestRenewalSlowerThanAnyRequestStillCounts(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, b *node) {
		c := f.caller("one", nameA)
		c.ask(a, held)
		a.faults.DelayReplies(1500 * time.Millisecond)
		b.faults.DelayReplies(1500 * time.Millisecond)
		first := c.ask(a, pending)
		c.ask(b, pending)
		if c.ask(a, held); c.validUntil().After(first.sent.Add(longestValidity(defaultTTL))) {
			f.Errorf("the validity is %v from the step that renewed it", c.validUntil().Sub(first.sent))
		}
	})
}

func TestSeveralNamesMoveTogether(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, b *node) {
		lease, c := f.hold("b"), f.caller("one", `"names": ["b", "a", "b"]`)
		c.ask(a, waiting)
		f.check(lease.Release(f.Context()))
		c.await(held, a)
		c.keep(time.Minute, b, a)
		for _, name := range []string{"a", "b"} {
			if got, want := c.last.Tokens[name], fmt.Sprint(f.expectClaims(name, 1)[0].Token); got != want {
				f.Errorf("the token of %s is %q, want %s", name, got, want)
			}
		}
		f.check(f.direct.Evict(f.Context(), "b", f.expectClaims("b", 1)[0].ID))
		c.ask(b, lost)
		c.release(a, lost)
		f.expectClaims("a", 0)

		f.hold("b")
		try := f.caller("try", c.terms)
		try.ask(a, busy, `"wait_ms": 0`)
		try.release(a, released)
		f.expectClaims("a", 0)
	})
}

func TestSeveralNamesLeaveAColdOneFreeWhileTheyWaitForAHotOne(t *testing.T) {
	for _, balanced := range []bool{false, true} {
		withTwoGateways(t, func(f *fixture, a, b *node) {
			if !balanced {
				b = a
			}
			hot, c := f.hold("hot"), f.caller("one", `"names": ["cold", "hot"]`)
			for _, n := range []*node{a, b, a} {
				c.ask(n, waiting)
				time.Sleep(50 * time.Millisecond)
				cold, err := f.direct.Mutex("cold").TryAcquire(f.Context())
				f.check(err)
				f.check(cold.Release(f.Context()))
			}
			f.check(hot.Release(f.Context()))
			c.await(held, a, b)
			c.keep(time.Minute, b, a)
			for _, name := range []string{"cold", "hot"} {
				if got, want := c.last.Tokens[name], fmt.Sprint(f.expectClaims(name, 1)[0].Token); got != want {
					f.Errorf("the token of %s is %q, want %s", name, got, want)
				}
			}
			c.release(b, released)
			f.expectClaims("cold", 0)
			f.expectClaims("hot", 0)
		})
	}
}

func TestReleaseWithoutItsTicketFreesEveryCopyAtAnyGateway(t *testing.T) {
	for _, names := range []string{nameA, `"names": ["a", "b"]`} {
		for _, askedAgain := range []bool{false, true} {
			withTwoGateways(t, func(f *fixture, a, b *node) {
				f.caller("one", names).ask(a, held)
				unanswered := f.caller("one", names)
				if askedAgain && names == nameA && !f.traits.Sessions {
					unanswered.ask(b, held) // the gateways share the claim
				} else if askedAgain {
					unanswered.ask(b, waiting)
				}
				unanswered.release(b, released)
				f.expectClaims("a", 0)
				f.expectClaims("b", 0)
			})
		}
	}
}

func TestReleaseWithoutItsTicketFreesOtherCopiesThoughItsOwnIsLost(t *testing.T) {
	withTwoGatewaysOn(t, seam.Traits{Sessions: true}, func(f *fixture, a, b *node) {
		f.caller("one", nameA).ask(a, held)
		f.caller("one", nameA).ask(b, waiting)
		f.check(b.gateway.locks.Evict(f.Context(), "a", f.expectClaims("a", 2)[0].ID))
		f.caller("one", nameA).release(a, lost)
		f.expectClaims("a", 0)
	})
}

func TestValidityStopsAtTheMaxHold(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, b *node) {
		c := f.caller("one", `"name": "a", "max_hold_ms": 20000`)
		end := c.ask(a, held).sent.Add(20 * time.Second)
		if c.keep(15*time.Second, b, a); !c.validUntil().Equal(end) {
			f.Errorf("valid until %v, want %v", c.validUntil(), end)
		}
		time.Sleep(time.Until(end))
		c.ask(b, lost)
	})
}

func TestClaimThatCannotMoveIsServedByItsOwnGateway(t *testing.T) {
	withTwoGatewaysOn(t, seam.Traits{Sessions: true, NoHandles: true}, func(f *fixture, a, b *node) {
		c, silent := f.caller("one", nameA), f.caller("silent", nameA)
		c.ask(a, held)
		c.keep(time.Minute, a)
		c.ask(b, lost)
		silent.ask(a, waiting)
		c.release(a, released)
		silent.await(held, a)
		if f.hold("a"); !time.Now().After(silent.validUntil()) || time.Since(silent.validUntil()) > time.Second {
			f.Errorf("the name was freed %v after the validity", time.Since(silent.validUntil()))
		}
	})
}

func TestGatewayKeepsNothingForHeldClaims(t *testing.T) {
	withGateway(t, Config{}, func(f *fixture) {
		n := f.newNode(Config{MaxClaims: 1000})
		var callers []*caller
		ask := func(callers []*caller) {
			var entries []string
			for _, c := range callers {
				entries = append(entries, c.entry())
			}
			replies := n.post(false, entries...)
			for _, c := range callers {
				c.take(replies, held)
			}
		}
		for i := range 1800 {
			if callers = append(callers, f.caller(fmt.Sprint(i), fmt.Sprintf(`"name": "n%d"`, i))); len(callers)%600 == 0 {
				ask(callers[len(callers)-600:])
			}
		}
		time.Sleep(5 * time.Second)
		ask(callers)
		table := n.gateway.claims
		table.mu.Lock()
		defer table.mu.Unlock()
		if kept := len(table.live) + len(table.errands) + len(table.clients) + table.handedOver; kept != 0 {
			f.Errorf("it keeps %d things", kept)
		}
	})
}

func TestDeadCallerFreesEveryNameOfALargeBatch(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, _ *node) {
		entries := make([]string, maxLingering+10)
		for i := range entries {
			entries[i] = f.caller(fmt.Sprint("c", i), fmt.Sprintf(`"name": "n%d"`, i)).entry()
		}
		for id, reply := range a.post(false, entries...) {
			if reply.State != held {
				f.Fatalf("%s: got %+v", id, reply)
			}
		}
		time.Sleep(defaultTTL + time.Second)
		for i := range entries {
			f.expectClaims(fmt.Sprint("n", i), 0)
		}
	})
}

func TestNamesThatFailDoNotHoldUpTheRestOfABatch(t *testing.T) {
	withTwoGatewaysOn(t, seam.Traits{}, func(f *fixture, a, _ *node) {
		a.faults.Intercept(func(_ seam.Op, claim *seam.Claim) faultdriver.Action {
			if claim.Name != "a" {
				return faultdriver.DropRequest
			}
			return faultdriver.Pass
		})
		var entries []string
		for i := range 3 * tasksAtOnce / 2 {
			c := f.caller(fmt.Sprint(i), fmt.Sprintf(`"name": "n%d"`, i))
			c.last.Ticket = (&ticket{Claims: []storedClaim{{Token: 1}}}).seal(c.id, &terms{name: fmt.Sprint("n", i), mode: modeMutex})
			entries = append(entries, c.entry())
		}
		last := f.caller("last", nameA)
		last.ask(a, held)
		last.take(a.post(false, append(entries, last.entry())...), held)
	})
}

func TestStatusSaysWhoHoldsAName(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, b *node) {
		grant := f.caller("one", `"name": "a/b c", "owner": "web-1"`).ask(a, held)
		r := b.send(http.MethodGet, "/v1/status?name=a/b+c", "")
		if want := fmt.Sprintf(`{"owner":"web-1","held":true,"shared":false,"weight":1,"token":"%d",`, grant.Token); !strings.Contains(r.body, want) {
			f.Errorf("got %s, want it to have %s", r.body, want)
		}
		f.expectError(http.StatusBadRequest, "one name", b.send(http.MethodGet, "/v1/status", ""))
		b.faults.Cut()
		f.expectError(http.StatusServiceUnavailable, "store unavailable", b.send(http.MethodGet, "/v1/status?name=a", ""))
	})
}

func TestGatewayThatTheWaiterHasLeftDoesNotQueueItAgain(t *testing.T) {
	for _, end := range []state{waiting, held} {
		withTwoGatewaysOn(t, seam.Traits{}, func(f *fixture, a, b *node) {
			lease, c := f.hold("a"), f.caller("one", nameA)
			a.faults.Deafen()
			c.ask(a, waiting)
			if end == held {
				f.check(lease.Release(f.Context()))
			}
			c.ask(b, end)
			c.release(b, released)
			f.check(lease.Release(f.Context()))
			time.Sleep(3 * time.Second)
			f.expectClaims("a", 0)
		})
	}
}

func TestEvictedWaiterIsToldToStartAgain(t *testing.T) {
	withTwoGatewaysOn(t, seam.Traits{}, func(f *fixture, a, _ *node) {
		f.hold("a")
		c := f.caller("one", nameA)
		c.ask(a, waiting)
		f.check(f.direct.Evict(f.Context(), "a", f.expectClaims("a", 2)[1].ID))
		c.await(lost, a)
	})
}

func TestWaiterThatEndedElsewhereIsGivenNoTicket(t *testing.T) {
	withTwoGateways(t, func(f *fixture, a, b *node) {
		f.hold("b")
		lease, ended, other := f.hold("a"), f.caller("ended", nameA), f.caller("other", `"name": "b"`)
		ended.ask(a, waiting)
		open := inBackground(func() map[string]entryReply { return a.post(true, ended.entry(), other.entry()) })
		ended.release(b, released)
		time.Sleep(time.Millisecond)
		f.check(lease.Release(f.Context()))
		if r := (<-open)[ended.id]; r.Ticket != "" {
			f.Errorf("got %+v", r.entryAnswer)
		}
		next := inBackground(func() any { return a.post(true, other.entry()) })
		f.expectClaims("a", 0)
		<-next
	})
}
