package manifest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"gomodules.xyz/jsonpatch/v2"

	"github.com/slurmgate/slurmgate/internal/yamldoc"
)

// yaml returns the document's text, with the applied operations replayed on its syntax tree.
func (d *Document) yaml() (string, error) {
	wasJSON := json.Valid([]byte(d.source.Text))
	if !wasJSON && len(d.applied) == 0 || d.source.JSON == nil {
		return d.source.Text, nil
	}
	var root *yaml.Node
	var err error
	if wasJSON {
		root, err = fromJSON(d.source.JSON)
	} else {
		root, err = d.replay()
	}
	if err != nil {
		return "", err
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(root); err != nil {
		return "", err
	}
	err = encoder.Close()
	return text.String(), err
}

func (d *Document) replay() (*yaml.Node, error) {
	root, err := d.source.Tree(yamldoc.LastKeyWins)
	if err != nil {
		return nil, err
	}
	root = clone(root)
	for _, operation := range d.applied {
		if err := add(root.Content[0], operation); err != nil {
			return nil, fmt.Errorf("%s: %w", operation.Path, err)
		}
	}
	return root, nil
}

// clone copies a tree. Otherwise a label added to the template would also reach a selector that shares its anchor.
func clone(node *yaml.Node) *yaml.Node {
	copied := *node
	copied.Content = nil
	for _, child := range node.Content {
		copied.Content = append(copied.Content, clone(child))
	}
	return &copied
}

// indexOf returns the position of a key's value in a mapping's content, or -1.
func indexOf(mapping *yaml.Node, key string) int {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i + 1
		}
	}
	return -1
}

func set(mapping, key, value *yaml.Node) {
	if i := indexOf(mapping, key.Value); i >= 0 {
		mapping.Content[i] = value
	} else {
		mapping.Content = append(mapping.Content, key, value)
	}
}

var unescaper = strings.NewReplacer("~1", "/", "~0", "~")

// add does an add operation. It has been done on the JSON, so its path leads somewhere.
func add(node *yaml.Node, operation jsonpatch.Operation) error {
	encoded, err := json.Marshal(operation.Value)
	if err != nil {
		return err
	}
	value, err := fromJSON(encoded)
	if err != nil {
		return err
	}
	steps := strings.Split(operation.Path, "/")[1:]
	for n, step := range steps {
		step = unescaper.Replace(step)
		i, notIndex := strconv.Atoi(step)
		if node.Kind == yaml.MappingNode {
			i, notIndex = indexOf(node, step), nil
		}
		last := n == len(steps)-1
		if last && len(node.Content) == 0 {
			node.Style = 0 // An empty {} or [] does not ask for its content on one line.
		}
		switch {
		case last && node.Kind == yaml.MappingNode:
			set(node, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: step}, value)
		case notIndex != nil || i < 0 || i > len(node.Content) || !last && i == len(node.Content):
			return fmt.Errorf("there is no %q", step)
		case last:
			node.Content = slices.Insert(node.Content, i, value)
		default:
			node = node.Content[i]
		}
	}
	return nil
}

// fromJSON makes a tree in block style, with the keys in the order that they have.
func fromJSON(document []byte) (*yaml.Node, error) {
	decoder := json.NewDecoder(strings.NewReader(string(document)))
	decoder.UseNumber()
	return nextNode(decoder)
}

func nextNode(decoder *json.Decoder) (*yaml.Node, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{}
	switch token := token.(type) {
	case json.Number:
		node.Kind, node.Value = yaml.ScalarNode, token.String()
	case json.Delim:
		if node.Kind = yaml.SequenceNode; token == '{' {
			node.Kind = yaml.MappingNode
		}
		for decoder.More() {
			child, err := nextNode(decoder)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = decoder.Token()
	default:
		// Encode quotes the strings, such as "no", that kubectl would take for something else.
		err = node.Encode(token)
	}
	return node, err
}
