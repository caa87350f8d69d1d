package redlock_test

import (
	"fmt"
	"testing"

	"github.com/baton/baton/internal/core/seam"
	rt "github.com/baton/baton/test/kit/redistest"
	"github.com/baton/baton/test/kit/testserver"
)

func TestDamagedNameHidesNoOther(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartRedlock(t, 3)
	rt.DamagedNameHidesNoOther(t, nodes.URL, nodes.Servers...)
}

func TestManyJobsAreListedInPages(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartRedlock(t, 3)
	rt.ManyJobsAreListedInPages(t, nodes.URL, nodes.Servers...)
}

func TestRunLogOutlastsAMinority(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartRedlock(t, 3)
	driver := rt.Open(t, nodes.URL).Driver
	write := func(version int64) bool {
		wrote, err := driver.WriteRuns(t.Context(), "job", seam.RunLog{Version: version, Data: fmt.Append(nil, version)})
		rt.OK(t, err)
		return wrote
	}
	nodes.Servers[0].Kill()
	if !write(2) {
		t.Fatal("a majority refused the first log")
	}
	nodes.Servers[0].Restart()
	nodes.Servers[1].Kill()

	driver = rt.Open(t, nodes.URL).Driver
	if write(1) {
		t.Error("a late writer was told that it replaced a newer log")
	}
	listed := 0
	for job, err := range driver.ListJobs(t.Context(), "") {
		if rt.OK(t, err); job.Runs.Version != 2 || string(job.Runs.Data) != "2" {
			t.Errorf("the job is %+v", job)
		}
		listed++
	}
	if listed != 1 {
		t.Fatalf("%d jobs are listed", listed)
	}
}
