package doctor

import (
	"strings"
	"testing"
	"time"

	"github.com/baton/baton/internal/seam"
	"github.com/baton/baton/store/memstore"
)

func TestOnlyALargeClockDifferenceIsARisk(t *testing.T) {
	before := time.Now()
	after := before.Add(3 * time.Second) // a slow answer is no difference
	for server, want := range map[time.Time]string{
		{}:                                "",
		before.Add(2 * time.Second):       "",
		after.Add(500 * time.Millisecond): "",
		after.Add(3 * time.Minute):        "3m0s ahead of",
		before.Add(-2 * time.Second):      "2s behind",
	} {
		risks := clockRisks(server, before, after)
		if (len(risks) == 0) != (want == "") || (want != "" && !strings.Contains(risks[0].Problem, want)) {
			t.Errorf("a clock at %v gives %+v; want %q", server.Sub(before), risks, want)
		}
	}
}

func TestVerdictsFollowTraitsAndRisks(t *testing.T) {
	var got []string
	for _, p := range judge(seam.Traits{Unordered: true}, []Risk{{Promises: []string{"P1", "P6"}}}) {
		if p.Verdict != "holds" {
			got = append(got, p.ID+" "+p.Verdict)
		}
	}
	if got := strings.Join(got, ", "); got != "P1 at risk, P6 not kept" {
		t.Errorf("the verdicts are %s", got)
	}
}

func TestStoreThatDoesNotExcludeDoesNotWork(t *testing.T) {
	apart := seam.NewStore(func(env seam.Env) (seam.Driver, error) { return seam.Open(memstore.New(), env) })
	report, err := Examine(t.Context(), apart, time.Second)
	if err == nil || report.Works {
		t.Errorf("the report is %+v, with error %v", report, err)
	}
}
