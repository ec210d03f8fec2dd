package main

import (
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestSummaries(t *testing.T) {
	expect.Equal(t, "five samples", samples{50, 1, 12345, 3, 200}.summary(), "50.0 (3.00 to 200)")
	expect.Equal(t, "one sample", samples{1005000}.summary(), "1,005,000 (1,005,000 to 1,005,000)")
	expect.Equal(t, "between two", samples{10, 0}.quantile(0.95), 9.5)
	expect.Equal(t, "round by round", samples{2, 30, 400}.over(samples{1, 10, 100}).median(), 3)
}

func TestTheManualHasAPlaceForEachPart(t *testing.T) {
	for _, p := range parts {
		expect.Contains(t, expect.ReadFile(t, "../../"+manual), "<!-- bench: "+p.name+" -->\n")
	}
}
