//go:build unix

package command_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// job returns what baton jobs --json says of the site's name.
func (s *site) job() jobJSON {
	s.t.Helper()
	var jobs []jobJSON
	s.baton("jobs --json NAME").expect(0).decode(&jobs)
	if len(jobs) != 1 {
		s.t.Fatalf("the jobs are %+v", jobs)
	}
	return jobs[0]
}

// operatorSeesHowAJobWent follows a job through its states.
func operatorSeesHowAJobWent(s *site) {
	s.baton("jobs --check NAME").expect(1, "no job")
	s.baton("once --owner db-1 --tick " + tick(1) + " NAME true").expect(0)
	s.baton("jobs --check NAME").expect(0, "succeeded", "db-1")

	running := s.baton("once --owner db-2 --tick "+tick(2)+" NAME", record+";"+until("done")+"exit 3")
	s.awaitLines("ran", 1)
	s.await("the job runs", func() bool { return s.job().State == "running" })
	s.write("done", "")
	running.expect(3)
	s.baton("jobs --check NAME").expect(1, "failed", "db-2", "exit status 3")
	s.baton("show NAME").expect(0, "job: failed; in trouble, as its last run failed; last success", tick(2)+"  failed", tick(1)+"  succeeded")
	if job := s.job(); len(job.Runs) != 2 || job.Runs[0].Error != "exit status 3" || job.LastSuccess.IsZero() || !job.NextTick.IsZero() {
		s.t.Errorf("the job is %+v", job)
	}
	s.baton("show --json NAME").expect(0, `"claims":[]`, `"state":"failed"`, `"runs":[{"tick":"`+tick(2))

	s.baton("forget NAME").expect(0)
	s.baton("jobs --json NAME").expect(0, "[]")
}

func TestKilledRunnerShowsAsDied(t *testing.T) {
	s := newSite(t, "")
	runner := s.baton("once"+shortTTL+"--tick "+tick(1)+" NAME", until("done"))
	s.await("the job runs", func() bool { return strings.Contains(s.baton("jobs").expect(0).output(), "running") })
	s.await("the run is on record", func() bool { return s.job().Runs[0].Attempts == 1 }) // before that, only its claim shows it
	runner.signal(syscall.SIGKILL)
	s.awaitClaims(0)
	s.baton("jobs --check").expect(1, "died")
}

func TestJobIsOverdueOnceItsNextTickIsLate(t *testing.T) {
	s := newSite(t, "")
	s.baton("once --every 1ms NAME true").expect(0)
	if job := s.job(); job.NextTick.Sub(job.Runs[0].Tick) != time.Millisecond {
		t.Errorf("the job is %+v", job)
	}
	s.baton("jobs --check --late 1h").expect(0, "succeeded")
	s.baton("jobs --check --late 0").expect(1, "overdue")
	s.baton("jobs --json --late 0").expect(0, `"state":"overdue"`)
}

func TestRetryRepeatsTheCommandUnderOneLease(t *testing.T) {
	s := newSite(t, "")
	const thirdTimeLucky = `echo $BATON_TOKEN >>tokens; [ $(wc -l <tokens) = 3 ] || exit 3`
	s.baton("once --retry 1 --tick "+tick(1)+" NAME", thirdTimeLucky).expect(3, "exit status 3; retry 1 of 1 in 1s")
	if tokens := s.lines("tokens"); len(tokens) != 2 || tokens[0] != tokens[1] {
		t.Errorf("the tokens are %q", tokens)
	}
	s.write("tokens", "first\n")
	s.baton("once --retry 5 --tick "+tick(2)+" NAME", thirdTimeLucky).expect(0)
	if job := s.job(); len(job.Runs) != 2 || job.State != "succeeded" || len(s.lines("tokens")) != 3 {
		t.Errorf("the job is %+v after the attempts %q", job, s.lines("tokens"))
	}
}

func TestInterruptedCommandIsNotRetried(t *testing.T) {
	s := newSite(t, "")
	once := s.baton("once --retry 100 --tick "+tick(1)+" NAME", record+"; exec sleep 300")
	s.awaitLines("ran", 1)
	once.signal(syscall.SIGTERM)
	once.expect(143)
	s.baton("once --retry 100 --tick "+tick(2)+" NAME", record+"; kill -INT $$").expect(130)
	s.baton("once --retry 100 --max-hold 2 --tick "+tick(3)+" NAME", record+"; exec sleep 300").expect(76, "--max-hold")
	s.expectLines("ran", tick(1), tick(2), tick(3))

	pausing := s.baton("once --retry 100 --tick " + tick(4) + " NAME false")
	pausing.see("retry 1 of 100")
	pausing.signal(syscall.SIGTERM)
	pausing.expect(143)
	s.awaitClaims(0)
}

func TestCronNamesMissedTicksAndCatchesUpWhenAsked(t *testing.T) {
	s := newSite(t, "")
	s.baton("once --tick " + tick(0) + " NAME true").expect(0)
	for flags, want := range [...]string{"ticks missed since the last run", "tick done"} {
		cron := s.baton("cron "+[]string{"", "--catch-up"}[flags]+" --tz UTC NAME @yearly", record)
		cron.see(want)
		cron.signal(syscall.SIGTERM)
		cron.expect(0, "from=2021-01-01T00:00:00.000Z")
	}
	thisYear := time.Date(time.Now().UTC().Year(), 1, 1, 0, 0, 0, 0, time.UTC)
	s.expectLines("ran", thisYear.Format(time.RFC3339))
	if job := s.job(); !job.NextTick.Equal(thisYear.AddDate(1, 0, 0)) {
		t.Errorf("the job is %+v", job)
	}
}

func TestScheduleThatIsProbablyAMistakeIsRefused(t *testing.T) {
	s := newSite(t, "")
	s.shell(`baton once --schedule '0 12 * * ? *' x true`).expect(64, "six fields start with seconds")
	s.shell(`baton once --schedule '*/90 * * * *' x echo ran`).expect(64, "@every 90m")
}

// script writes an executable file, replacing any old one in a single step.
func (s *site) script(file, text string) {
	s.t.Helper()
	s.write("source", text)
	// Another process copies it: a file that this one has had open for writing
	// may still be open in a parallel test's child, and then cannot be run.
	s.shell("cp source next && chmod +x next").expect(0)
	s.check(os.Rename(filepath.Join(s.dir, "next"), filepath.Join(s.dir, file)))
}

func TestScriptThatCannotStartLeavesTheTick(t *testing.T) {
	s := newSite(t, "")
	s.script("job.sh", "#!/bin/sh\r\n"+record+"\r\n")
	s.baton("once --tick "+tick(1)+" NAME ./job.sh").expect(127, "CRLF")
	s.baton("cron --tz UTC NAME @daily ./job.sh").expect(127, "CRLF")
	s.script("job.sh", "#!/bin/sh\n"+record+"\n")
	s.baton("once --tick " + tick(1) + " NAME ./job.sh").expect(0)
	s.expectLines("ran", tick(1))
}

func TestCronLeavesTheTickOfAScriptThatBrokeLater(t *testing.T) {
	s := newSite(t, "")
	s.script("job.sh", "#!/bin/sh\n"+record+"\n")
	cron := s.launch(s.command(binary, "cron", s.name, "@every 200ms", "./job.sh"))
	s.awaitLines("ran", 1)
	s.script("job.sh", "#!/bin/sh\r\n")
	cron.see("tick skipped")
	before, skips := s.job().Runs[0].Tick, strings.Count(cron.output(), "CRLF")
	s.await("more ticks pass", func() bool { return strings.Count(cron.output(), "CRLF") > skips+1 })
	s.baton("show NAME").expect(0, "last tick "+before.Format(time.RFC3339Nano))
}
