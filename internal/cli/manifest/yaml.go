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

// yaml returns the document's text, with the patch replayed on its syntax tree.
func (d *Document) yaml() (string, error) {
	wasJSON := json.Valid([]byte(d.source.Text))
	if !wasJSON && len(d.patch) == 0 || d.source.JSON == nil {
		return d.source.Text, nil
	}
	root, err := d.tree(wasJSON)
	if err != nil {
		return "", err
	}
	keys := keyIndex{}
	for _, operation := range d.patch {
		if err := keys.add(root.Content[0], operation); err != nil {
			return "", fmt.Errorf("%s: %w", operation.Path, err)
		}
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

func (d *Document) tree(wasJSON bool) (*yaml.Node, error) {
	if wasJSON {
		content, err := fromJSON(d.source.JSON)
		return &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{content}}, err
	}
	root, err := d.source.Tree(yamldoc.LastKeyWins)
	if err != nil {
		return nil, err
	}
	return clone(root), nil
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

// keyIndex has, for each mapping that was searched, the position of each key's value in its content.
// Without it, every operation would search the same wide mapping again.
type keyIndex map[*yaml.Node]map[string]int

func (k keyIndex) find(mapping *yaml.Node, key string) (position int, ok bool) {
	if k[mapping] == nil {
		k[mapping] = map[string]int{}
		for i := 0; i < len(mapping.Content); i += 2 {
			k[mapping][mapping.Content[i].Value] = i + 1
		}
	}
	position, ok = k[mapping][key]
	return position, ok
}

func (k keyIndex) set(mapping *yaml.Node, key string, value *yaml.Node) {
	if i, ok := k.find(mapping, key); ok {
		mapping.Content[i] = value
		return
	}
	mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: key}, value)
	k[mapping][key] = len(mapping.Content) - 1
}

var unescaper = strings.NewReplacer("~1", "/", "~0", "~")

// add does an add operation.
func (k keyIndex) add(node *yaml.Node, operation jsonpatch.Operation) error {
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
		i, err := strconv.Atoi(step)
		found := err == nil
		if node.Kind == yaml.MappingNode {
			i, found = k.find(node, step)
		}
		last := n == len(steps)-1
		if last && len(node.Content) == 0 {
			node.Style = 0 // An empty {} or [] does not ask for its content on one line.
		}
		switch {
		case last && node.Kind == yaml.MappingNode:
			k.set(node, step, value)
		case !found || i < 0 || i > len(node.Content) || !last && i == len(node.Content):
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
		node.Kind = yaml.SequenceNode
		if token == '{' {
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
