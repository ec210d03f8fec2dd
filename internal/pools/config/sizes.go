package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
)

// Size is one --nodes flag.
type Size struct {
	Name     string
	Min, Max int
}

// ParseSizes reads the values of --nodes.
func ParseSizes(values []string) (sizes []Size, err error) {
	for _, value := range values {
		size, err := parseSize(value)
		if err == nil && slices.ContainsFunc(sizes, func(other Size) bool { return other.Name == size.Name }) {
			err = errors.New("that pool is there twice")
		}
		if err != nil {
			return nil, fmt.Errorf("--nodes %.80q: %w", value, err)
		}
		sizes = append(sizes, size)
	}
	if len(sizes) == 0 {
		return nil, errors.New("name at least one pool, like --nodes 0:4:gpu")
	}
	return sizes, nil
}

func parseSize(value string) (Size, error) {
	parts := append(strings.SplitN(value, ":", 3), "", "")
	least, leastErr := strconv.ParseUint(strings.TrimSpace(parts[0]), 10, 16)
	most, mostErr := strconv.ParseUint(strings.TrimSpace(parts[1]), 10, 16)
	size := Size{strings.TrimSpace(parts[2]), int(least), int(most)}
	switch {
	case leastErr != nil || mostErr != nil || size.Name == "":
		return size, errors.New("write it as MIN:MAX:NAME, like 0:4:gpu")
	case least > most:
		return size, errors.New("the minimum is above the maximum")
	case len(content.IsLabelValue(size.Name)) > 0:
		return size, errors.New("a name is at most 63 letters, digits, and inner dashes, dots and underscores")
	}
	return size, nil
}
