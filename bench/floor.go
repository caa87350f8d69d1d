package main

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/baton/baton/internal/storeurl"
	"github.com/baton/baton/internal/workload"
)

// The floor is no lock. It makes only the writes that Baton's promises need: a claim
// with an expiry and a rising token, its removal, and the grant to the next waiter. It
// checks nothing, and its waiters are queued and woken within the process, for free.
// So it shows how fast any client of these records could be.

// floorClaim is what the floor writes.
type floorClaim struct {
	name, id string
	place    int64
	handsOn  bool // its removal grants the name to the next place
	done     chan error
}

// floorWriter adds or removes claims with one request.
type floorWriter func(claims []*floorClaim) error

// floorQueue orders the claims of one name.
type floorQueue struct {
	turn          chan struct{}
	places, stays atomic.Int64 // how many claims it has had, and has
}

func floorPeer(open func(*scope, storeurl.Dialer) (add, remove floorWriter)) contender {
	var queues sync.Map
	var ids atomic.Int64 // ids in order cost an index the least
	return contender{floorName, func(s *scope, dial storeurl.Dialer) workload.Client {
		add, remove := open(s, dial)
		var lanes [2]struct{ add, remove func(*floorClaim) error }
		for i := range lanes {
			lanes[i].add, lanes[i].remove = inBatches(s, add), inBatches(s, remove)
		}
		made := 0
		return func(name string) (workload.Mutex, error) {
			found, _ := queues.LoadOrStore(name, &floorQueue{turn: make(chan struct{}, 1)})
			queue, lane := found.(*floorQueue), lanes[made%len(lanes)]
			made++
			return func(context.Context) (workload.Lease, error) {
				claim := &floorClaim{name: name, id: fmt.Sprintf("%026d", ids.Add(1)), place: queue.places.Add(1), done: make(chan error, 1)}
				queue.stays.Add(1)
				if err := lane.add(claim); err != nil {
					return nil, err
				}
				queue.turn <- struct{}{}
				return release(func(context.Context) error {
					defer func() { <-queue.turn }()
					claim.handsOn = queue.stays.Add(-1) > 0
					return lane.remove(claim)
				}), nil
			}, nil
		}
	}}
}

// inBatches returns a function that writes a claim, together with those of the other
// callers that have come since the last request.
func inBatches(s *scope, write floorWriter) func(*floorClaim) error {
	waiting := make(chan *floorClaim, poolSize)
	s.Cleanup(func() { close(waiting) })
	go func() {
		for first := range waiting {
			runtime.Gosched()
			claims := []*floorClaim{first}
			for len(waiting) > 0 {
				claims = append(claims, <-waiting)
			}
			err := write(claims)
			for _, claim := range claims {
				claim.done <- err
			}
		}
	}()
	return func(claim *floorClaim) error {
		waiting <- claim
		return <-claim.done
	}
}
