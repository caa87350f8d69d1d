package etcdstore

import (
	"context"
	"errors"
	"fmt"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/baton/baton/internal/seam"
)

// call makes one request with f, and classifies its error. It fails at once
// where the client library would wait: for a connection, or for a leader.
func call[T any](ctx context.Context, d *driver, f func(context.Context) (T, error)) (T, error) {
	if d.client.ActiveConnection().GetState() != connectivity.Ready {
		if err := d.reach(ctx); err != nil {
			return *new(T), err
		}
	}
	reply, err := f(clientv3.WithRequireLeader(ctx))
	return reply, d.classify(clientv3.ContextError(ctx, err))
}

// txn runs the operations atomically, and after all that was acknowledged.
func (d *driver) txn(ctx context.Context, ops ...clientv3.Op) (*clientv3.TxnResponse, error) {
	return call(ctx, d, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		if len(ops) == 1 && !ops[0].IsGet() {
			return d.alone(ctx, ops[0])
		}
		return d.client.Txn(ctx).Then(ops...).Commit()
	})
}

// alone sends a delete or a transaction as itself, which costs the server less
// than a transaction around it, and answers as that would have.
func (d *driver) alone(ctx context.Context, op clientv3.Op) (*clientv3.TxnResponse, error) {
	reply, err := d.client.Do(ctx, op)
	if err != nil {
		return nil, err
	}
	if deleted := (*pb.DeleteRangeResponse)(reply.Del()); deleted != nil {
		only := &pb.ResponseOp{Response: &pb.ResponseOp_ResponseDeleteRange{ResponseDeleteRange: deleted}}
		return &clientv3.TxnResponse{Header: deleted.Header, Responses: []*pb.ResponseOp{only}}, nil
	}
	inner := (*pb.TxnResponse)(reply.Txn())
	only := &pb.ResponseOp{Response: &pb.ResponseOp_ResponseTxn{ResponseTxn: inner}}
	return &clientv3.TxnResponse{Header: inner.Header, Responses: []*pb.ResponseOp{only}}, nil
}

// onlyIf returns an operation that runs then if the guard is true, and
// otherwise the others.
func onlyIf(guard clientv3.Cmp, then []clientv3.Op, otherwise ...clientv3.Op) clientv3.Op {
	return clientv3.OpTxn([]clientv3.Cmp{guard}, then, otherwise)
}

// deleteIfValue returns an operation that deletes one claim. Keys are used
// again, but a value holds the claim's id.
func deleteIfValue(key, value string) clientv3.Op {
	return onlyIf(clientv3.Compare(clientv3.Value(key), "=", value), []clientv3.Op{clientv3.OpDelete(key)})
}

// reach says why no member can be connected to, if none can. The library's own
// calls wait for their deadline, and then do not tell.
func (d *driver) reach(ctx context.Context) error {
	probe := &pb.RangeRequest{Key: []byte(d.keys), CountOnly: true, Serializable: true}
	_, err := pb.NewKVClient(d.client.ActiveConnection()).Range(ctx, probe)
	if status.Code(err) != codes.Unavailable && !errors.Is(rpctypes.Error(err), rpctypes.ErrAuthFailed) {
		return nil
	}
	return d.classify(clientv3.ContextError(ctx, err))
}

func (d *driver) classify(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	err = d.errorf("%w", err)
	switch {
	case errors.Is(err, rpctypes.ErrAuthFailed):
		return seam.Denied(err)
	case errors.Is(err, rpctypes.ErrUserEmpty):
		return seam.Denied(fmt.Errorf("%w; give a user and a password", err))
	case errors.Is(err, rpctypes.ErrPermissionDenied):
		return seam.Denied(fmt.Errorf("%w; the user needs readwrite on the prefix %q", err, d.keys))
	case errors.Is(err, rpctypes.ErrTooManyOps):
		return seam.Permanent(fmt.Errorf("%w; set --max-txn-ops to 128 or more", err))
	case errors.Is(err, rpctypes.ErrNoSpace):
		return fmt.Errorf("%w; %s", err, noSpaceFix)

	// gRPC passes on only the text of a failed handshake.
	case strings.Contains(text, "remote error: tls:") && strings.Contains(text, "certificate"):
		return seam.Denied(fmt.Errorf("%w; the server wants a client certificate that it trusts", err))
	case strings.Contains(text, "tls: failed to verify certificate"):
		return seam.Permanent(err)
	}
	return err
}

// errorf returns an error that names the cluster.
func (d *driver) errorf(format string, args ...any) error {
	return fmt.Errorf("etcd at %s: %w", strings.Join(d.client.Endpoints(), ","), fmt.Errorf(format, args...))
}
