package zkstore

import (
	"testing"
	"testing/synctest"
	"time"
)

const granted = 12 * time.Second

func TestRegularProbesKeepTwoThirdsOfTheTimeoutSafe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var e sessionLifetime
		e.connected(time.Now(), granted)
		for range 3 * probesPerTimeout {
			time.Sleep(granted / probesPerTimeout)
			if got := e.ttl(); got != granted*2/3 {
				t.Fatalf("safe for %v", got)
			}
			e.answered(time.Now())
		}
	})
}

func TestActivityAfterAPauseCountsOnlyOnceTheLeaderHasAskedForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var e sessionLifetime
		e.connected(time.Now(), granted)
		time.Sleep(10 * time.Second)
		e.answered(time.Now())
		for _, want := range []time.Duration{2 * time.Second, time.Second, 0, 8 * time.Second} {
			if got := e.ttl(); got != want {
				t.Errorf("safe for %v, want %v", got, want)
			}
			time.Sleep(time.Second)
		}
	})
}
