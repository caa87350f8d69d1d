//go:build unix

package main

import (
	"errors"
	"os"
	"syscall"
)

// whileFrozen runs f while the process is stopped.
func whileFrozen(p *os.Process, f func() error) error {
	if err := p.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	return errors.Join(f(), p.Signal(syscall.SIGCONT))
}
