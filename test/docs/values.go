package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// podSettings are in each server's values. The page's opening has them once.
var podSettings = []string{"resources", "nodeSelector", "tolerations", "priorityClassName", "podAnnotations"}

// valueTable has each value of a chart, with the comment above it and its default.
func valueTable(valuesFile string) func() (string, error) {
	return func() (string, error) {
		content, err := os.ReadFile(valuesFile)
		if err != nil {
			return "", err
		}
		var document yaml.Node
		if err := yaml.Unmarshal(content, &document); err != nil {
			return "", fmt.Errorf("%s: %w", valuesFile, err)
		}
		return table("Value", values(valuesFile, "", document.Content[0]))
	}
}

var (
	commentMark = regexp.MustCompile(`(?m)^# ?`)
	pageName    = regexp.MustCompile(`docs/([\w/-]+\.md)`)
)

func values(valuesFile, prefix string, mapping *yaml.Node) (entries []entry) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		switch {
		case slices.Contains(podSettings, key.Value):
		case value.Kind == yaml.MappingNode && len(value.Content) > 0:
			entries = append(entries, values(valuesFile, prefix+key.Value+".", value)...)
		default:
			meaning := pageName.ReplaceAllString(commentMark.ReplaceAllString(key.HeadComment, ""), "[$1](../$1)")
			if text := defaultOf(value); text != "" && meaning != "" {
				meaning += " Default: `" + text + "`."
			}
			entries = append(entries, entry{prefix + key.Value, meaning, fmt.Sprintf("%s:%d", valuesFile, key.Line)})
		}
	}
	return entries
}

// defaultOf returns nothing for an empty value, and for a file's text.
func defaultOf(value *yaml.Node) string {
	if value.Style == yaml.LiteralStyle {
		return ""
	}
	if len(value.Content) == 0 {
		return value.Value
	}
	var items []string
	for _, item := range value.Content {
		items = append(items, defaultOf(item))
	}
	return "[" + strings.Join(items, ", ") + "]"
}
