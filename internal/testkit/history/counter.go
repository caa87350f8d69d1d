package history

import (
	"maps"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// searchTimeout bounds the search for an order of one counter's writes.
const searchTimeout = time.Minute

// counterModel is a counter whose every operation adds one and returns the sum.
var counterModel = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(state, _, output any) (bool, any) { return output == state.(int64)+1, output },
}

// checkCounters checks that each read and its write, which a fault may have
// kept far apart, took effect as one increment.
func (c *checker) checkCounters(events []Event) {
	writes := map[string][]Event{}
	for _, e := range events {
		if e.Kind == Write {
			writes[e.Names[0]] = append(writes[e.Names[0]], e)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(writes)) {
		var increments []porcupine.Operation
		for _, w := range writes[name] {
			increments = append(increments, porcupine.Operation{Call: int64(w.Since), Return: int64(w.At), Output: w.Value})
		}
		if verdict := porcupine.CheckOperationsTimeout(counterModel, increments, searchTimeout); verdict != porcupine.Ok {
			w := firstOutOfStep(writes[name])
			c.violate(NoLostUpdate, w.At, "%s: the writes fit no order of increments (%s); %s wrote %d out of step", name, verdict, w.actor(), w.Value)
		}
	}
}

func firstOutOfStep(writes []Event) Event {
	for i, w := range writes {
		if w.Value != int64(i+1) {
			return w
		}
	}
	return writes[len(writes)-1]
}
