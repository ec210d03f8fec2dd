package yamldoc

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

const (
	// MaxAliasBytes is how much aliases and merges may add to one stream.
	MaxAliasBytes = 16 << 20
	// nodeBytes is counted for each key and value besides its text, so that empty ones are not free.
	nodeBytes = 16
)

// MergeRule says which value counts when a mapping has a key and "<<" merges in the same key.
type MergeRule int

const (
	// OwnKeyWins is the rule of the YAML specification. Merged keys follow the mapping's own.
	OwnKeyWins MergeRule = iota
	// LastKeyWins is how kubectl reads a manifest: "<<" replaces the keys above it.
	LastKeyWins
)

// Tree returns the document's syntax tree with no aliases, anchors or merges, and with
// the line numbers of the stream. The copies of an anchor share their nodes: clone before changing one.
func (d *Document) Tree(rule MergeRule) (*yaml.Node, error) {
	return d.expand(&expander{rule: rule})
}

func (d *Document) expand(e *expander) (*yaml.Node, error) {
	var root yaml.Node
	if err := yaml.Unmarshal([]byte(d.Text), &root); err != nil {
		return nil, d.syntaxError(err)
	}
	e.lineOffset, e.sizes = d.Line-1, map[*yaml.Node]int{}
	if _, err := e.expand(&root); err != nil {
		return nil, err
	}
	return &root, nil
}

// expander writes out aliases in place. An anchor comes before its aliases, so each node is visited once.
type expander struct {
	rule       MergeRule
	lineOffset int
	// sizes has the expanded size of each anchor that is complete.
	sizes map[*yaml.Node]int
	added int
}

func (e *expander) expand(node *yaml.Node) (size int, err error) {
	node.Line += e.lineOffset
	if node.Kind == yaml.AliasNode {
		size, complete := e.sizes[node.Alias]
		if !complete {
			return 0, fmt.Errorf("line %d: the anchor %.80q contains itself", node.Line, node.Value)
		}
		line := node.Line
		*node = *node.Alias
		node.Line = line
		return size, e.add(size, line)
	}
	size = nodeBytes + len(node.Value)
	for _, child := range node.Content {
		childSize, err := e.expand(child)
		if err != nil {
			return 0, err
		}
		size += childSize
	}
	if node.Anchor != "" {
		e.sizes[node], node.Anchor = size, ""
	}
	if node.Kind == yaml.MappingNode {
		err = e.merge(node)
	}
	return size, err
}

func (e *expander) add(size, line int) error {
	e.added += size
	if e.added > MaxAliasBytes {
		return fmt.Errorf("line %d: aliases and merges expand to more than the limit of %d MiB; use fewer or smaller anchors", line, MaxAliasBytes>>20)
	}
	return nil
}

// merge replaces each "<<" of a mapping by the keys that it brings, and leaves every key once.
func (e *expander) merge(mapping *yaml.Node) error {
	var entries, merged []*yaml.Node
	for entry := range slices.Chunk(mapping.Content, 2) {
		if entry[0].Tag != "!!merge" {
			entries = append(entries, entry...)
			continue
		}
		sources := []*yaml.Node{entry[1]}
		if entry[1].Kind == yaml.SequenceNode {
			sources = slices.Clone(entry[1].Content)
		}
		if e.rule == LastKeyWins {
			slices.Reverse(sources) // Under both rules, the first mapping of a list wins.
		}
		for _, source := range sources {
			if source.Kind != yaml.MappingNode {
				return fmt.Errorf("line %d: << needs a mapping or a list of mappings", entry[0].Line)
			}
			// Merges can nest without any alias, and each level handles the keys again.
			if err := e.add(len(source.Content), entry[0].Line); err != nil {
				return err
			}
			if e.rule == LastKeyWins {
				entries = append(entries, source.Content...)
			} else {
				merged = append(merged, source.Content...)
			}
		}
	}
	mapping.Content = nil
	valueAt := map[string]int{}
	for entry := range slices.Chunk(append(entries, merged...), 2) {
		if i, repeated := valueAt[entry[0].Value]; !repeated {
			mapping.Content = append(mapping.Content, entry...)
			valueAt[entry[0].Value] = len(mapping.Content) - 1
		} else if e.rule == LastKeyWins {
			mapping.Content[i] = entry[1]
		}
	}
	return nil
}
