package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/baton/baton/internal/testkit/testserver"
)

const stock = 20

func TestMain(m *testing.M) {
	if os.Getenv(sellerEnv) != "" {
		main()
		return
	}
	goleak.VerifyTestMain(m)
}

type outcome struct{ sold, oversold, fencedOff int }

// outcomes runs a sale and reads its table.
func outcomes(t *testing.T, c config) map[string]outcome {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var out strings.Builder
	if err := run(ctx, c, &out); err != nil {
		t.Fatal(err)
	}
	t.Log("\n" + out.String())
	found := map[string]outcome{}
	for _, line := range strings.Split(strings.TrimSpace(out.String()), "\n")[1:] {
		var guard string
		var o outcome
		if _, err := fmt.Sscan(line, &guard, new(int), &o.sold, &o.oversold, &o.fencedOff, new(float64)); err != nil {
			t.Fatalf("line %q: %v", line, err)
		}
		found[guard] = o
	}
	return found
}

func TestSale(t *testing.T) {
	for name, newDB := range map[string]func(*testing.T) string{
		"defaults": func(*testing.T) string { return "" },
		"postgres": func(t *testing.T) string { return testserver.StartPostgres(t).NewDatabase(t).URL() },
		"mysql":    func(t *testing.T) string { return testserver.StartMySQL(t).NewDatabase(t).URL() },
	} {
		t.Run(name, func(t *testing.T) {
			url := newDB(t)
			c := config{DB: url, Store: url, Stock: stock, Sellers: 3, TTL: 2 * time.Second}
			t.Run("oversells only without a guard", func(t *testing.T) {
				got := outcomes(t, c)
				if o := got["none"]; o.sold <= stock || o.oversold != o.sold-stock {
					t.Errorf("none: %+v, want it oversold", o)
				}
				for _, guard := range []string{"pessimistic", "optimistic", "lock+fence", "combiner"} {
					if o := got[guard]; o.sold != stock || o.oversold != 0 {
						t.Errorf("%s: %+v, want %d sold", guard, o, stock)
					}
				}
			})
			t.Run("only the fence stops a frozen seller", func(t *testing.T) {
				c.Freeze = true
				got := outcomes(t, c)
				if o := got["lock"]; o.sold < 2*stock {
					t.Errorf("lock: %+v, want the stock sold twice", o)
				}
				for _, guard := range []string{"lock+fence", "combiner"} {
					if o := got[guard]; o.sold != stock || o.fencedOff == 0 {
						t.Errorf("%s: %+v, want %d sold and an order fenced off", guard, o, stock)
					}
				}
			})
		})
	}
}

func TestBadFlagIsNamedWithoutItsPassword(t *testing.T) {
	for word, c := range map[string]config{
		"-stock":   {Sellers: 2},
		"-sellers": {Stock: 1, Sellers: 1},
		"-store":   {Stock: 1, Sellers: 2, Store: "mem:"},
		"-db":      {Stock: 1, Sellers: 2, DB: "mysql://u:hunter2@[bad/db"},
	} {
		err := run(t.Context(), c, t.Output())
		if err == nil || !strings.Contains(err.Error(), word) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", word, err)
		}
	}
}
