package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const buyersPerSeller = 4

// seller is a seller's process, as the sale sees it.
type seller struct {
	cmd  *exec.Cmd
	in   io.WriteCloser
	out  *bufio.Reader
	addr string
}

// startSeller starts a process that is killed if ctx ends.
func startSeller(ctx context.Context, c config) (*seller, error) {
	self, selfErr := os.Executable()
	encoded, encodeErr := json.Marshal(c)
	cmd := exec.CommandContext(ctx, self)
	cmd.Env, cmd.Stderr = append(os.Environ(), sellerEnv+"="+string(encoded)), os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(selfErr, encodeErr, inErr, outErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s := &seller{cmd: cmd, in: in, out: bufio.NewReader(out)}
	line, err := s.out.ReadString('\n')
	if err != nil {
		return nil, fmt.Errorf("a seller did not start: %w", errors.Join(err, cmd.Wait()))
	}
	s.addr = strings.TrimSpace(line)
	return s, nil
}

func (s *seller) stop() {
	_ = s.in.Close()
	_ = s.cmd.Wait() // it reports its own errors
}

// rejection is a seller's answer to an order that failed.
type rejection struct {
	status  int
	message string
}

func (r *rejection) Error() string { return fmt.Sprintf("status %d: %s", r.status, r.message) }

// persist calls f again, a few times, while the lock's store is unavailable.
func persist(f func() error) error {
	for try := 1; ; try++ {
		err := f()
		if r, ok := errors.AsType[*rejection](err); !ok || r.status != http.StatusServiceUnavailable || try == 10 {
			return err
		}
		time.Sleep(time.Duration(try) * 100 * time.Millisecond)
	}
}

// crowd is the buyers of one item.
type crowd struct {
	path    string
	refused atomic.Int64 // orders that the fence stopped
}

// buy places one order, and reports whether the item is sold out.
func (c *crowd) buy(ctx context.Context, from *seller, query string) (soldOut bool, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+from.addr+c.path+query, nil)
	if err != nil {
		return false, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusAccepted, http.StatusGone:
	case http.StatusConflict:
		c.refused.Add(1)
	default:
		message, _ := io.ReadAll(response.Body) // the status will do without it
		return false, &rejection{response.StatusCode, strings.TrimSpace(string(message))}
	}
	return response.StatusCode == http.StatusGone, nil
}

// rush buys from all the sellers at once, until the item is sold out.
func (c *crowd) rush(ctx context.Context, sellers []*seller) error {
	var buyers errgroup.Group
	for i := range buyersPerSeller * len(sellers) {
		buyers.Go(func() error {
			for {
				if soldOut, err := c.buy(ctx, sellers[i%len(sellers)], ""); soldOut || err != nil {
					return err
				}
			}
		})
	}
	return buyers.Wait()
}

// rushAroundFrozen freezes the first seller between its read and its write,
// buys the whole stock from the others, and lets it go on. The others can sell
// only once its lease has run out, so nothing here depends on timing.
func (c *crowd) rushAroundFrozen(ctx context.Context, sellers []*seller) error {
	victim := sellers[0]
	steps, ctx := errgroup.WithContext(ctx)
	steps.Go(func() error {
		err := persist(func() error {
			_, err := c.buy(ctx, victim, "?stall")
			return err
		})
		if err != nil {
			_ = victim.cmd.Process.Kill() // it will never say that it is paying
		}
		return err
	})
	steps.Go(func() error {
		if _, err := victim.out.ReadString('\n'); err != nil {
			return nil // the other goroutine reports why the order failed
		}
		// A seller that is frozen in the middle of a renewal blocks a SQLite store.
		// The next try then thaws it for a moment, while its order stays stalled.
		err := persist(func() error {
			return whileFrozen(victim.cmd.Process, func() error { return c.rush(ctx, sellers[1:]) })
		})
		if err == nil {
			_, err = fmt.Fprintln(victim.in, "resume")
		}
		return err
	})
	return steps.Wait()
}
