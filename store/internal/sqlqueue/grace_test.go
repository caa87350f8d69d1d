package sqlqueue

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestSharedGraceEndsASecondAfterItsOwnContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache graceCache
		start, graces := time.Now(), map[time.Duration]context.Context{}
		for _, timeout := range []time.Duration{time.Second, time.Minute} {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			first, stop := withGrace(cache.share(ctx))
			stop() // the end of one call must not end the next
			if graces[timeout], _ = withGrace(cache.share(ctx)); graces[timeout] != first {
				t.Error("two calls with one context have a grace each")
			}
		}
		for _, timeout := range []time.Duration{time.Second, time.Minute} {
			if <-graces[timeout].Done(); time.Since(start) != timeout+time.Second {
				t.Errorf("the grace of a context of %v ended after %v", timeout, time.Since(start))
			}
		}
	})
}
