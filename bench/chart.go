package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"math"
	"os"
	"text/template"
)

//go:embed chart.svg.tmpl
var chartSource string

var chartTemplate = template.Must(template.New("chart").Parse(chartSource))

// The plot's place in the template, in pixels.
const (
	plotLeft, plotRight, plotTop = 360, 680, 96
	rowHeight, storeGap          = 22, 10
)

type chart struct {
	Height, Bottom int
	Ticks          []tick
	Bars           []bar
}

type tick struct {
	X     int
	Label string
	Level bool // where Baton and the peer are equal
}

type bar struct {
	Y, X, Width, Goal                   int
	Store, Figure, Peer, Ratio, Verdict string
	Ahead, Met                          bool
}

// writeChart draws each target's ratio on a logarithmic scale, on which a loss
// by half is as long as a win by two.
func (rs results) writeChart(path string) error {
	const widest = 6 // doublings; a bar beyond that is cut, and its label is not
	comparisons := rs.comparisons()
	low, high := -1.0, 1.0
	for _, c := range comparisons {
		low = max(min(low, math.Floor(math.Log2(c.ratio))), -widest)
		high = min(max(high, math.Ceil(math.Log2(max(c.ratio, c.goal)))), widest)
	}
	x := func(ratio float64) int {
		return plotLeft + int(math.Round((min(max(math.Log2(ratio), low), high)-low)/(high-low)*(plotRight-plotLeft)))
	}
	var drawing chart
	for power := low; power <= high; power++ {
		label := fmt.Sprintf("%gx", math.Exp2(power))
		if power < 0 {
			label = fmt.Sprintf("1/%g", math.Exp2(-power))
		}
		drawing.Ticks = append(drawing.Ticks, tick{x(math.Exp2(power)), label, power == 0})
	}
	y := plotTop - storeGap
	for i, c := range comparisons {
		b := bar{
			X: x(min(c.ratio, 1)), Width: max(x(max(c.ratio, 1))-x(min(c.ratio, 1)), 1), Goal: x(c.goal),
			Figure: c.figure(), Peer: c.peer.Contender, Ratio: times(c.ratio), Verdict: c.verdict(), Ahead: c.ratio >= 1, Met: c.met(),
		}
		if i == 0 || c.store != comparisons[i-1].store {
			b.Store, y = c.title, y+storeGap
		}
		b.Y, y = y, y+rowHeight
		drawing.Bars = append(drawing.Bars, b)
	}
	drawing.Bottom, drawing.Height = y, y+32
	var svg bytes.Buffer
	if err := chartTemplate.Execute(&svg, drawing); err != nil {
		return err
	}
	return os.WriteFile(path, svg.Bytes(), 0o644)
}
