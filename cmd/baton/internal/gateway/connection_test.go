package gateway

import (
	"fmt"
	"io"
	"net"
	"testing"
	"time"
)

// pipeListener accepts connections in memory, which unlike sockets follow the bubble's clock.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error { close(l); return nil }

func (pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

// dial returns a connection to an HTTP server of the gateway.
func (f *fixture) dial() net.Conn {
	listener, server := make(pipeListener), f.gateway.newServer()
	go func() { _ = server.Serve(listener) }()
	near, far := net.Pipe()
	listener <- far
	f.Cleanup(func() {
		_ = near.Close()
		_ = server.Close()
		time.Sleep(time.Second) // the server pauses before it drops some connections
	})
	return near
}

func TestConnectionIsClosedIfTheBodyIsLate(t *testing.T) {
	for _, target := range []string{"PUT " + pathOf("one"), "PUT /v1/claims/short", "PUT /elsewhere", "GET /healthz"} {
		withGateway(t, Config{}, func(f *fixture) {
			conn, start := f.dial(), time.Now()
			fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\n", target)
			_, _ = io.ReadAll(conn)
			if took := time.Since(start); took < readTimeout || took > readTimeout+time.Second {
				f.Errorf("%s: the connection was closed after %v, want %v", target, took, readTimeout)
			}
		})
	}
}
