// Package command is the baton command. Each subcommand has a file, and is a
// method of [app].
package command

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/baton/baton/cmd/baton/internal/child"
)

// Main runs the command line of this process, and returns its exit code.
func Main() int {
	child.Guard()
	configureLibraries()
	a := &app{stdout: os.Stdout, stderr: os.Stderr}
	return a.execute(a.root(), os.Args[1:])
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "baton",
		Short: "Run commands under distributed locks",
		Long: `Baton runs commands under distributed locks, on a store that you already have:
Redis, ZooKeeper, etcd, PostgreSQL, MySQL or an SQLite file.`,
		Example: `  baton run backup -- ./backup.sh
  baton run --store redis://cache:6379 deploy -- make deploy
  baton once --store redis://cache:6379 --every 1h report -- ./report.sh`,
		Version: buildVersion(),
	}
	root.PersistentFlags().Var(&a.store, "store", "the store's `URL` (default $BATON_STORE, else local)")
	root.AddCommand(
		a.runCommand(),
		a.onceCommand(),
		a.cronCommand(),
		a.listCommand(),
		a.showCommand(),
		a.evictCommand(),
		a.forgetCommand(),
		a.doctorCommand(),
		a.uiCommand(),
		a.serveCommand(),
		a.benchCommand(),
		a.versionCommand(),
	)
	return root
}

// Subcommands returns the command line's definition, for checks of its stability.
func Subcommands() []*cobra.Command { return new(app).root().Commands() }
