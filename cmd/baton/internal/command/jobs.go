package command

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/baton/baton"
	"github.com/baton/baton/cmd/baton/internal/view"
)

const jobsHelp = `List the jobs whose names start with PREFIX, with the latest run of each. A job
is a name that 'baton once', 'baton cron' or the library's Once is used on.
'baton show NAME' lists a job's last 20 runs.

States:
  scheduled   a scheduler is waiting for its first tick
  running     its latest run is going on
  succeeded   its latest run ended well
  failed      its latest run ended with an error
  died        the machine that ran it went away without reporting
  overdue     its next tick passed more than --late ago, and nothing is running
  paused      its ticks are skipped; see 'baton pause'
  unknown     its latest tick may not have run, or its record cannot be read

With --check, the exit code is 1 if there is no job, or if one is in trouble: its
last finished run did not succeed, its next tick passed more than --late ago, its
mark is in the future, or its state is unknown. A paused job is in trouble only
if the store has lost its pause.`

// defaultLate is how long after its next tick a job is in trouble, unless --late says.
const defaultLate = time.Minute

// jobListing is one call of baton jobs.
type jobListing struct {
	*app
	asJSON, check bool
	late          durationFlag

	jobs       []view.Job // sorted by name
	unreadable int        // how many of them have a record that cannot be read
}

func (a *app) jobsCommand() *cobra.Command {
	l := &jobListing{app: a, late: durationFlag{value: defaultLate}}
	cmd := &cobra.Command{
		Use:   "jobs [PREFIX]",
		Short: "Tell whether each job ran, where, and whether it succeeded",
		Long:  jobsHelp,
		Example: `  baton jobs --store redis://cache:6379
  baton jobs billing/ --json
  baton jobs backup --check --late 15m     # for a monitor`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := l.read(cmd.Context(), cmp.Or(args...)); err != nil {
				return err
			}
			return cmp.Or(l.print(), l.verdict(cmp.Or(args...)))
		},
	}
	cmd.Flags().BoolVar(&l.asJSON, "json", false, "print a JSON array, with every run on record")
	cmd.Flags().BoolVar(&l.check, "check", false, "exit 1 if a job is in trouble, or there is none")
	cmd.Flags().Var(&l.late, "late", "how long after its next tick a job counts as overdue")
	cmd.Flags().Lookup("late").DefValue = "1m"
	return cmd
}

func (l *jobListing) read(ctx context.Context, prefix string) error {
	locks, err := l.open(ctx)
	if err != nil {
		return err
	}
	defer locks.Close()
	for job, err := range locks.Jobs(ctx, prefix) {
		switch {
		case err != nil && job.Name == "":
			return err
		case err != nil:
			l.say("%s", errorText(err))
			l.unreadable++
		}
		l.jobs = append(l.jobs, view.OfJob(job, l.late.value))
	}
	slices.SortFunc(l.jobs, func(a, b view.Job) int { return strings.Compare(a.Name, b.Name) })
	return nil
}

func (l *jobListing) print() error {
	if l.asJSON {
		return printJSONArray(l.app, func(yield func(view.Job, error) bool) {
			for _, job := range l.jobs {
				if !yield(job, nil) {
					return
				}
			}
		}, func(job view.Job) view.Job { return job })
	}
	if len(l.jobs) == 0 {
		return nil
	}
	t := newTable(l.stdout, "NAME", "STATE", "LAST RUN", "TOOK", "OWNER", "LAST SUCCESS", "NEXT TICK", "ERROR")
	for _, job := range l.jobs {
		last := view.Run{Started: job.LastTick} // all that is known of a job with no run on record
		if len(job.Runs) > 0 {
			last = job.Runs[0]
		}
		t.add(job.Name, string(job.State), relative(last.Started), took(last), last.Owner,
			relative(job.LastSuccess), relative(job.NextTick), cmp.Or(describePause(job.Pause), describeFailure(last), job.Problem))
	}
	if err := t.flush(); err != nil {
		return err
	}
	if slices.ContainsFunc(l.jobs, func(job view.Job) bool { return job.State == baton.JobFailed && job.Runs[0].Output == "" }) {
		_, err := fmt.Fprintf(l.stdout, "\n%s\n", noOutputKept)
		return err
	}
	return nil
}

// verdict returns the error that chooses the exit code.
func (l *jobListing) verdict(prefix string) error {
	none := "no job has run"
	if prefix != "" {
		none = fmt.Sprintf("no job that starts with %q has run", prefix)
	}
	troubled := slices.DeleteFunc(slices.Clone(l.jobs), func(job view.Job) bool { return !job.Trouble })
	switch {
	case l.check && len(l.jobs) == 0:
		return exitError{exitFailure, none}
	case l.check && len(troubled) > 0:
		return exitError{exitFailure, summarize(troubled)}
	case l.unreadable > 0:
		return exitError{code: exitFailure}
	case len(l.jobs) == 0 && !l.asJSON:
		l.say("%s", none)
	}
	return nil
}

// summarize gives the trouble of the first few jobs, in one line.
func summarize(jobs []view.Job) string {
	const named = 3
	var parts []string
	for _, job := range jobs[:min(len(jobs), named)] {
		trouble := job.Problem
		if strings.HasSuffix(trouble, string(job.State)) {
			trouble = string(job.State)
		}
		parts = append(parts, fmt.Sprintf("%q: %s", job.Name, trouble))
	}
	if len(jobs) > named {
		parts = append(parts, fmt.Sprintf("and %d more", len(jobs)-named))
	}
	return strings.Join(parts, ", ")
}
