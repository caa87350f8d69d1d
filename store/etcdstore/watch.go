package etcdstore

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/metadata"
)

const (
	// maxNarrow is how many of a session's queues have a watch to themselves.
	// The others share one on the whole prefix, which takes no goroutine for
	// each, but also brings the changes of every other client.
	maxNarrow = 32

	// watchLinger is how long a watch outlasts its last waiter, ready for the next.
	watchLinger = 400 * time.Millisecond

	rewatchPause = 200 * time.Millisecond
)

var errWatchClosed = errors.New("the watch was closed")

// feed is a watch that keeps the mirrors of some lines up to date.
//
// It watches from now, and reads each queue afterwards. A watch from a past
// revision can find it compacted, and is served up to 100 ms late.
type feed struct {
	prefix string
	cancel context.CancelFunc
	added  chan struct{} // says that unread has grown

	// A line is in one of these, by its queue. Events apply only to those read
	// since the watch began, as others may have missed some.
	unread, read map[string]*line
}

// startWatch has the line's mirror kept up to date. The caller holds mu.
func (d *driver) startWatch(l *line) {
	s := l.session
	switch {
	case l.feed != nil:
		return
	case s.narrow < maxNarrow:
		s.narrow++
		l.feed = d.newFeed(s, l.queue)
	default:
		if s.wide == nil {
			s.wide = d.newFeed(s, string(d.keys))
		}
		l.feed = s.wide
	}
	l.feed.unread[l.queue] = l
	signal(l.feed.added)
}

func (l *line) stopIdleWatch() {
	f, s := l.feed, l.session
	if f == nil || l.waiters > 0 || time.Since(l.waited) < watchLinger {
		return
	}
	l.feed = nil
	l.dropIfUnused()
	delete(f.unread, l.queue)
	delete(f.read, l.queue)
	switch {
	case len(f.unread)+len(f.read) > 0:
		return
	case f == s.wide:
		s.wide = nil
	default:
		s.narrow--
	}
	f.cancel()
}

func (d *driver) newFeed(s *session, prefix string) *feed {
	ctx, cancel := context.WithCancel(s.ctx)
	f := &feed{prefix: prefix, cancel: cancel, added: make(chan struct{}, 1), unread: map[string]*line{}, read: map[string]*line{}}
	d.spawn(func() {
		for {
			err := d.follow(ctx, f)
			if !sleep(ctx, rewatchPause) {
				return
			}
			d.env.Log.Debug("watching etcd anew", "prefix", prefix, "error", err)
			d.mu.Lock()
			maps.Copy(f.unread, f.read)
			clear(f.read)
			d.mu.Unlock()
		}
	})
	return f
}

// follow feeds the mirrors until the watch breaks.
func (d *driver) follow(ctx context.Context, f *feed) error {
	// Watches with the same metadata share a stream, and with it a login. Once
	// that has expired the stream refuses new watches, so they move to another.
	stream := strconv.FormatInt(d.refusals.Load(), 10)
	watchCtx, cancel := context.WithCancel(metadata.AppendToOutgoingContext(ctx, "baton-stream", stream))
	defer cancel()
	changes := d.client.Watch(watchCtx, f.prefix, clientv3.WithPrefix(), clientv3.WithCreatedNotify())
	change, open := <-changes
	if change.Err() != nil {
		d.refusals.Add(1)
	}
	// Also after a refusal, as a read renews the login and a watch does not.
	err := d.readQueues(ctx, f)
	for open && err == nil && change.Err() == nil {
		select {
		case <-f.added:
			err = d.readQueues(ctx, f)
		case change, open = <-changes:
			d.apply(f, change.Events)
		}
	}
	return cmp.Or(err, change.Err(), errWatchClosed)
}

// readQueues loads the feed's unread lines. It runs in place of apply, so what
// it reads is no older than any event that has been passed over.
func (d *driver) readQueues(ctx context.Context, f *feed) error {
	d.mu.Lock()
	unread := slices.Collect(maps.Values(f.unread))
	d.mu.Unlock()
	for lines := range slices.Chunk(unread, batchSize) {
		var gets []clientv3.Op
		for _, l := range lines {
			gets = append(gets, clientv3.OpGet(l.queue, clientv3.WithPrefix()))
		}
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		reply, err := d.txn(ctx, gets...)
		cancel()
		if err != nil {
			return err
		}
		d.mu.Lock()
		for i, l := range lines {
			if f.unread[l.queue] == l {
				delete(f.unread, l.queue)
				f.read[l.queue] = l
				l.mirror.load(l.queue, reply.Responses[i].GetResponseRange().GetKvs(), reply.Header.Revision)
				d.promote(l)
			}
		}
		d.unlock()
	}
	return nil
}

// apply takes one answer of the watch, which never splits a revision.
func (d *driver) apply(f *feed, events []*clientv3.Event) {
	d.mu.Lock()
	defer d.unlock()
	changed := map[*line]bool{}
	for _, event := range events {
		kv, key := event.Kv, string(event.Kv.Key)
		l := f.read[queueOf(key)]
		if l == nil || kv.ModRevision <= l.mirror.loaded {
			continue
		}
		changed[l], l.mirror.revision = true, kv.ModRevision
		if event.Type == clientv3.EventTypeDelete {
			l.mirror.remove(key)
		} else {
			l.mirror.put(kv)
		}
		if t := l.tickets[key]; t != nil && t.revision != 0 && kv.ModRevision > t.revision && !stateOf(t.claim).ended() {
			d.wakes = append(d.wakes, wake{id: t.claim.ID}) // someone else has touched its key
		}
	}
	for l := range changed {
		d.promote(l)
	}
}

// signal wakes the reader of a channel with room for one, without waiting.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
