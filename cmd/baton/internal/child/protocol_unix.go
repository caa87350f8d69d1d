//go:build unix

package child

import (
	"encoding/gob"
	"io"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// guardianName is the guardian's argv[0]. Its one argument is the descriptor
// of a socket, which carries orders to it and reports back.
const guardianName = "baton-guardian"

// instant is a reading of a clock that all processes share, that nobody can
// set, and that runs on while the machine sleeps. A deadline travels as an
// instant, so it means the same however late it arrives.
type instant = time.Duration

func now() instant {
	var ts unix.Timespec
	_ = unix.ClockGettime(sharedClock, &ts) // fails only for an unknown clock
	return instant(ts.Nano())
}

// limit is a [Deadline] on the shared clock.
type limit struct{ Term, Kill instant }

func limitOf(d Deadline) limit {
	// The shared clock is read first, so a pause here can only shorten the limit.
	base := now()
	return limit{Term: base + time.Until(d.Term), Kill: base + time.Until(d.Kill)}
}

func (l limit) earlier(other limit) limit {
	return limit{Term: min(l.Term, other.Term), Kill: min(l.Kill, other.Kill)}
}

// order is a message to the guardian. The first has Start and Limit, and each
// later one a single field.
type order struct {
	Start  *start
	Limit  *limit
	Lost   bool
	Signal syscall.Signal // that the supervisor received
}

type start struct {
	Args, Env  []string
	Grace      time.Duration
	Home       int  // the supervisor's process group
	Foreground bool // the command starts with the terminal
}

// report is a message from the guardian, with one field set.
type report struct {
	Group     int     // the command has started, and leads this process group
	Suspended bool    // job control has stopped the command
	Result    *Result // all of its processes are gone
}

// receive yields the messages on a socket until it is closed at either end.
// The caller drains the channel.
func receive[T any](socket io.Reader) <-chan T {
	messages := make(chan T)
	go func() {
		defer close(messages)
		for decoder := gob.NewDecoder(socket); ; {
			var message T
			if decoder.Decode(&message) != nil {
				return
			}
			messages <- message
		}
	}()
	return messages
}
