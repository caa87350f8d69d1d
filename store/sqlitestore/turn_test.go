//go:build linux || darwin

package sqlitestore

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestWritersOfAFileTakeTurns(t *testing.T) {
	path := filepath.Join(t.TempDir(), "locks.db")
	if err := os.WriteFile(path+"-wal", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	first, second := newTurns(), newTurns()
	end, err := first.take(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := second.take(brief, path); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("during another's turn: got %v, want to wait", err)
	}
	end()
	// The wait that was given up must keep neither client out.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for _, client := range []turns{second, first} {
		end, err := client.take(ctx, path)
		if err != nil {
			t.Fatal(err)
		}
		end()
	}
}
