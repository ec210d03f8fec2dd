// Package detect turns a host's files into features, one small detector per subject.
package detect

import (
	"strconv"
	"sync"

	"github.com/slurmgate/slurmgate/featuresource/internal/host"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/hardware"
)

// Feature is one label, and the file that it came from.
type Feature struct {
	Key    labels.Key
	Value  string
	Origin string
}

// Options are what an admin can tell the detectors.
type Options struct {
	Catalog *hardware.Catalog
	// Site replaces the detected locality, unless it is empty.
	Site labels.Site
	// Skippy adds skippy-daemon's labels.
	Skippy bool
}

// Detector finds the features of one subject.
type Detector struct {
	Name string
	Run  func(*Scan) Result
}

// All lists the detectors. No two give the same key. A file that blocks
// holds up only those that read it: for a stuck GPU driver, the first three.
var All = []Detector{
	detector("gpu", gpus),
	detector("product", product),
	detector("driver", driver),
	detector("toolkit", toolkit),
	detector("rocm", rocm),
	detector("disks", disks),
	detector("shares", shares),
	detector("network", network),
	detector("locality", locality),
}

// Result is what a detector found. With errors, that is as much as could be read.
type Result struct {
	Features []Feature
	Errors   []string
}

// Scan is one look at a host. It reads only once what several detectors need.
type Scan struct {
	Options
	root       host.Root
	inventory  func(*probe) inventory
	mountTable func(*probe) []mount
}

// NewScan returns a scan that has read nothing yet.
func NewScan(root host.Root, options Options) *Scan {
	s := &Scan{Options: options, root: root}
	s.inventory, s.mountTable = shared(s, findCards), shared(s, readMounts)
	return s
}

// shared reads something for the first probe that asks, and gives each the errors of that reading.
func shared[T any](s *Scan, read func(*probe) T) func(*probe) T {
	once := sync.OnceValues(func() (T, []string) {
		p := s.newProbe()
		value := read(p)
		return value, p.Errors
	})
	return func(p *probe) T {
		value, errors := once()
		p.Errors = append(p.Errors, errors...)
		return value
	}
}

// probe is one run of one detector.
type probe struct {
	host.Files
	*Scan
	features []Feature
}

func (s *Scan) newProbe() *probe { return &probe{Files: host.Files{Root: s.root}, Scan: s} }

func detector(name string, detect func(*probe)) Detector {
	return Detector{name, func(s *Scan) Result {
		p := s.newProbe()
		detect(p)
		return Result{p.features, p.Errors}
	}}
}

// set adds a feature, unless the key has one or no value is left once it has been made valid.
func (p *probe) set(key labels.Key, value, origin string) {
	for _, earlier := range p.features {
		if earlier.Key == key {
			return
		}
	}
	if value = labels.Value(value); value != "" {
		p.features = append(p.features, Feature{key, value, origin})
	}
}

// setNumber adds a feature, unless its number is zero.
func (p *probe) setNumber(key labels.Key, number int, origin string) {
	if number > 0 {
		p.set(key, strconv.Itoa(number), origin)
	}
}

// readNumber returns the whole number in a file.
func (p *probe) readNumber(name string) (int, bool) {
	text, ok := p.Read(name)
	// 48 bits hold any size, in sectors or in bytes, and a sum of many cannot overflow.
	number, err := strconv.ParseUint(text, 10, 48)
	if ok && err != nil {
		p.Malformed(name, "a number")
	}
	if err != nil {
		return 0, false
	}
	return int(number), true
}
