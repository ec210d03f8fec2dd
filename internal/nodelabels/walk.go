package nodelabels

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

func errorAt(line int, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", line, fmt.Errorf(format, args...))
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// eachPair visits a mapping of what, which may be left empty. As YAML has it, a key hides those that "<<" merges in.
func eachPair(mapping *yaml.Node, what string, visit func(key string, line int, value *yaml.Node) error) error {
	seen := map[string]bool{}
	for queue := []*yaml.Node{mapping}; len(queue) > 0; queue = queue[1:] {
		m := resolve(queue[0])
		if m.Kind != yaml.MappingNode && m.Tag != "!!null" {
			return errorAt(m.Line, "a mapping of %s belongs here", what)
		}
		for i := 0; i < len(m.Content); i += 2 {
			key, value := resolve(m.Content[i]), m.Content[i+1]
			switch {
			case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
				queue = append(queue, value.Content...)
			case key.Tag == "!!merge":
				queue = append(queue, value)
			case !seen[key.Value]:
				seen[key.Value] = true
				if err := visit(strings.TrimSpace(key.Value), key.Line, value); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// eachItem visits a list of values, or a single one.
func eachItem(list *yaml.Node, visit func(string) error) error {
	if list = resolve(list); list.Kind != yaml.SequenceNode {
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
	switch value = resolve(value); {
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
