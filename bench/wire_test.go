package main

import (
	"slices"
	"strings"
	"testing"
)

func TestRequestsAreCountedHoweverTheyAreSplit(t *testing.T) {
	for name, c := range map[string]struct {
		framing framing
		stream  string // two requests
	}{
		"redis": {redisFraming, "*2\r\n$4\r\nECHO\r\n$8\r\n\r\n*1\r\n$1\r\n" + "*2\r\n$4\r\nECHO\r\n$0\r\n\r\n"},
		"zk":    {zkFraming, "\x00\x00\x00\x02hi" + "\x00\x00\x00\x01a" + "\x00\x00\x00\x03abc"},
		"grpc": {grpcFraming, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" +
			"\x00\x00\x01\x01\x04\x00\x00\x00\x01h" + // headers
			"\x00\x40\x00\x00\x00\x00\x00\x00\x01" + strings.Repeat("a", 16384) + "\x00\x00\x01\x00\x00\x00\x00\x00\x01a" +
			"\x00\x00\x01\x00\x00\x00\x00\x00\x01b" +
			"\x00\x00\x00\x00\x01\x00\x00\x00\x01"}, // the stream's end
		"postgres": {postgresFraming, "\x00\x00\x00\x08\x00\x03\x00\x00" + "Q\x00\x00\x00\x05Q" + "B\x00\x00\x00\x05E" + "E\x00\x00\x00\x04" + "S\x00\x00\x00\x04"},
		"mysql":    {mysqlFraming, "\x02\x00\x00\x01hi" + "\x01\x00\x00\x00\x0e" + "\x02\x00\x00\x00\x03x"},
	} {
		for _, size := range []int{1, 3, len(c.stream)} {
			conn := &countedConn{counter: &counter{framing: c.framing}}
			for part := range slices.Chunk([]byte(c.stream), size) {
				conn.count(part)
			}
			if got := conn.counter.requests.Load(); got != 2 || len(conn.partial) > 0 {
				t.Errorf("%s in writes of %d: %d requests, and %q left", name, size, got, conn.partial)
			}
		}
	}
}
