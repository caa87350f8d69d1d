package etcdstore_test

import (
	"context"
	"fmt"
	"log"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/baton/baton"
	"github.com/baton/baton/store/etcdstore"
)

func Example() {
	client, err := clientv3.New(clientv3.Config{
		Endpoints:         []string{"127.0.0.1:2379"},
		DialKeepAliveTime: 10 * time.Second,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	locks, err := baton.New(etcdstore.New(client, etcdstore.WithPrefix("/locks")))
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()

	// This also excludes "etcdctl lock /locks/report".
	err = locks.Mutex("report").Do(context.Background(), func(_ context.Context, lease *baton.Lease) error {
		fmt.Println("holding with token", lease.Token())
		return nil
	})
	if err != nil {
		log.Print(err)
	}
}
