package etcdstore

import (
	"context"
	"errors"
	"iter"

	"github.com/baton/baton/internal/seam"
)

var errNoRunLogs = seam.Permanent(errors.New("this store does not record runs"))

// ReadJob implements [seam.Driver].
func (*driver) ReadJob(context.Context, string) (seam.Job, error) { return seam.Job{}, errNoRunLogs }

// WriteRuns implements [seam.Driver].
func (*driver) WriteRuns(context.Context, string, seam.RunLog) (bool, error) {
	return false, errNoRunLogs
}

// ListJobs implements [seam.Driver].
func (*driver) ListJobs(context.Context, string) iter.Seq2[seam.Job, error] {
	return func(yield func(seam.Job, error) bool) { yield(seam.Job{}, errNoRunLogs) }
}
