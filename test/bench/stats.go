package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// samples are repeated measurements of one thing. There is at least one.
type samples []float64

// quantile interpolates between the two nearest samples.
func (s samples) quantile(q float64) float64 {
	sorted := slices.Sorted(slices.Values(s))
	whole, fraction := math.Modf(q * float64(len(s)-1))
	below := sorted[int(whole)]
	return below + fraction*(sorted[min(int(whole)+1, len(s)-1)]-below)
}

func (s samples) median() float64 { return s.quantile(0.5) }

// over divides each sample by the other's of the same round, which takes out the machine's drift.
func (s samples) over(other samples) samples {
	result := make(samples, len(s))
	for i := range s {
		result[i] = s[i] / other[i]
	}
	return result
}

// above is by how much the median exceeds the other's.
func (s samples) above(other samples) string { return figure(s.median() - other.median()) }

// summary is the median, and the quartiles in brackets.
func (s samples) summary() string {
	return fmt.Sprintf("%s (%s to %s)", figure(s.median()), figure(s.quantile(0.25)), figure(s.quantile(0.75)))
}

// figure formats two decimals below 10, one below 100, and else none.
func figure(value float64) string {
	switch size := math.Abs(value); {
	case size < 10:
		return strconv.FormatFloat(value, 'f', 2, 64)
	case size < 100:
		return strconv.FormatFloat(value, 'f', 1, 64)
	}
	return count(int(math.Round(value)))
}

// count adds thousands separators.
func count(n int) string {
	if -1000 < n && n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), max(n, -n)%1000)
}
