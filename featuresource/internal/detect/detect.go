// Package detect turns a host's files into features, one small detector per subject.
package detect

import (
	"strconv"

	"github.com/slurmgate/slurmgate/featuresource/internal/host"
	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/labels"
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
}

// Detector finds the features of one subject.
type Detector struct {
	Name   string
	detect func(*probe)
}

// All lists the detectors. No two give the same key.
var All = []Detector{
	{"gpu", gpus},
	{"driver", driver},
	{"toolkit", toolkit},
	{"disks", disks},
	{"locality", locality},
}

// Run returns what the detector found below root. With an error, that is as much as could be read.
func (d Detector) Run(root string, options Options) ([]Feature, error) {
	p := &probe{Files: host.New(root), Options: options}
	d.detect(p)
	return p.features, p.Err()
}

// probe is one run of one detector.
type probe struct {
	*host.Files
	Options
	features []Feature
}

// set adds a feature, unless no value is left once it has been made valid.
func (p *probe) set(key labels.Key, value, origin string) {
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
