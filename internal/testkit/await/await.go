// Package await lets a test wait for a state that announces itself by no event,
// such as the contents of a server.
package await

import (
	"testing"
	"time"
)

// Limit is how long a test waits before it fails. It is generous, because it
// bounds a hang and measures nothing.
const Limit = time.Minute

// True returns as soon as reached reports true. If that takes longer than
// [Limit], it fails the test, naming what it waited for.
func True(t testing.TB, what string, reached func() bool) {
	t.Helper()
	deadline := time.Now().Add(Limit)
	for pause := time.Millisecond; !reached(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting after %v for: %s", Limit, what)
		}
		time.Sleep(pause)
	}
}
