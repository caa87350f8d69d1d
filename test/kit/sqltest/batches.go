package sqltest

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/baton/baton/internal/core/seam"
)

var modes = []seam.Mode{
	{Weight: 1},
	{Shared: true, Weight: 1},
	{Shared: true, Weight: 1, Limit: 2},
	{Shared: true, Weight: 1, Limit: 4},
	{Shared: true, Weight: 3, Limit: 4},
}

// expect takes a step on the model of a name's queue, in which nothing expires.
func expect(model *[]*seam.Claim, op seam.Op, claim *seam.Claim) seam.State {
	if at := slices.Index(*model, claim); op == seam.Leave {
		*model = slices.Delete(*model, at, at+1)
		return seam.Left
	} else if at < 0 {
		*model = append(*model, claim)
	}
	var admission seam.Admission
	for _, ahead := range *model {
		if !admission.Admit(ahead.Mode) {
			break
		}
		if ahead == claim {
			return seam.Held
		}
	}
	if op == seam.Try {
		*model = (*model)[:len(*model)-1]
		return seam.Busy
	}
	return seam.Waiting
}

// Together submits a step for each claim at once, and returns the results.
func Together(t *testing.T, driver seam.Driver, op seam.Op, claims []*seam.Claim) []seam.Result {
	var wg sync.WaitGroup
	results := make([]seam.Result, len(claims))
	for i, claim := range claims {
		wg.Add(1)
		driver.Submit(&seam.Step{Op: op, Claim: claim, Deadline: time.Now().Add(hangLimit), Done: func(result seam.Result, err error) {
			defer wg.Done()
			if results[i] = result; err != nil {
				t.Error(err)
			}
		}})
	}
	wg.Wait()
	return results
}

// JoinInOneBatch joins the first claim alone, and then all the others in one batch. It
// calls check with each answer. The batch is sent after the first call of check returns.
func JoinInOneBatch(driver seam.Driver, claims []*seam.Claim, check func(*seam.Claim, seam.Result, error)) {
	var wg sync.WaitGroup
	var join func(claim *seam.Claim, others []*seam.Claim)
	join = func(claim *seam.Claim, others []*seam.Claim) {
		wg.Add(1)
		driver.Submit(&seam.Step{Op: seam.Join, Claim: claim, Deadline: time.Now().Add(hangLimit), Done: func(result seam.Result, err error) {
			defer wg.Done()
			check(claim, result, err)
			for _, other := range others { // the steps that are submitted before Done returns go together
				join(other, nil)
			}
		}})
	}
	join(claims[0], claims[1:])
	wg.Wait()
}

func renewalsInBulkReviveNothing(t *testing.T, s Site) {
	driver, db := Driver(t, s.Store(t, nil)), s.Open(t, nil)
	var claims []*seam.Claim
	for i := range 200 {
		claims = append(claims, Claim(fmt.Sprint("job/", i), fmt.Sprint("C", i)))
	}
	want := Together(t, driver, seam.Join, claims)
	for _, damage := range []func(){
		func() {},
		func() {
			Exec(t, db, "UPDATE baton_claims SET expires = 1 WHERE id = 'C50'")
			want[50] = seam.Result{State: seam.Gone}
		},
		func() { Exec(t, db, "UPDATE baton_claims SET token = token + 5 WHERE id = 'C60'"); want[60].Token += 5 },
	} {
		soon := time.Now().Add(10 * time.Minute).UnixMicro()
		Exec(t, db, fmt.Sprint("UPDATE baton_claims SET expires = ", soon))
		damage()
		for i, got := range Together(t, driver, seam.Renew, claims) {
			if got != want[i] {
				t.Errorf("claim %d: got %+v, want %+v", i, got, want[i])
			}
		}
		if n := Number(t, db, fmt.Sprint("SELECT count(*) FROM baton_claims WHERE expires <= ", soon)); n > 0 {
			t.Errorf("%d claims were not extended", n)
		}
	}
}

// BatchesAnswerEachStep submits a step on each of many names at once, so that
// a batch mixes free names with contended ones.
func BatchesAnswerEachStep(t *testing.T, s Site) {
	driver, random := Driver(t, s.Store(t, nil)), rand.New(rand.NewPCG(3, 4))
	models, tokens := make([][]*seam.Claim, 24), make([]int64, 24)
	for round := range 25 {
		var wg sync.WaitGroup
		for i := range models {
			claim, op := Claim(fmt.Sprint("job/", i), fmt.Sprint("C", round, "-", i)), []seam.Op{seam.Join, seam.Try}[random.IntN(2)]
			claim.Mode = modes[random.IntN(len(modes))]
			if queue := models[i]; len(queue) > 0 && random.IntN(4) > 0 {
				claim, op = queue[random.IntN(len(queue))], []seam.Op{seam.Leave, seam.Leave, seam.Renew}[random.IntN(3)]
			}
			want := expect(&models[i], op, claim)
			wg.Add(1)
			driver.Submit(&seam.Step{Op: op, Claim: claim, Deadline: time.Now().Add(hangLimit), Done: func(got seam.Result, err error) {
				defer wg.Done()
				if err != nil || got.State != want || want == seam.Held && op != seam.Renew && got.Token <= tokens[i] {
					t.Errorf("op %d on %+v: got %+v, %v, want state %d and a token above %d", op, claim, got, err, want, tokens[i])
				}
				tokens[i] = max(tokens[i], got.Token)
			}})
		}
		wg.Wait()
	}
}

// JoinsKeepEveryRule sends joins together, and count is how many. They take a shortcut, which
// must see a queue whose first claims have left, draw tokens that rise though the clock is
// behind, and store each claim's own terms.
func JoinsKeepEveryRule(t *testing.T, s Site, count int) {
	driver, rival, db := Driver(t, s.Store(t, nil)), Driver(t, s.Store(t, nil)), s.Open(t, nil)
	first, heir := Claim("job/5", "FIRST"), Claim("job/5", "HEIR")
	var last int64
	for round, prepare := range []func(claims []*seam.Claim){
		func([]*seam.Claim) {},
		func(claims []*seam.Claim) { claims[5].Owner, claims[6].Tick = "other", 7 },
		func([]*seam.Claim) {
			Together(t, rival, seam.Join, []*seam.Claim{first})
			Together(t, rival, seam.Join, []*seam.Claim{heir})
			Together(t, rival, seam.Leave, []*seam.Claim{first})
		},
		func([]*seam.Claim) {
			Together(t, rival, seam.Leave, []*seam.Claim{heir})
			last = farFuture
			Exec(t, db, fmt.Sprintf(s.SetToken, last))
		},
		func([]*seam.Claim) {},
	} {
		var claims []*seam.Claim
		for i := range count {
			claims = append(claims, Claim(fmt.Sprint("job/", i), fmt.Sprint("C", round, "-", i)))
		}
		prepare(claims)
		before := last
		for i, got := range Together(t, driver, seam.Join, claims) {
			if waits := round == 2 && i == 5; waits && got.State != seam.Waiting || !waits && (got.State != seam.Held || got.Token <= before) {
				t.Errorf("round %d: claim %d got %+v after the token %d", round, i, got, before)
			}
			last = max(last, got.Token)
		}
		if own, err := column(db, "SELECT id FROM baton_claims WHERE length(owner) > 0 OR tick > 0 ORDER BY id"); round == 1 && !slices.Equal(own, []string{"C1-5", "C1-6"}) {
			t.Errorf("the claims with terms of their own are %v, %v", own, err)
		}
		Together(t, driver, seam.Leave, claims)
	}
}

// BatchGrantsNothingAfter makes a change after which nothing may be granted. The first
// that the client learns of it is from a batch of joins of free names.
func BatchGrantsNothingAfter(t *testing.T, s Site, change string) {
	driver, db := Driver(t, s.Store(t, nil)), s.Open(t, nil)
	var claims []*seam.Claim
	for i := 0; len(claims) < 20; i++ {
		if name := fmt.Sprint("batch/", i); crc32.ChecksumIEEE([]byte(name))%2 == 0 { // the same lane on PostgreSQL
			claims = append(claims, Claim(name, fmt.Sprint("B", i)))
		}
	}
	JoinInOneBatch(driver, claims, func(claim *seam.Claim, got seam.Result, err error) {
		if claim == claims[0] {
			if _, changeErr := db.Exec(change); got.State != seam.Held || changeErr != nil {
				t.Errorf("the first join got %+v, %v, and the change %v", got, err, changeErr)
			}
		} else if err == nil && got.State != seam.Guarded {
			t.Errorf("after %s, %s got %+v", change, claim.Name, got)
		}
	})
}

func batchesCheckTheVersionAndTheEpoch(t *testing.T, s Site) {
	BatchGrantsNothingAfter(t, s, "UPDATE baton_meta SET version = 2")
	Exec(t, s.Open(t, nil), "UPDATE baton_meta SET version = 1", "DELETE FROM baton_claims")
	BatchGrantsNothingAfter(t, s, "UPDATE baton_epoch SET server = 'another'")
}

// Releases that travel together take a shortcut, which must still tell each its own fate.
func releasesInBulkAnswerEachClaim(t *testing.T, s Site) {
	driver, rival, db := Driver(t, s.Store(t, nil)), Driver(t, s.Store(t, nil)), s.Open(t, nil)
	for round, damage := range []string{"", "UPDATE baton_claims SET expires = 1 WHERE id = 'C50'", "UPDATE baton_claims SET id = 'C500' WHERE id = 'C50'"} {
		var claims []*seam.Claim
		for i := range 100 {
			claims = append(claims, Claim(fmt.Sprint(round, "/", i), fmt.Sprint("C", i)))
		}
		Together(t, driver, seam.Join, claims)
		if damage == "" {
			Together(t, rival, seam.Join, []*seam.Claim{Claim(claims[50].Name, "WAITER")})
		} else {
			Exec(t, db, damage)
		}
		for i, got := range Together(t, driver, seam.Leave, claims) {
			if gone := i == 50 && damage != ""; got.State != map[bool]seam.State{false: seam.Left, true: seam.Gone}[gone] {
				t.Errorf("round %d: claim %d got %+v", round, i, got)
			}
		}
	}
	if held, err := column(db, "SELECT id FROM baton_claims WHERE held ORDER BY id"); err != nil || !slices.Equal(held, []string{"C500", "WAITER"}) {
		t.Errorf("the holders are %v, %v, want the other claim and the waiter", held, err)
	}
}

// A lone release takes a shortcut, which must not miss a claim that joins just then.
// Nothing polls here, so only the release or the join itself can make the grant.
func releaseMissesNoWaiter(t *testing.T, s Site) {
	first, second, db := Driver(t, s.Store(t, nil)), Driver(t, s.Store(t, nil)), s.Open(t, nil)
	for round := range 60 {
		holder, waiter := []*seam.Claim{Claim("job", fmt.Sprint("H", round))}, []*seam.Claim{Claim("job", fmt.Sprint("W", round))}
		Together(t, first, seam.Join, holder)
		if round%2 == 0 {
			Together(t, first, seam.Renew, holder)
		}
		var joined sync.WaitGroup
		joined.Go(func() { Together(t, second, seam.Join, waiter) })
		if round%3 == 0 {
			joined.Wait()
		}
		if got := Together(t, first, seam.Leave, holder); got[0].State != seam.Left {
			t.Errorf("round %d: the release got %+v", round, got[0])
		}
		joined.Wait()
		if Number(t, db, fmt.Sprintf("SELECT count(*) FROM baton_claims WHERE id = 'W%d' AND held", round)) != 1 {
			t.Fatalf("round %d: the name is free, and its waiter was not granted", round)
		}
		Together(t, second, seam.Leave, waiter)
	}
}
