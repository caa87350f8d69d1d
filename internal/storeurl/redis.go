package storeurl

import (
	"errors"
	"io"

	"github.com/baton/baton/internal/seam"
)

func openRedis(string, Dialer) (seam.Store, io.Closer, error) {
	return seam.Store{}, nil, errors.ErrUnsupported
}
