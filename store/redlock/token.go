package redlock

import (
	"sync"
	"time"
)

// proposer guesses tokens that every node will accept: above its last one, and
// near its clock. A good guess saves the second round; a bad one does no
// harm, as the nodes check it.
type proposer struct {
	mu     sync.Mutex
	last   int64
	offset int64 // of the nodes' tokens from this machine's clock, in µs
}

// propose calls send with the next token. Calls do not overlap, so tokens reach
// each node's queue in rising order.
func (p *proposer) propose(send func(token int64)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last = max(p.last+1, time.Now().UnixMicro()+p.offset)
	send(p.last)
}

// correct learns from a vote in which a node chose another token.
func (p *proposer) correct(proposed, chosen int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if offset := chosen - time.Now().UnixMicro(); chosen < proposed || offset > p.offset {
		p.last, p.offset = chosen, offset
	}
}
