// Flashsale starts several processes that sell one stock over HTTP, and shows
// which guards keep them from selling more than there is.
//
//	go run ./examples/flashsale
//	go run ./examples/flashsale -freeze
//
// The lesson is in shop.go. The other files stage the sale.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"
)

type config struct {
	DB, Store      string
	Stock, Sellers int
	TTL            time.Duration
	Freeze         bool
}

func main() {
	var c config
	flag.StringVar(&c.DB, "db", "", "`URL` of the database with the stock: sqlite:, postgres:// or mysql:// (default a temporary file)")
	flag.StringVar(&c.Store, "store", "", "`URL` of the lock's store (default a temporary file)")
	flag.IntVar(&c.Stock, "stock", 100, "units on sale")
	flag.IntVar(&c.Sellers, "sellers", 3, "processes that sell")
	flag.DurationVar(&c.TTL, "ttl", 2*time.Second, "TTL of the frozen seller's lease")
	flag.BoolVar(&c.Freeze, "freeze", false, "stop one seller past its lease, between its read and its write")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if encoded := os.Getenv(sellerEnv); encoded != "" {
		err = serve(ctx, encoded)
	} else {
		err = run(ctx, c, os.Stdout)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "flashsale:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, c config, out io.Writer) error {
	switch {
	case c.Stock < 1 || c.Sellers < 2:
		return errors.New("a sale takes a -stock of at least 1 and at least 2 -sellers")
	case strings.HasPrefix(strings.ToLower(c.Store), "mem:"):
		return errors.New("the sellers are processes, which cannot share a -store in memory")
	}
	dir, err := os.MkdirTemp("", "flashsale-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	c.DB = cmp.Or(c.DB, "sqlite:"+filepath.Join(dir, "shop.db"))
	c.Store = cmp.Or(c.Store, "sqlite:"+filepath.Join(dir, "locks.db"))
	s, err := openShop(ctx, c)
	if err != nil {
		return err
	}
	defer s.close()

	sellers := make([]*seller, c.Sellers)
	for i := range sellers {
		own := c
		own.Freeze = c.Freeze && i == 0
		if sellers[i], err = startSeller(ctx, own); err != nil {
			return err
		}
		defer sellers[i].stop()
	}

	names := []string{"none", "pessimistic", "optimistic", "lock+fence", "combiner"}
	if c.Freeze {
		names = []string{"lock", "lock+fence", "combiner"}
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "guard\tstock\tsold\toversold\tfenced off\torders/s")
	for _, guard := range names {
		if err := sale(ctx, c, s, sellers, guard, table); err != nil {
			return fmt.Errorf("%s: %w", guard, err)
		}
	}
	return table.Flush()
}

// sale sells a new item under one guard, and writes a line of the table.
func sale(ctx context.Context, c config, s *shop, sellers []*seller, guard string, table io.Writer) error {
	item := rand.Int64()
	if _, err := s.db.ExecContext(ctx, s.db.bind("INSERT INTO baton_flashsale (item, remaining) VALUES ($1, $2)"), item, c.Stock); err != nil {
		return err
	}
	defer func() { // a row that stays behind harms no later sale
		_, _ = s.db.ExecContext(ctx, s.db.bind("DELETE FROM baton_flashsale WHERE item = $1"), item)
		_ = s.fence.Reset(ctx, lockName(item))
	}()

	buyers, start := &crowd{path: fmt.Sprintf("/buy/%s/%d", guard, item)}, time.Now()
	if c.Freeze {
		if err := buyers.rushAroundFrozen(ctx, sellers); err != nil {
			return err
		}
		sellers = sellers[1:] // they sell whatever its late write has put back
	}
	if err := persist(func() error { return buyers.rush(ctx, sellers) }); err != nil {
		return err
	}
	elapsed := time.Since(start)

	var sold int
	if err := s.db.QueryRowContext(ctx, s.db.bind("SELECT sold FROM baton_flashsale WHERE item = $1"), item).Scan(&sold); err != nil {
		return err
	}
	_, err := fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%.0f\n", guard, c.Stock, sold, max(sold-c.Stock, 0), buyers.refused.Load(), float64(sold)/elapsed.Seconds())
	return err
}
