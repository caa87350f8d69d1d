// Baton runs commands under distributed locks. See baton --help.
package main

import (
	"os"

	"github.com/baton/baton/cmd/baton/internal/command"
)

func main() { os.Exit(command.Main()) }
