package main

import (
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/test/expect"
)

// inRoot changes to the project's directory. Only within a test does Go see that, and so run the test again after a page has changed.
func inRoot(t *testing.T) { t.Chdir("../..") }

func TestTheReferenceIsUpToDateAndDescribesEveryName(t *testing.T) {
	inRoot(t)
	pages, err := generate()
	expect.NoError(t, err)
	for path, page := range pages {
		if expect.ReadFile(t, path) != page {
			t.Errorf("%s is stale; run make docs", path)
		}
	}
}

// The tables are made of chosen blocks of constants, so a name in a new block would be left out.
func TestEveryAnnotationAndLabelIsInTheReference(t *testing.T) {
	inRoot(t)
	page := expect.ReadFile(t, "docs/reference/annotations.md")
	for _, key := range annotations.Keys() {
		expect.Contains(t, page, "| `"+key+"` |")
	}
	page = expect.ReadFile(t, "docs/reference/labels.md")
	s, err := readSource(labelsDir)
	expect.NoError(t, err)
	for _, spec := range s.selectConstants("Key") {
		key, err := s.text(spec.Names[0])
		expect.NoError(t, err)
		expect.Contains(t, page, "| `"+key+"` |")
	}
}

func TestAConstantWithoutACommentIsAnError(t *testing.T) {
	inRoot(t)
	dir := t.TempDir()
	expect.WriteFile(t, dir+"/codes.go", `package codes
type Code string
const (
	// Told means that it has a comment.
	Told Code = "To" + "ld"
	Untold Code = "Untold"
)`)
	text, err := constantTable("Code", "", dir, "Code")()
	expect.Contains(t, text, "| `Told` | It has a comment. |")
	expect.ErrorContains(t, err, "codes.go:6", "Untold has no description")
}

func TestADescriptionLeavesOutTheGoName(t *testing.T) {
	inRoot(t)
	for comment, want := range map[string]string{
		"Name is a\nthing.":                "A thing.",
		"Name means that slurmd is there.": "slurmd is there.",
		"Name does this.":                  "Does this.",
		"Names are kept.":                  "Names are kept.",
	} {
		t.Run(strings.Fields(comment)[1], func(t *testing.T) { expect.Equal(t, "the description", describe("Name", comment), want) })
	}
}
