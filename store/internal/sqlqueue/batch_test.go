package sqlqueue

import (
	"testing"
	"time"

	"github.com/baton/baton/internal/core/seam"
	"github.com/baton/baton/internal/testkit/leakcheck"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }

func FuzzOutcome(f *testing.F) {
	for _, reply := range []string{
		`{"version":1,"answers":[{"state":"held","token":7},{"state":"left"}],"grants":[{"id":"A","token":8}]}`,
		`{"version":1,"bulk":"-J","token":7,"answers":[{"state":"waiting","token":8,"place":2,"ahead":1,"expiry":900}]}`,
		`{"version":1,"bulk":"--JJ","token":7}`,
		`{"version":1,"bulk":"JJ"}`,
		`{"version":1,"answers":[{"state":"held","token":-1},{}]}`,
		`{"version":2,"answers":[{"state":"held","token":7},{"state":"held","token":8}]}`,
		`{"version":1,"bulk":"RRR"}`, `null`, ``,
	} {
		f.Add([]byte(reply))
	}
	f.Fuzz(func(t *testing.T, reply []byte) {
		outcome, err := Batch{Steps: make([]Step, 2)}.ParseOutcome(reply)
		if err != nil {
			return
		}
		for _, answer := range outcome.Answers[:2] {
			result, err := outcome.result(answer, &seam.Step{Op: seam.Join, Claim: &seam.Claim{TTL: time.Second}})
			if err == nil && (result.State == 0 || result.State == seam.Held && (answer.State != Held || result.Token <= 0)) {
				t.Errorf("%+v became %+v", answer, result)
			}
		}
	})
}

func FuzzGrant(f *testing.F) {
	for _, payload := range []string{`{"id":"A","token":7}`, `{"id":"A"}`, `{"token":7}`, `{"id":"A","token":1e99}`, `probe`, ``} {
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, payload string) {
		if grant, ok := ParseGrant(payload); ok && (grant.ID == "" || grant.Token <= 0) {
			t.Errorf("%q became %+v", payload, grant)
		}
	})
}

func TestBulkLeavesOutNamesThatOthersWant(t *testing.T) {
	steps := []Step{
		{Op: Join, Name: "a"}, {Op: Try, Name: "b"}, {Op: Leave, Name: "c"}, {Op: Renew, Name: "d"},
		{Op: Leave, Name: "e"}, {Op: Join, Name: "e"}, {Op: Join, Name: "f"},
		{Op: Renew, Name: "g", Token: 1}, {Op: Renew, Name: "g", Token: 2}, {Op: Renew, Name: "h", Token: 1}, {Op: Leave, Name: "h"},
	}
	for i := range steps {
		steps[i].alone = steps[i].Name != "f"
	}
	for guardEnds, want := range []string{"JJL----RR--", "-----------"} {
		if got := (Batch{Steps: steps, GuardEnds: int64(guardEnds)}).Bulk(); got != want {
			t.Errorf("with GuardEnds %d: got %q, want %q", guardEnds, got, want)
		}
	}
}

func TestBulkTakesNothingFromStepsThatAreOutOfOrder(t *testing.T) {
	steps := []Step{{Op: Join, Name: "a", alone: true}, {Op: Join, Name: "b", alone: true}, {Op: Join, Name: "a", alone: true}}
	if got := (Batch{Steps: steps}).Bulk(); got != "---" {
		t.Errorf("got %q, which would grant one name twice", got)
	}
}

func TestServerIsJudgedByItsVersion(t *testing.T) {
	for version, refused := range map[string]bool{
		"10.5.29": true, "9.12": true, "10.6": false, "10.6.0": false, "10.11.19": false, "11beta1": false, "unknown": false,
	} {
		if err := CheckServer("Server", version, "10.6"); seam.IsPermanent(err) != refused {
			t.Errorf("%s: got %v", version, err)
		}
	}
}
