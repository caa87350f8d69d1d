package storeurl

import (
	"context"
	"errors"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// etcdLogin logs in when a request needs it, and again when its token expires.
//
// The client library's own login will not do. It runs in clientv3.New, where no
// caller's context bounds it, and again for every stream. It also sends the
// expired token with the new login, which etcd 3.4.23 refuses, for ever.
type etcdLogin struct {
	user, password string
	token          atomic.Pointer[string] // nil before a login; "" if the server wants none
}

// sign returns ctx with a token, and the token.
func (l *etcdLogin) sign(ctx context.Context, conn *grpc.ClientConn) (context.Context, *string, error) {
	token := l.token.Load()
	if token == nil {
		reply, err := pb.NewAuthClient(conn).Authenticate(ctx, &pb.AuthenticateRequest{Name: l.user, Password: l.password})
		if err != nil && !errors.Is(rpctypes.Error(err), rpctypes.ErrAuthNotEnabled) {
			return nil, nil, err
		}
		token = new(reply.GetToken())
		l.token.Store(token)
	}
	if *token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, *token)
	}
	return ctx, token, nil
}

// tokenRefused reports whether err says that a request's token is missing or expired.
func tokenRefused(err error) bool {
	err = rpctypes.Error(err)
	return errors.Is(err, rpctypes.ErrInvalidAuthToken) || errors.Is(err, rpctypes.ErrAuthOldRevision) || errors.Is(err, rpctypes.ErrUserEmpty)
}

// forget makes the next request log in, unless the token has been replaced already.
func (l *etcdLogin) forget(token *string) { l.token.CompareAndSwap(token, nil) }

func (l *etcdLogin) unary(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	if _, ok := request.(*pb.AuthenticateRequest); ok {
		return invoke(ctx, method, request, reply, conn, opts...)
	}
	for again := false; ; again = true {
		signed, token, err := l.sign(ctx, conn)
		if err != nil {
			return err
		}
		err = invoke(signed, method, request, reply, conn, opts...)
		if !tokenRefused(err) {
			return err
		}
		// A request that is refused for its token has had no effect, so it can be repeated.
		l.forget(token)
		if again {
			return err
		}
	}
}

func (l *etcdLogin) stream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	signed, token, err := l.sign(ctx, conn)
	if err != nil {
		return nil, err
	}
	stream, err := open(signed, desc, conn, method, opts...)
	if err != nil {
		return nil, err
	}
	return &etcdSignedStream{ClientStream: stream, login: l, token: token}, nil
}

// etcdSignedStream is a stream that was opened with a token. If the server refuses
// the token, the next request or stream logs in again.
type etcdSignedStream struct {
	grpc.ClientStream
	login *etcdLogin
	token *string
}

func (s *etcdSignedStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if tokenRefused(err) {
		s.login.forget(s.token)
	}
	return err
}
