//go:build !unix

package main

import (
	"errors"
	"os"
)

func whileFrozen(*os.Process, func() error) error {
	return errors.New("-freeze needs SIGSTOP, which this system lacks")
}
