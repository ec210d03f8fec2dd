package main

import (
	"bytes"
	"fmt"
	"math"
)

const chartFile = "docs/startup.svg"

// chart draws the starts after a short wait, on a logarithmic scale.
func chart(results map[cell]tally) []byte {
	const (
		width, left, right, top, step = 760, 130, 30, 58, 20
		least, most                   = 0.1, 100.0
		ink, faint, ours              = "#24292f", "#8c959f", "#0969da"
	)
	x := func(seconds float64) float64 {
		return left + (width-left-right)*math.Log(min(max(seconds, least), most)/least)/math.Log(most/least)
	}
	var rows bytes.Buffer
	y := top
	for _, s := range scenarios {
		if len(results[cell{s, false, floor}].seconds) == 0 {
			continue
		}
		fmt.Fprintf(&rows, "<text x='12' y='%d' font-weight='bold'>%s</text>\n", y+4, s.title)
		for _, w := range methods {
			y += step
			colour, own := faint, results[cell{s, false, w}].seconds
			if w == slurmgate {
				colour = ours
			}
			fmt.Fprintf(&rows, "<text x='24' y='%d'>%s</text>\n", y+4, w)
			if len(own) == 0 {
				fmt.Fprintf(&rows, "<text x='%d' y='%d' font-style='italic'>always too early</text>\n", left+6, y+4)
				continue
			}
			from, to := x(own.quantile(0.05)), x(own.quantile(0.95))
			fmt.Fprintf(&rows, "<path d='M%.0f %dH%.0f' stroke='%s' stroke-width='3'/><circle cx='%.0f' cy='%[2]d' r='5' fill='%[4]s'/>", from, y, to, colour, x(own.median()))
			fmt.Fprintf(&rows, "<text x='%.0f' y='%d' text-anchor='end'>%s</text>\n", max(from-8, left), y+4, figure(own.median()))
		}
		y += step * 3 / 2
	}
	var svg bytes.Buffer
	fmt.Fprintf(&svg, "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %d %d' font-family='sans-serif' font-size='13' fill='%s'>\n", width, y+step, ink)
	fmt.Fprintln(&svg, "<rect width='100%' height='100%' fill='white'/>")
	fmt.Fprintln(&svg, "<text x='12' y='24' font-size='15'>Seconds until a worker runs: the median, and p5 to p95</text>")
	for _, tick := range []float64{0.1, 0.3, 1, 3, 10, 30, 100} {
		fmt.Fprintf(&svg, "<path d='M%.0f %dV%d' stroke='#e6eaef'/><text x='%.0[1]f' y='%[4]d' text-anchor='middle'>%v</text>\n", x(tick), top-step/2, y-step/2, y+step/4, tick)
	}
	return append(append(svg.Bytes(), rows.Bytes()...), "</svg>\n"...)
}
