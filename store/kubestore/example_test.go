package kubestore_test

import (
	"context"
	"fmt"
	"log"

	"github.com/baton/baton"
	"github.com/baton/baton/store/kubestore"
)

func Example() {
	// In a pod, this uses the pod's service account and namespace.
	locks, err := baton.New(kubestore.FromEnvironment(""))
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()

	// The claim is kept in the Lease baton-report.
	err = locks.Mutex("report").Do(context.Background(), func(_ context.Context, lease *baton.Lease) error {
		fmt.Println("holding with token", lease.Token())
		return nil
	})
	if err != nil {
		log.Print(err)
	}
}
