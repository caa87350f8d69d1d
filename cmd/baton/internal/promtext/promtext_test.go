package promtext

import (
	"net/http/httptest"
	"strings"
	"testing"
)

func TestPageIsInTheTextFormatWhateverItsLabelsHold(t *testing.T) {
	var page Page
	page.Counter("grants_total", "Grants,\nin all.")
	page.Sample(1798216679)
	page.Gauge("waiters", "Waiters.")
	page.Sample(0.25, "name", "a\"b\\c\nd\xff", "mode", "mutex")
	response := httptest.NewRecorder()
	page.Send(response)

	want := `# HELP grants_total Grants,\nin all.
# TYPE grants_total counter
grants_total 1798216679
# HELP waiters Waiters.
# TYPE waiters gauge
waiters{name="a\"b\\c\nd` + "\uFFFD" + `",mode="mutex"} 0.25
`
	if got := response.Body.String(); got != want {
		t.Errorf("the page is\n%s\nwant\n%s", got, want)
	}
	if got := response.Header().Get("Content-Type"); !strings.HasPrefix(got, "text/plain; version=0.0.4") {
		t.Errorf("the content type is %q", got)
	}
}
