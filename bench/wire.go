package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
)

// counter counts the requests that clients write to their connections. The
// servers' own counters differ too much: Redis's includes each call in a script.
type counter struct {
	framing  framing
	requests atomic.Int64
}

// framing returns the size of the message at the start of b, and whether it is
// a request. The size is 0 or beyond b if more is needed. The first message of
// a connection is special in most protocols.
type framing func(b []byte, first bool) (size int, request bool)

func (c *counter) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := direct(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return &countedConn{Conn: conn, counter: c}, nil
}

type countedConn struct {
	net.Conn
	counter *counter

	mu      sync.Mutex
	partial []byte
	greeted bool
}

func (c *countedConn) Write(b []byte) (int, error) {
	c.count(b)
	return c.Conn.Write(b)
}

func (c *countedConn) count(b []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.partial = append(c.partial, b...)
	for {
		size, request := c.counter.framing(c.partial, !c.greeted)
		if size == 0 || size > len(c.partial) {
			return
		}
		if request {
			c.counter.requests.Add(1)
		}
		c.partial, c.greeted = c.partial[size:], true
	}
}

// redisFraming counts commands: each is an array of strings with their lengths.
func redisFraming(b []byte, _ bool) (size int, request bool) {
	header := func() (n int, ok bool) {
		line, _, ok := bytes.Cut(b[min(size, len(b)):], []byte("\r\n"))
		if ok {
			size += len(line) + 2
			n, _ = strconv.Atoi(string(line[1:]))
		}
		return n, ok
	}
	parts, ok := header()
	for ; ok && parts > 0; parts-- {
		var length int
		length, ok = header()
		size += length + 2
	}
	if !ok {
		return 0, false
	}
	return size, true
}

// zkFraming counts packets, of which a multi is one.
func zkFraming(b []byte, first bool) (size int, request bool) {
	if len(b) < 4 {
		return 0, false
	}
	return 4 + int(binary.BigEndian.Uint32(b)), !first
}

// grpcFraming counts messages, each by its last HTTP/2 data frame.
func grpcFraming(b []byte, first bool) (size int, request bool) {
	const preface, header, data, fullFrame = 24, 9, 0, 16384
	if first {
		return preface, false
	}
	if len(b) < header {
		return 0, false
	}
	length := int(binary.BigEndian.Uint32(b) >> 8)
	return header + length, b[3] == data && length > 0 && length < fullFrame
}

// postgresFraming counts statements: simple queries, and executions.
func postgresFraming(b []byte, first bool) (size int, request bool) {
	switch {
	case len(b) < 5:
		return 0, false
	case first: // it has no type
		return int(binary.BigEndian.Uint32(b)), false
	}
	return 1 + int(binary.BigEndian.Uint32(b[1:])), b[0] == 'Q' || b[0] == 'E'
}

// mysqlFraming counts commands, which start a new sequence of packets.
func mysqlFraming(b []byte, _ bool) (size int, request bool) {
	if len(b) < 4 {
		return 0, false
	}
	return 4 + int(binary.LittleEndian.Uint32(b)&0xffffff), b[3] == 0
}
