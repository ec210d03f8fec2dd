// Package record has what the program inpod prints, as lines of JSON, and bench reads.
package record

import "time"

// Counters are the totals of many gates, since they started.
type Counters struct {
	Time time.Time
	// Dials and Queries are the kernel's counts of connection attempts and of datagrams.
	Dials, Queries int64
	// Lookups counts those that ended, and Unanswered those that got neither an address nor a clear no.
	Lookups, Unanswered int64
	Open                int64
}

// Run is one run of a command.
type Run struct {
	Start, End time.Time
	Failed     bool
}

// Milliseconds returns how long it took.
func (r Run) Milliseconds() float64 { return r.End.Sub(r.Start).Seconds() * 1000 }
