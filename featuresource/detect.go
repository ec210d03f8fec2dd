// Package featuresource is slurmgate's local feature source for Node Feature
// Discovery. It reads a node's hardware from plain files, with no privileges
// and no vendor's library.
package featuresource

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/slurmgate/slurmgate/featuresource/internal/detect"
	"github.com/slurmgate/slurmgate/internal/hardware"
)

// Feature is one Node label.
type Feature struct {
	Name, Value string
}

// Detect returns, sorted, the features of the host whose files are below root.
// An error tells what could not be read; the features hold all the rest.
func Detect(root string) ([]Feature, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	r := probeOnce(root, detect.Options{Catalog: hardware.Builtin()})
	features := make([]Feature, len(r.features))
	for i, f := range r.features {
		features[i] = Feature{string(f.Key), f.Value}
	}
	if len(r.errors) > 0 {
		return features, errors.New(strings.Join(r.errors, "\n"))
	}
	return features, nil
}

func probeOnce(root string, options detect.Options) report {
	return newProber(root, 0, detect.All).probe(options, time.Now())
}

func line(f detect.Feature) string { return string(f.Key) + "=" + f.Value + "\n" }

// lines gives NFD's format for hooks and feature files alike.
func (r report) lines() string {
	var text strings.Builder
	for _, f := range r.features {
		text.WriteString(line(f))
	}
	return text.String()
}

// explain writes each label beside the host's file that it came from.
func (r report) explain(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "LABEL\tVALUE\tFROM")
	for _, f := range r.features {
		fmt.Fprintf(table, "%s\t%s\t%s\n", f.Key, f.Value, f.Origin)
	}
	return table.Flush()
}
