// Package surface holds the tests of what Baton's users depend on: its exported
// names, its command line, and what each package links.
//
// api.txt and flags.txt list everything that has been released. A line that no
// longer holds is a breaking change, and fails the tests. To record additions:
//
//	go test ./internal/surface -update
package surface
