//go:build unix

package child

import (
	"os"
	"os/signal"
	"syscall"
)

// NotifyEnding relays to c the signals that ask a process to end.
func NotifyEnding(c chan<- os.Signal) {
	notify(c, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
}

// notify is [signal.Notify], except that a signal that is ignored, as under
// nohup(1), stays ignored for this process and the command.
func notify(c chan<- os.Signal, signals ...os.Signal) {
	for _, sig := range signals {
		if !signal.Ignored(sig) {
			signal.Notify(c, sig)
		}
	}
}
