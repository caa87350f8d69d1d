package storeurl

import (
	"errors"
	"io"

	"github.com/baton/baton/internal/seam"
)

func openSQLite(string, Dialer) (seam.Store, io.Closer, error) {
	return seam.Store{}, nil, errors.ErrUnsupported
}

func openLocal() (seam.Store, io.Closer, error) {
	return seam.Store{}, nil, errors.ErrUnsupported
}
