package expect

import (
	"math"
	"strconv"
	"strings"
	"testing"
)

// MetricValue returns the value of one series on a /metrics page. The series is written as on
// the page, such as `requests_total{result="ok"}`. An absent series is NaN, which equals no number.
func MetricValue(t testing.TB, page, series string) float64 {
	t.Helper()
	for line := range strings.Lines(page) {
		if text, found := strings.CutPrefix(line, series+" "); found {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			NoError(t, err)
			return value
		}
	}
	return math.NaN()
}

// Metric checks the value of one series on a /metrics page.
func Metric(t testing.TB, page, series string, want float64) {
	t.Helper()
	Equal(t, series, MetricValue(t, page, series), want)
}

// EventuallyMetric waits until a series has a value on the page that scrape returns.
func EventuallyMetric(t testing.TB, scrape func() string, series string, want float64) {
	t.Helper()
	EventuallyEqual(t, series, func() float64 { return MetricValue(t, scrape(), series) }, want)
}
