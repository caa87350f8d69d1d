package workload

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"time"
)

// Result is what a round measured. A wait runs from the call to the grant.
type Result struct {
	Rate          float64 // grants a second, within the round
	P50, P99, Max time.Duration
	Grants        int // all of them, also those just after the round
}

func summarize(workers []worker, d time.Duration) Result {
	var all worker
	for i := range workers {
		all.grants += workers[i].grants
		all.late += workers[i].late
		all.waits.merge(&workers[i].waits)
	}
	return Result{
		Rate:   float64(all.grants) / d.Seconds(),
		P50:    all.waits.percentile(50),
		P99:    all.waits.percentile(99),
		Max:    all.waits.longest,
		Grants: all.grants + all.late,
	}
}

// Median returns the median of a figure of at least one round. Of an even
// number it is the mean of the middle two.
func Median[R any, F ~int64 | ~float64](rounds []R, figure func(R) F) F {
	sorted := slices.SortedFunc(slices.Values(rounds), func(a, b R) int { return cmp.Compare(figure(a), figure(b)) })
	return (figure(sorted[(len(sorted)-1)/2]) + figure(sorted[len(sorted)/2])) / 2
}

// FormatNumber writes a figure that is not negative with commas, or below 100
// with three digits.
func FormatNumber(n float64) string {
	if n < 100 {
		return strconv.FormatFloat(n, 'g', 3, 64)
	}
	text := fmt.Sprintf("%.0f", n)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// FormatDuration writes a wait with about three digits.
func FormatDuration(d time.Duration) string {
	if d < time.Millisecond {
		return FormatNumber(float64(d)/1e3) + " µs"
	}
	return FormatNumber(float64(d)/1e6) + " ms"
}

// precision is the number of bits of a wait that are kept after its leading one.
const precision = 6

// histogram counts waits to within 1%, in the same space however long a round is.
type histogram struct {
	counts  [(64 - precision) << precision]int64
	total   int64
	longest time.Duration
}

func (h *histogram) add(d time.Duration) {
	shift := max(bits.Len64(uint64(d))-precision-1, 0)
	h.counts[shift<<precision+int(d>>shift)]++
	h.total++
	h.longest = max(h.longest, d)
}

func (h *histogram) merge(other *histogram) {
	for i, n := range other.counts[:] {
		h.counts[i] += n
	}
	h.total += other.total
	h.longest = max(h.longest, other.longest)
}

func (h *histogram) percentile(p float64) time.Duration {
	rank := int64(math.Ceil(float64(h.total) * p / 100))
	for i, n := range h.counts[:] {
		rank -= n
		if rank <= 0 {
			shift := max(i>>precision-1, 0)
			low, width := time.Duration(i-shift<<precision)<<shift, time.Duration(1)<<shift
			return min(low+width/2, h.longest)
		}
	}
	return h.longest
}
