package main

import (
	"fmt"
	"go/ast"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
)

// constantTable makes a table of the constants that name selects in a package. The prefix goes before each value.
func constantTable(heading, prefix, dir, name string) func() (string, error) {
	return func() (string, error) {
		s, err := readSource(dir)
		if err != nil {
			return "", err
		}
		var entries []entry
		for _, spec := range s.selectConstants(name) {
			value, err := s.text(spec.Names[0])
			if err != nil {
				return "", err
			}
			entries = append(entries, entry{prefix + value, describe(spec.Names[0].Name, spec.Doc.Text()), s.position(spec)})
		}
		if len(entries) == 0 {
			return "", fmt.Errorf("%s has no constants of or beside %s; correct the row in test/docs/main.go", dir, name)
		}
		return table(heading, entries)
	}
}

// selectConstants returns the constants of the type with this name, or the block of the constant with this name.
func (s *source) selectConstants(name string) (selected []*ast.ValueSpec) {
	declares := func(spec ast.Spec) bool { return spec.(*ast.ValueSpec).Names[0].Name == name }
	for _, block := range s.constantBlocks() {
		for _, spec := range block.Specs {
			spec := spec.(*ast.ValueSpec)
			if !block.Lparen.IsValid() {
				spec.Doc = block.Doc
			}
			if fmt.Sprint(spec.Type) == name || slices.ContainsFunc(block.Specs, declares) {
				selected = append(selected, spec)
			}
		}
	}
	return selected
}

// describe takes the Go name out of a doc comment, since users do not know it.
// "Name is a thing", "Name means that it is so" and "Name does this" become "A thing", "It is so" and "Does this".
func describe(name, comment string) string {
	text := oneLine(comment)
	if rest, ok := strings.CutPrefix(text, name+" means that "); ok {
		return capitalize(strings.ReplaceAll(rest, ", or that ", ", or "))
	}
	for _, opening := range []string{" means ", " is ", ": ", " "} {
		if rest, ok := strings.CutPrefix(text, name+opening); ok {
			return capitalize(rest)
		}
	}
	return text
}

// capitalize leaves names such as slurmctld and slurm.conf as they are.
func capitalize(text string) string {
	if text == "" || strings.HasPrefix(text, "slurm") {
		return text
	}
	return strings.ToUpper(text[:1]) + text[1:]
}

// placementTable has the rows of placement.Rules, each with the comment above it.
func placementTable() (string, error) {
	s, err := readSource("internal/placement")
	if err != nil {
		return "", err
	}
	var entries []entry
	for _, file := range s.files {
		comments := ast.NewCommentMap(s.positions, file, file.Comments)
		for node := range ast.Preorder(file) {
			spec, ok := node.(*ast.ValueSpec)
			if !ok || spec.Names[0].Name != "Rules" {
				continue
			}
			for _, row := range spec.Values[0].(*ast.CompositeLit).Elts {
				name, err := s.text(row.(*ast.CompositeLit).Elts[0])
				if err != nil {
					return "", err
				}
				e := entry{name: annotations.Prefix + name, origin: s.position(row)}
				for _, comment := range comments[row] {
					e.meaning += comment.Text()
				}
				entries = append(entries, e)
			}
		}
	}
	return table("Annotation", entries)
}
