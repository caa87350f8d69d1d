package command

import (
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set in a release build, with
// -ldflags "-X github.com/baton/baton/cmd/baton/internal/command.version=v1.2.3".
var version string

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintln(a.stdout, "baton", buildVersion())
			return err
		},
	}
}
