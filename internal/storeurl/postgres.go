package storeurl

import (
	"errors"
	"io"

	"github.com/baton/baton/internal/seam"
)

func openPostgres(string, Dialer) (seam.Store, io.Closer, error) {
	return seam.Store{}, nil, errors.ErrUnsupported
}
