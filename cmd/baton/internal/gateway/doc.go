// Package gateway takes locks over HTTP for programs in other languages.
// openapi.json describes the protocol.
//
// Each claim of a caller starts as one acquire of the library, which the [table]
// keeps while the caller goes on asking. After the grant there are two kinds.
//
// A claim of POST /v1/claims moves. The caller is given a [ticket], and the gateway
// soon forgets the claim. Each renewal, and the release, is an [errand] that any
// gateway can do with the ticket alone. Since no gateway knows what the others have
// promised, none removes a claim that another could serve, unless its caller releases
// it. Otherwise it expires in the store.
//
// A claim of PUT /v1/claims/{id} is pinned, as is every claim on ZooKeeper. Its gateway
// keeps the lease, which the library renews. It frees the name when the caller
// releases it, or once the last validity that it gave has passed; see claim.expiry
// and [Gateway.Serve].
//
// For both kinds, a validity counts from the arrival of the request, and never
// outlasts the library's lease.
package gateway
