package storeurl

import (
	"errors"
	"io"

	"github.com/baton/baton/internal/seam"
)

func openMem(string, Dialer) (seam.Store, io.Closer, error) {
	return seam.Store{}, nil, errors.ErrUnsupported
}
