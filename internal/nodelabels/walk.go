package nodelabels

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

func errorAt(line int, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", line, fmt.Errorf(format, args...))
}

// eachPair visits a mapping of what, which may be left empty.
func eachPair(mapping *yaml.Node, what string, visit func(key string, line int, value *yaml.Node) error) error {
	if mapping.Kind != yaml.MappingNode && mapping.Tag != "!!null" {
		return errorAt(mapping.Line, "a mapping of %s belongs here", what)
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if err := visit(strings.TrimSpace(pair[0].Value), pair[0].Line, pair[1]); err != nil {
			return err
		}
	}
	return nil
}

// eachItem visits a list of values, or a single one.
func eachItem(list *yaml.Node, visit func(string) error) error {
	if list.Kind != yaml.SequenceNode {
		return scalar(list, visit)
	}
	for _, item := range list.Content {
		if err := scalar(item, visit); err != nil {
			return err
		}
	}
	return nil
}

// scalar visits a value as it was typed.
func scalar(value *yaml.Node, visit func(string) error) error {
	line, text := value.Line, ""
	switch {
	case value.Kind != yaml.ScalarNode:
		return errorAt(line, "a single value belongs here")
	case value.Tag != "!!null":
		text = strings.TrimSpace(value.Value)
	}
	if err := visit(text); err != nil {
		return errorAt(line, "%w", err)
	}
	return nil
}
