//go:build unix

package torture

import "github.com/baton/baton/internal/testkit/history"

// A client calls its runner with net/rpc, on a connection that no fault
// touches. The types of the calls are exported because that package needs it.

// settingsVar is the environment variable that makes a process a client.
const settingsVar = "BATON_TORTURE_CLIENT"

// settings is the content of settingsVar, in JSON.
type settings struct {
	Name        string
	Runner      string // address
	URL         string
	Dir         string
	Seed        uint64
	NoSemaphore bool
}

// Stage is how far a client has come. It only rises.
type Stage int

const (
	working Stage = iota
	idle          // it holds and asks for nothing, and is still connected
	closed
)

// Orders tell a client what to do.
type Orders struct {
	Stage  Stage
	Wanted []string // names to ask for exclusively, to show that they are free
}

// Visit is a holder's call on the fenced counter.
type Visit struct {
	Op        int64
	Granted   history.Time
	Exclusive bool
	Names     []string
	Tokens    []int64
	Readings  []Reading // on the way out
}

// service answers the calls of one client process.
type service struct {
	peer *peer
	life *life
}

// Route gives the address at which the client's faulty network leads to a server.
func (s *service) Route(server string, via *string) (err error) {
	*via, err = s.peer.link.Addr(server)
	return err
}

// Report takes the client's stage, and gives its orders.
func (s *service) Report(stage Stage, orders *Orders) error {
	s.life.stage.Store(int64(stage))
	*orders = s.peer.run.orders()
	return nil
}

// Enter reads the counters of an exclusive lease. If a trap is set, it keeps
// the holder of any lease waiting, between its read and its write.
func (s *service) Enter(v Visit, readings *[]Reading) error {
	s.peer.run.grants.Add(1)
	if v.Exclusive {
		s.peer.run.grantedExclusively(v)
		for i, name := range v.Names {
			*readings = append(*readings, s.peer.run.counter.read(name, v.Tokens[i]))
		}
	}
	if letGo := s.life.granted(v.Granted); letGo != nil {
		<-letGo
	}
	return nil
}

// Exit writes the counters.
func (s *service) Exit(v Visit, _ *bool) error {
	for _, reading := range v.Readings {
		e := s.peer.run.counter.increment(reading)
		e.Client, e.Op = s.life.name, v.Op
		s.peer.run.log.Record(e)
	}
	return nil
}
