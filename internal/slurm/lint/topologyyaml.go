package lint

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

// yamlCheck judges topology.yaml. It returns the names of the topologies, and whether those are all.
type yamlCheck func(c *checker, path string, content io.Reader) (names []string, known bool)

var yamlLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

func checkTopologyYAML(c *checker, path string, content io.Reader) (names []string, known bool) {
	y := &yamlFile{checker: c, path: path}
	text, err := io.ReadAll(io.LimitReader(content, conf.MaxBytes/yamlCost+1))
	c.limit.spendBytes(len(text) * (yamlCost - 1))
	switch {
	case c.isOverBudget():
		return nil, false
	case err != nil:
		c.report(conf.Line{File: path}, doubt("the file was not checked: %v", err))
		return nil, false
	case len(text) > conf.MaxBytes/yamlCost:
		c.report(conf.Line{File: path}, doubt("the file was not checked: it is over 2 MiB, which is the limit"))
		return nil, false
	}
	y.noBreakSpace(text)
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		at, message := conf.Line{File: path}, err.Error()
		if match := yamlLine.FindStringSubmatch(message); match != nil {
			at.Number, _ = strconv.Atoi(match[1]) // Without a line, it is zero.
			message = message[len(match[0]):]
		}
		c.report(at, refusal("this is not YAML: %.200s", message))
		return nil, false
	}
	if len(document.Content) == 0 {
		c.report(conf.Line{File: path}, refusal("the file is empty; define a topology, or remove the file"))
		return nil, false
	}
	if alias := firstAlias(&document); alias != nil {
		y.refuse(alias, "Slurm takes no YAML alias; write the value out")
		return nil, false
	}
	topologies := y.list(document.Content[0], "the file")
	if len(topologies) == 0 && !y.broken {
		y.refuse(document.Content[0], "the list is empty; define a topology, or remove the file")
	}
	for _, node := range topologies {
		names = append(names, y.checkOne(node))
	}
	return names, !y.broken
}

// yamlFile reads topology.yaml as Slurm does, which converts scalars freely and ignores unknown fields.
type yamlFile struct {
	*checker
	path string
	// broken is set once a value is of the wrong kind. What then seems to be missing is not reported.
	broken bool
}

func (y *yamlFile) at(node *yaml.Node) conf.Line { return conf.Line{File: y.path, Number: node.Line} }

func (y *yamlFile) refuse(node *yaml.Node, format string, args ...any) {
	y.report(y.at(node), refusal(format, args...))
}

func (y *yamlFile) wrongKind(node *yaml.Node, field, want string) {
	y.broken = true
	y.refuse(node, "%s must be %s", field, want)
}

// noBreakSpace names the character, which YAML takes for a letter. It is harmless in a comment.
func (y *yamlFile) noBreakSpace(text []byte) {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if before, _, _ := bytes.Cut(line, []byte("#")); bytes.Contains(before, []byte("\u00a0")) {
			y.report(conf.Line{File: y.path, Number: number}, mistake("the line has a no-break space, which YAML does not take for a space; use a plain one"))
			return
		}
	}
}

func firstAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node
	}
	for _, child := range node.Content {
		if alias := firstAlias(child); alias != nil {
			return alias
		}
	}
	return nil
}

// list returns the items of a list. Slurm takes a single mapping for a list of one. A nil node is a field that is not set.
func (y *yamlFile) list(node *yaml.Node, field string) []*yaml.Node {
	switch {
	case node == nil:
		return nil
	case node.Kind == yaml.MappingNode:
		return []*yaml.Node{node}
	case node.Kind != yaml.SequenceNode:
		y.wrongKind(node, field, "a list")
	}
	return node.Content
}

// fields returns those fields of a mapping that Slurm knows.
func (y *yamlFile) fields(node *yaml.Node, what string, known ...string) map[string]*yaml.Node {
	fields := map[string]*yaml.Node{}
	if node == nil {
		return fields
	}
	if node.Kind != yaml.MappingNode {
		y.wrongKind(node, what, "a mapping with "+strings.Join(known, ", "))
		return fields
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if key := pair[0].Value; slices.Contains(known, key) {
			fields[key] = pair[1]
		} else {
			y.report(y.at(pair[0]), mistake("Slurm ignores the unknown field %.80q%s", key, cmp.Or(y.hint(key, known), "; "+what+" takes "+strings.Join(known, ", "))))
		}
	}
	return fields
}

// text returns nil for a field that is not set.
func (y *yamlFile) text(node *yaml.Node, field string) *string {
	switch {
	case node == nil || node.Tag == "!!null":
		return nil
	case node.Kind != yaml.ScalarNode:
		y.wrongKind(node, field, "text, such as a,b or n[1-4]")
		return nil
	}
	return &node.Value
}

// flag reads a value as Slurm does, which takes any text that it does not know for true.
func (y *yamlFile) flag(node *yaml.Node, field string) bool {
	if node == nil {
		return false
	}
	switch word := strings.ToLower(node.Value); {
	case node.Kind != yaml.ScalarNode:
		y.wrongKind(node, field, "true or false")
	case node.Tag == "!!null" || slices.Contains([]string{"false", "f", "no", "n", "off", "0", ""}, word):
		return false
	case !slices.Contains([]string{"true", "t", "yes", "y", "on", "1"}, word):
		y.report(y.at(node), mistake("%s: %.80q is neither true nor false", field, node.Value))
	}
	return true
}

// yamlPlugins are the fields that give a topology its plugin, with the first release of each.
var yamlPlugins = map[string]Release{"tree": several, "block": several, "flat": several, "ring": 2605, "torus3d": 2605}

// checkOne judges a topology, and returns its name.
func (y *yamlFile) checkOne(node *yaml.Node) string {
	plugins := slices.Sorted(maps.Keys(yamlPlugins))
	fields := y.fields(node, "a topology", append([]string{"topology", "cluster_default"}, plugins...)...)
	y.flag(fields["cluster_default"], "cluster_default")
	name := *cmp.Or(y.text(fields["topology"], "topology"), new(""))
	var chosen []string
	for _, plugin := range plugins {
		if value := fields[plugin]; value != nil && y.checkPlugin(plugin, value) {
			chosen = append(chosen, plugin)
		}
	}
	switch {
	case len(chosen) > 1:
		y.refuse(node, "the topology %.80q has both %s and %s; make two topologies", name, chosen[0], chosen[1])
	case len(chosen) == 0 && !y.broken:
		y.refuse(node, "the topology %.80q needs one of %s", name, strings.Join(plugins, ", "))
	case len(chosen) == 1:
		first := yamlPlugins[chosen[0]]
		y.report(y.at(node), problem{since(several) &^ since(first), refused, fmt.Sprintf("%s is only in %s", chosen[0], since(first))})
	}
	return name
}

// checkPlugin judges the field of a plugin, and reports whether it chooses the plugin.
func (y *yamlFile) checkPlugin(plugin string, node *yaml.Node) bool {
	switch {
	case plugin == "flat" && node.Kind != yaml.MappingNode:
		return y.flag(node, plugin)
	case plugin == "flat":
		y.flag(y.fields(node, plugin, "alpha_step_rank")["alpha_step_rank"], "alpha_step_rank")
		return true
	case node.Kind == yaml.MappingNode && len(node.Content) == 0:
		return false
	case plugin == "torus3d":
		y.checkToruses(node)
		return true
	}
	shape := map[string]struct{ lists, unit []string }{
		"tree":  {[]string{"switches"}, []string{"switch", "nodes", "children"}},
		"block": {[]string{"blocks", "block_sizes"}, []string{"block", "nodes"}},
		"ring":  {[]string{"rings"}, []string{"ring", "nodes"}},
	}[plugin]
	fields, noun := y.fields(node, plugin, shape.lists...), shape.unit[0]
	t := topology{at: y.at(node), plugin: "topology/" + plugin, complete: true}
	for _, item := range y.list(fields[shape.lists[0]], shape.lists[0]) {
		own := y.fields(item, "a "+noun, shape.unit...)
		if name := y.text(own[noun], noun); name != nil {
			t.units = append(t.units, unit{y.at(item), *name, y.text(own["nodes"], "nodes"), y.text(own["children"], "children")})
			continue
		}
		t.complete = false
		if !y.broken {
			y.refuse(item, "the %s has no name; give it the field %[1]s", noun)
		}
	}
	if sizes := fields["block_sizes"]; sizes != nil {
		t.sizesAt = y.at(sizes)
		if sizes.Kind == yaml.SequenceNode {
			for _, size := range sizes.Content {
				t.sizes = append(t.sizes, strconv.Itoa(y.number(size, "a block size")))
			}
		} else if sizes.Tag != "!!null" {
			y.report(t.sizesAt, mistake("block_sizes must be a list of numbers, such as [4, 8]"))
			t.complete = false
		}
	}
	if !y.broken {
		y.checkTopology(t)
	}
	return true
}

// number returns zero for a field that is not set.
func (y *yamlFile) number(node *yaml.Node, field string) int {
	if node == nil || node.Tag == "!!null" {
		return 0
	}
	number, err := strconv.ParseFloat(node.Value, 64)
	if err != nil {
		y.wrongKind(node, field, "a number")
	}
	return int(number)
}
