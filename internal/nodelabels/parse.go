package nodelabels

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/yamldoc"
)

// Prefix is put before the names of labels and resources that have none. It ends in a slash.
type Prefix string

// ParsePrefix reads a domain, with or without its slash.
func ParsePrefix(text string) (Prefix, error) {
	domain := strings.ToLower(strings.TrimSuffix(strings.TrimSpace(text), "/"))
	if len(validation.IsDNS1123Subdomain(domain)) > 0 || isReserved(domain) {
		return "", fmt.Errorf("%.80q cannot be a prefix; write a domain other than kubernetes.io, like example.com/", text)
	}
	return Prefix(domain + "/"), nil
}

// isReserved reports whether NFD drops the names in a domain, as it does without a trace on the Node.
func isReserved(domain string) bool {
	return strings.HasSuffix("."+domain, ".kubernetes.io") && !strings.HasSuffix("."+domain, ".feature.node.kubernetes.io")
}

func (p Prefix) qualify(name string) (string, error) {
	if !strings.Contains(name, "/") {
		name = string(p) + name
	}
	if problems := content.IsLabelKey(name); len(problems) > 0 {
		return "", fmt.Errorf("%.80q cannot be a name: %s", name, problems[0])
	}
	if domain, _, _ := strings.Cut(name, "/"); isReserved(domain) {
		return "", fmt.Errorf("NFD sets nothing under %s; use another prefix than that of %s", domain, name)
	}
	return name, nil
}

// ParseConfig reads a node config. An error names the line.
func ParseConfig(text []byte, prefix Prefix) (*Config, error) {
	documents, err := yamldoc.Split(text)
	if err != nil {
		return nil, err
	}
	config := &Config{byName: map[string][]*entry{}}
	for _, document := range documents {
		if document.JSON == nil {
			continue
		}
		// As JSON the values would lose their lines, and 10.0 its zero.
		root, err := document.Tree(yamldoc.OwnKeyWins)
		if err != nil {
			return nil, err
		}
		err = eachPair(root.Content[0], "nodes to their settings", func(key string, line int, value *yaml.Node) error {
			e := &entry{line: line}
			if err := config.add(key, e); err != nil {
				return errorAt(line, "%w", err)
			}
			return e.read(value, prefix)
		})
		if err != nil {
			return nil, err
		}
	}
	if err := config.checkLoops(); err != nil {
		return nil, err
	}
	return config, nil
}

// add files an entry under its key.
func (c *Config) add(key string, e *entry) (err error) {
	if e.matcher, err = parseKey(key); err != nil {
		return err
	}
	c.cost += e.cost
	c.tests += len(e.globs) + len(e.selectedKeys())
	switch {
	case c.cost > maxNames:
		return errTooManyNames
	case c.tests > maxPatterns:
		return errTooManyPatterns
	case e.selector != nil || len(e.globs) > 0:
		c.patterns = append(c.patterns, e)
	}
	slices.Sort(e.names)
	for _, name := range slices.Compact(e.names) {
		c.byName[name] = append(c.byName[name], e)
	}
	return nil
}

func (e *entry) read(settings *yaml.Node, prefix Prefix) error {
	// The second is where wlm-operator has it, given its prefix.
	e.Labels = map[string]string{string(labels.WorkloadManager): "slurm", string(prefix) + "workload-manager": "slurm"}
	e.Resources = map[string]int64{}
	return eachPair(settings, "labels, resources, partitions and locality", func(key string, line int, value *yaml.Node) error {
		switch key, err := labels.ParseWord(key, []string{"labels", "resources", "partitions", "locality"}); key {
		case "labels":
			return eachNamed(value, prefix, e.setLabel)
		case "resources":
			return eachNamed(value, prefix, e.setResource)
		case "partitions":
			return eachItem(value, e.addPartitions)
		case "locality":
			return scalar(value, e.setLocality)
		default:
			return errorAt(line, "%w", err)
		}
	})
}

func eachNamed(mapping *yaml.Node, prefix Prefix, set func(name, value string) error) error {
	return eachPair(mapping, "names to values", func(key string, line int, value *yaml.Node) error {
		name, err := prefix.qualify(key)
		if err != nil {
			return errorAt(line, "%w", err)
		}
		return scalar(value, func(text string) error { return set(name, text) })
	})
}

// yamlTrue are the words that YAML 1.1, and so kubectl, reads as true.
var yamlTrue = []string{"true", "yes", "y", "on"}

func (e *entry) setLabel(name, value string) error {
	if len(content.IsLabelValue(value)) > 0 {
		return fmt.Errorf("%.80q cannot be the value of %s; use at most 63 letters, digits and . _ -, like %q", value, name, labels.Value(value))
	}
	if _, isTrue := labels.FindWord(value, yamlTrue); isTrue && isBoolean(labels.Key(name)) {
		value = labels.True
	}
	e.Labels[name] = value
	return nil
}

func (e *entry) setResource(name, value string) error {
	// A short text keeps an exponent from taking all day.
	const longest = 20
	_, exponent, _ := strings.Cut(strings.ToLower(value), "e")
	if len(value) <= longest && len(exponent) <= 2 {
		if amount, err := resource.ParseQuantity(value); err == nil && amount.Sign() >= 0 && amount.CmpInt64(amount.Value()) == 0 {
			e.Resources[name] = amount.Value()
			return nil
		}
	}
	return fmt.Errorf("%.80q cannot be the amount of %s; write a whole number like 24 or 64Gi", value, name)
}

func (e *entry) addPartitions(list string) error {
	for _, item := range slurm.SplitList(list) {
		cluster, name, err := slurm.ParsePartition(item)
		if err != nil {
			return err
		}
		e.Labels[string(labels.Partition("", name))] = labels.True
		e.Labels[string(labels.Partition(cluster, name))] = labels.True
	}
	return nil
}

func (e *entry) setLocality(value string) error {
	if value == "" {
		return nil
	}
	site, err := labels.ParseWord(value, labels.Sites)
	e.Labels[string(labels.Locality)] = string(site)
	return err
}
