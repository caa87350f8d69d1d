package storeurl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/seam"
)

// pingTimeout bounds the first contact with a store that stays silent.
const pingTimeout = 10 * time.Second

// Open returns a client that owns its connections to the store at a URL, once
// that has answered. The driver is the client's own, for diagnosis.
func Open(ctx context.Context, rawURL string, dial Dialer, opts ...baton.Option) (*baton.Client, seam.Driver, error) {
	store, handle, err := Store(rawURL, dial)
	if err != nil {
		return nil, nil, fmt.Errorf("baton: %w", err)
	}
	return Connect(ctx, store, handle, opts...)
}

// Connect is [Open] for what [Store] returned. The client takes over the
// handle, which may be nil, even if there is an error.
func Connect(ctx context.Context, store seam.Store, handle io.Closer, opts ...baton.Option) (*baton.Client, seam.Driver, error) {
	driver := &owner{handle: handle}
	client, err := baton.New(seam.NewStore(func(env seam.Env) (_ seam.Driver, err error) {
		driver.Driver, err = seam.Open(store, env)
		return driver, err
	}), opts...)
	if err != nil {
		_ = driver.closeHandle()
		return nil, nil, err
	}
	if err := ping(ctx, driver); err != nil {
		_ = client.Close()
		return nil, nil, fmt.Errorf("baton: connect: %w", err)
	}
	return client, driver, nil
}

func ping(caller context.Context, driver seam.Driver) error {
	ctx, cancel := context.WithTimeout(caller, pingTimeout)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- driver.Ping(ctx) }() // closing the client ends one that overruns
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		// The driver's own error names the address, so give it a moment.
		select {
		case err = <-done:
		case <-time.After(50 * time.Millisecond):
			err = errors.New("no answer")
		}
	}
	switch {
	case err == nil, seam.IsPermanent(err):
		return err
	case caller.Err() != nil:
		return fmt.Errorf("%w: %s: %w", baton.ErrUnavailable, err.Error(), caller.Err())
	}
	return fmt.Errorf("%w: %s", baton.ErrUnavailable, err.Error())
}

// owner is a driver that closes the client library's handle after itself.
type owner struct {
	seam.Driver
	handle io.Closer
}

func (o *owner) Close(ctx context.Context) error {
	return errors.Join(o.Driver.Close(ctx), o.closeHandle())
}

func (o *owner) closeHandle() error {
	if o.handle == nil {
		return nil
	}
	return o.handle.Close()
}
