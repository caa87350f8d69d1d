package memstore

import (
	"container/list"
	"iter"
	"time"

	"github.com/baton/baton/internal/seam"
)

type entry struct {
	seam.Entry
	expiry time.Time
	wake   func(id string, token int64)
}

// queue is the claims of one name. After each change its holders are those
// that the admission rule gives.
type queue struct {
	order   list.List // of *entry
	byID    map[string]*list.Element
	token   *int64    // the store's last
	soonest time.Time // no claim expires before this
	granted []entry   // waiters that were granted, and are yet to be woken
}

func newQueue(token *int64) *queue {
	return &queue{byID: map[string]*list.Element{}, token: token}
}

func (q *queue) all() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for at := q.order.Front(); at != nil; {
			e := at.Value.(*entry)
			at = at.Next() // first, so that the caller may remove e
			if !yield(e) {
				return
			}
		}
	}
}

func (q *queue) find(id string) *entry {
	if at := q.byID[id]; at != nil {
		return at.Value.(*entry)
	}
	return nil
}

func (q *queue) add(now time.Time, c *seam.Claim, wake func(string, int64)) *entry {
	e := &entry{
		Entry:  seam.Entry{Mode: c.Mode, ID: c.ID, Owner: c.Owner, Tick: c.Tick, Since: now},
		expiry: now.Add(c.TTL),
	}
	if q.order.Len() == 0 || e.expiry.Before(q.soonest) {
		q.soonest = e.expiry
	}
	q.byID[c.ID] = q.order.PushBack(e)
	q.promote(now)
	e.wake = wake // a claim granted on joining learns it from the answer
	return e
}

func (q *queue) remove(now time.Time, e *entry) {
	q.unlink(e)
	q.promote(now)
}

func (q *queue) unlink(e *entry) {
	q.order.Remove(q.byID[e.ID])
	delete(q.byID, e.ID)
}

func (q *queue) expire(now time.Time) {
	if now.Before(q.soonest) {
		return
	}
	q.soonest = time.Time{}
	for e := range q.all() {
		if !now.Before(e.expiry) {
			q.unlink(e)
		} else if q.soonest.IsZero() || e.expiry.Before(q.soonest) {
			q.soonest = e.expiry
		}
	}
	q.promote(now)
}

func (q *queue) promote(now time.Time) {
	var rule seam.Admission
	for e := range q.all() {
		if !rule.Admit(e.Mode) {
			return
		}
		if !e.Held {
			*q.token++
			e.Held, e.Token, e.Since = true, *q.token, now
			if e.wake != nil {
				q.granted = append(q.granted, *e)
			}
		}
	}
}

func (q *queue) takeGranted() []entry {
	granted := q.granted
	q.granted = nil
	return granted
}

// pollAfter returns when a waiter should look for claims that have expired.
func (q *queue) pollAfter(now time.Time, waiter *entry) time.Duration {
	const farBack = 64
	ahead := 0
	for e := range q.all() {
		if e == waiter || ahead == farBack {
			break
		}
		ahead++
	}
	return seam.PollAfter(ahead, q.soonest.Sub(now))
}
