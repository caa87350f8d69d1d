package seam

import "time"

// Diagnosis is what a driver can tell about its server.
type Diagnosis struct {
	// Server is the product and version, such as "Redis 7.0.15".
	Server string

	// Clock is the server's time during the call; zero if it does not tell.
	Clock time.Time

	// Polls is set if waiters learn of another client's release by asking.
	Polls bool

	Risks []Risk
}

// Risk is a setting under which a promise can break or locking cannot work.
type Risk struct {
	Problem  string   // what is set, and what can follow
	Fix      string   // what to change
	Promises []string // those at risk, such as "P1"
}
