package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

func prose(t *testing.T, path string) string {
	return fencedBlock.ReplaceAllString(expect.ReadFile(t, path), "")
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(t *testing.T, path string) (names []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(prose(t, path), -1) {
		name := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		if seen[name]++; seen[name] > 1 {
			name = fmt.Sprint(name, "-", seen[name]-1)
		}
		names = append(names, name)
	}
	return names
}

func TestEveryRelativeLinkResolves(t *testing.T) {
	inRoot(t)
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
		pages, err := filepath.Glob(pattern)
		expect.NoError(t, err)
		for _, page := range pages {
			for _, match := range link.FindAllStringSubmatch(prose(t, page), -1) {
				if !strings.Contains(match[1], "://") {
					checkLink(t, page, match[1])
				}
			}
		}
	}
}

func checkLink(t *testing.T, page, address string) {
	file, anchor, _ := strings.Cut(address, "#")
	target := page
	if file != "" {
		target = filepath.Join(filepath.Dir(page), file)
	}
	if _, err := os.Stat(target); err != nil {
		t.Errorf("%s links to %s, which does not exist", page, address)
	} else if anchor != "" && !slices.Contains(anchors(t, target), anchor) {
		t.Errorf("%s links to %s, and that page has no such heading", page, address)
	}
}

func TestEveryPageThatTheCodeNamesExists(t *testing.T) {
	inRoot(t)
	for _, root := range []string{"certs", "cmd", "featuresource", "internal", "manifests", "scripts", "webhook"} {
		expect.NoError(t, filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
			if err != nil || !d.Type().IsRegular() {
				return err
			}
			for _, page := range pageName.FindAllString(expect.ReadFile(t, path), -1) {
				if _, err := os.Stat(page); err != nil {
					t.Errorf("%s names %s, which does not exist", path, page)
				}
			}
			return nil
		}))
	}
}
