package zkstore

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/baton/baton/internal/seam"
)

var (
	errSilent  = errors.New("no server answered for as long as the session lasts")
	errRetired = errors.New("the session is closed")
)

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// interrupted reports whether err comes from the loss of a connection or
// session, rather than from the request.
func interrupted(err error) bool {
	return isAny(err, zk.ErrConnectionClosed, zk.ErrClosing, zk.ErrNoServer,
		zk.ErrSessionExpired, zk.ErrSessionMoved, errSilent, errRetired)
}

// describe names the server in an error, and marks it if a retry is useless.
func describe(server string, err error) error {
	err = fmt.Errorf("ZooKeeper at %s: %w", server, err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case isAny(err, zk.ErrNoAuth, zk.ErrAuthFailed):
		return seam.Denied(fmt.Errorf("%w; check the user and password, and the ACLs under the root", err))
	case untrusted, isAny(err, zk.ErrInvalidACL, zk.ErrInvalidPath, zk.ErrBadArguments, zk.ErrNoChildrenForEphemerals):
		return seam.Permanent(err)
	}
	return err
}

// at names the path of a failed request. It returns nil for a nil error.
func at(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", path, err)
}

// except returns err, or nil if it is one of the expected.
func except(err error, expected ...error) error {
	if isAny(err, expected...) {
		return nil
	}
	return err
}
