package command

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// flockAdvice gives Baton's way for each flag of flock(1) that Baton lacks.
var flockAdvice = map[string]string{
	"c": shellAdvice, "command": shellAdvice,
	"o": closeAdvice, "close": closeAdvice,
	"u": unlockAdvice, "unlock": unlockAdvice,
	"F": forkAdvice, "no-fork": forkAdvice,
	"e":       "write -x, or leave it out: a lock is exclusive by default",
	"verbose": "leave it out: a wait says who holds the name, and a failure says why",
}

const (
	shellAdvice  = "for a shell command, write NAME -- sh -c 'COMMAND'"
	closeAdvice  = "leave it out: the command never inherits the lock"
	unlockAdvice = "to take a lock and free it in separate steps, use 'baton acquire' and 'baton release'"
	forkAdvice   = "leave it out: Baton has to stay, to renew the lease"
)

// flockSpellings maps flock(1)'s other spellings of a flag to Baton's.
func flockSpellings(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	switch name {
	case "nb", "nonblocking":
		return "nonblock"
	case "timeout":
		return "wait"
	}
	return pflag.NormalizedName(name)
}

// explainFlagError adds advice to the error for an unknown flag. It repeats only
// the first letter of a flag with one dash, since the rest holds a password when
// --store=URL is typed that way.
func explainFlagError(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	name, letters := unknown.GetSpecifiedName(), unknown.GetSpecifiedShortnames()
	flag := "--" + name
	if letters != "" {
		flag = "-" + name
	}
	const longestCluster = 2 // a longer word is more likely a long flag, such as -owner
	switch advice := flockAdvice[name]; {
	case advice != "" && len(letters) <= longestCluster && cmd.Flags().Lookup("wait") != nil:
		return usagef("unknown flag %s; %s", flag, advice)
	case len(letters) > 1:
		return usagef("unknown flag %s; a long flag takes two dashes", flag)
	}
	return usagef("unknown flag %s", flag)
}
