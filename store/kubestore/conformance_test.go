package kubestore_test

import (
	"testing"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/storeurl"
	"github.com/baton/baton/internal/testkit/conformance"
	"github.com/baton/baton/internal/testkit/faultproxy"
)

func TestConformance(t *testing.T) {
	kube := server(t)
	conformance.Run(t, conformance.Backend{
		TTL: time.Second,
		NewSite: func(t *testing.T) conformance.Site {
			namespace := kube.NewNamespace(t)
			return conformance.Site{
				Store: func(t *testing.T, link *faultproxy.Link) baton.Store {
					store, connections, err := storeurl.Store(kube.URL(namespace), link.Dial)
					if err != nil {
						t.Fatal(err)
					}
					t.Cleanup(func() { _ = connections.Close() })
					return store
				},
				Residue: func() ([]string, error) { return kube.Residue(background, namespace) },
			}
		},
	})
}
