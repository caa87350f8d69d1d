package command

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/seam"
)

// The exit codes that are Baton's own, numbered as in sysexits.h.
const (
	exitFailure     = 1
	exitUsage       = 64
	exitUnavailable = 69
	exitBusy        = 75
	exitLost        = 76
	exitDenied      = 77
)

// exitError chooses the exit code. If its message is empty nothing is printed.
type exitError struct {
	code    int
	message string
}

func (e exitError) Error() string {
	if e.message == "" {
		return fmt.Sprintf("exit status %d", e.code)
	}
	return e.message
}

// usagef returns the error for a bad command line.
func usagef(format string, args ...any) error {
	return exitError{exitUsage, fmt.Sprintf(format, args...)}
}

// exitCode maps the error of a subcommand to an exit code.
func exitCode(err error) int {
	exit, chosen := errors.AsType[exitError](err)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, baton.ErrLost): // whatever the command returned
		return exitLost
	case chosen:
		return exit.code
	case errors.Is(err, seam.ErrDenied):
		return exitDenied
	case errors.Is(err, baton.ErrInvalid), errors.Is(err, errors.ErrUnsupported):
		return exitUsage
	case errors.Is(err, baton.ErrBusy):
		return exitBusy
	case errors.Is(err, baton.ErrUnavailable), seam.IsPermanent(err):
		return exitUnavailable
	}
	return exitFailure
}

// execute runs a command line, prints its error and returns its exit code.
func (a *app) execute(root *cobra.Command, args []string) int {
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetArgs(args)
	root.SetFlagErrorFunc(explainFlagError)
	root.SetVersionTemplate("baton {{.Version}}\n")
	root.InitDefaultCompletionCmd(args...)

	// Cobra's errors have no type: they are those that come before a RunE.
	accepted := false
	for _, cmd := range root.Commands() {
		if cmd.HasSubCommands() {
			cmd.RunE = func(*cobra.Command, []string) error { return pflag.ErrHelp } // so that its Args are checked
		} else if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				accepted = true
				return run(cmd, args)
			}
		}
	}
	cmd, err := root.ExecuteC()
	if err != nil && !accepted {
		err = usagef("%v", err)
	}
	a.report(cmd, err)
	return exitCode(err)
}

func (a *app) report(cmd *cobra.Command, err error) {
	exit, chosen := errors.AsType[exitError](err)
	if err == nil || chosen && exit.message == "" && exitCode(err) == exit.code {
		return
	}
	for line := range strings.Lines(strings.ReplaceAll(err.Error(), "\t", "  ")) {
		if line = strings.TrimSuffix(line, "\n"); line != "" {
			a.say("%s", withoutPasswords(strings.TrimPrefix(line, "baton: ")))
		}
	}
	if chosen && exitCode(err) == exitUsage {
		a.say("see '%s --help'", cmd.CommandPath())
	}
}

var (
	urlUser     = regexp.MustCompile(`://\S*@`)
	urlPassword = regexp.MustCompile(`(?i)([?&]\w*password=)[^&\s"]*`)
)

// withoutPasswords hides the credentials of URLs. An error quotes the word that
// it refuses, and that is a store's URL when --store or a quote is forgotten.
func withoutPasswords(text string) string {
	text = urlUser.ReplaceAllLiteralString(text, "://USER:PASSWORD@") // as the errors that give a URL's form have it
	return urlPassword.ReplaceAllString(text, "${1}PASSWORD")
}

// explainFlagError leaves out the rest of a word with an unknown letter, which
// holds a password when --store=URL is typed with one dash.
func explainFlagError(_ *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	switch {
	case !ok || unknown.GetSpecifiedShortnames() == "":
		return err
	case unknown.GetSpecifiedShortnames() == "c":
		return usagef("unknown flag -c; for a shell command, write NAME -- sh -c 'COMMAND'")
	}
	return usagef("unknown flag -%s; a long flag takes two dashes", unknown.GetSpecifiedName())
}
