package main

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton/baton/internal/storeurl"
	"github.com/baton/baton/internal/workload"
)

// The floor is no lock. It makes the writes that Baton's promises and stored format need: a
// claim with an expiry and a rising token, its removal, and the grant to the next waiter. It
// checks nothing, and knows the order of its waiters from within the process, for free. So
// it shows about how fast a client of these records could be.

// floorClaim is what the floor writes.
type floorClaim struct {
	name, id string
	place    int64
	waits    bool // another claim is ahead of it
	handsOn  bool // its removal grants the name to the next place
	done     chan error
}

// floorWriter adds or removes claims with one request.
type floorWriter func(claims []*floorClaim) error

// floorStore connects a client. Once a claim that hands on has been removed, it calls
// handOver with the claim's name.
type floorStore func(s *scope, dial storeurl.Dialer, handOver func(name string)) (add, remove floorWriter)

// floorQueue orders the claims of one name.
type floorQueue struct {
	turn          chan struct{}
	places, stays atomic.Int64 // how many claims it has had, and has
}

// floorPeer returns a floor whose clients spread their names over laneCount queues, each of
// which sends batches. After a large batch, a queue waits up to patience for as many claims again.
func floorPeer(laneCount int, patience time.Duration, open floorStore) contender {
	var queues sync.Map
	var ids atomic.Int64 // ids in order cost an index the least
	return contender{floorName, func(s *scope, dial storeurl.Dialer) workload.Client {
		add, remove := open(s, dial, func(name string) {
			found, _ := queues.Load(name)
			<-found.(*floorQueue).turn
		})
		lanes := make([]struct{ add, remove func(*floorClaim) error }, laneCount)
		for i := range lanes {
			lanes[i].add, lanes[i].remove = inBatches(s, add, patience), inBatches(s, remove, patience)
		}
		made := 0
		return func(name string) (workload.Mutex, error) {
			found, _ := queues.LoadOrStore(name, &floorQueue{turn: make(chan struct{}, 1)})
			queue, lane := found.(*floorQueue), lanes[made%len(lanes)]
			made++
			return func(ctx context.Context) (workload.Lease, error) {
				claim := &floorClaim{name: name, id: fmt.Sprintf("%026d", ids.Add(1)), place: queue.places.Add(1), done: make(chan error, 1)}
				claim.waits = queue.stays.Add(1) > 1
				if err := lane.add(claim); err != nil {
					return nil, err
				}
				select {
				case queue.turn <- struct{}{}:
				case <-ctx.Done(): // a hand-over has failed
					return nil, ctx.Err()
				}
				return release(func(context.Context) error {
					claim.handsOn = queue.stays.Add(-1) > 0
					err := lane.remove(claim)
					if !claim.handsOn {
						<-queue.turn
					}
					return err
				}), nil
			}, nil
		}
	}}
}

// inBatches returns a function that writes a claim, together with those of the other
// callers that have come since the last request.
func inBatches(s *scope, write floorWriter, patience time.Duration) func(*floorClaim) error {
	waiting := make(chan *floorClaim, poolSize)
	s.Cleanup(func() { close(waiting) })
	go func() {
		usual := 0
		for first := range waiting {
			claims := []*floorClaim{first}
			if usual >= 8 && patience > 0 {
				for timeout := time.After(patience); len(claims) < usual; {
					select {
					case claim := <-waiting:
						claims = append(claims, claim)
					case <-timeout:
						usual = 0
					}
				}
			}
			runtime.Gosched()
			for len(waiting) > 0 {
				claims = append(claims, <-waiting)
			}
			usual = max(usual, len(claims))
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
