package command

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/baton/baton"
)

// heldVariable lists the leases of all the batons that a process runs under,
// with a line "TOKEN NAME" for each. A nested baton reads it to tell whether it
// waits for a name that one of them holds.
const heldVariable = "BATON_HELD"

// environment returns the variables that the command gets. BATON_TICK is set
// even when it is empty, so that it is not inherited from an outer baton.
func environment(lease *baton.Lease, tick time.Time) []string {
	formatted := ""
	if !tick.IsZero() {
		formatted = formatTick(tick)
	}
	token := strconv.FormatInt(lease.Token(), 10)
	return []string{
		"BATON_NAME=" + lease.Name(),
		"BATON_TOKEN=" + token,
		"BATON_TICK=" + formatted,
		heldVariable + "=" + strings.TrimPrefix(os.Getenv(heldVariable)+"\n"+token+" "+lease.Name(), "\n"),
	}
}

// outerTokens returns the tokens with which outer batons hold a name, in
// whatever store they use.
func outerTokens(name string) []int64 {
	var tokens []int64
	for line := range strings.SplitSeq(os.Getenv(heldVariable), "\n") {
		text, held, _ := strings.Cut(line, " ")
		if token, err := strconv.ParseInt(text, 10, 64); err == nil && held == name {
			tokens = append(tokens, token)
		}
	}
	return tokens
}

// heldWith reports whether a claim holds a name with one of the tokens.
func heldWith(status baton.Status, tokens []int64) bool {
	return slices.ContainsFunc(status.Claims, func(c baton.Claim) bool { return c.Held && slices.Contains(tokens, c.Token) })
}

// formatTick gives the same text on every machine.
func formatTick(tick time.Time) string { return tick.UTC().Format(time.RFC3339Nano) }
