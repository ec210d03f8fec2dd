// Package featuresource is slurmgate's local feature source for Node Feature
// Discovery. It reads a node's hardware from plain files, with no privileges
// and no vendor's library.
package featuresource

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/featuresource/internal/detect"
	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/labels"
)

// Feature is one Node label.
type Feature struct {
	Name, Value string
}

// Detect returns, sorted, the features of the host whose files are
// below root. An error tells what could not be read; the features hold all the rest.
func Detect(root string) ([]Feature, error) {
	found, err := detectAll(root, detect.Options{Catalog: hardware.Builtin()})
	features := make([]Feature, len(found))
	for i, f := range found {
		features[i] = Feature{string(f.Key), f.Value}
	}
	return features, err
}

func detectAll(root string, options detect.Options) ([]detect.Feature, error) {
	features := []detect.Feature{{Key: labels.Detected, Value: labels.True}}
	var errs []error
	for _, detector := range detect.All {
		found, err := detector.Run(root, options)
		if features = append(features, found...); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", detector.Name, err))
		}
	}
	slices.SortFunc(features, func(a, b detect.Feature) int { return cmp.Compare(line(a), line(b)) })
	return features, errors.Join(errs...)
}

func line(f detect.Feature) string { return string(f.Key) + "=" + f.Value + "\n" }

// format gives NFD's format for hooks and feature files alike.
func format(features []detect.Feature) string {
	var text strings.Builder
	for _, f := range features {
		text.WriteString(line(f))
	}
	return text.String()
}
