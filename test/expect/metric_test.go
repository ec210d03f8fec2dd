package expect

import (
	"math"
	"testing"
)

func TestMetricValueReadsWholeNamesAndWholeNumbers(t *testing.T) {
	const page = "# TYPE pods gauge\npods_total 3\npods 10\nbytes{kind=\"a b\"} 1.5e+06\n"
	for series, want := range map[string]float64{"pods": 10, "pods_total": 3, `bytes{kind="a b"}`: 1500000} {
		t.Run(series, func(t *testing.T) { Equal(t, series, MetricValue(t, page, series), want) })
	}
	for _, series := range []string{"pod", "total", "bytes"} {
		t.Run(series, func(t *testing.T) { Equal(t, "absent", math.IsNaN(MetricValue(t, page, series)), true) })
	}
}
