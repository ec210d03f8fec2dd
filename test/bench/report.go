package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
)

const manual = "docs/performance.md"

// table is rows of cells, the first of which is the heading.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

// markdown returns the tables, and what they were measured on.
func markdown(name string, tables []table) string {
	var text strings.Builder
	for _, t := range tables {
		for i, row := range t {
			fmt.Fprintln(&text, "|", strings.Join(row, " | "), "|")
			if i == 0 {
				fmt.Fprintln(&text, "|"+strings.Repeat("---|", len(row)))
			}
		}
		fmt.Fprintln(&text)
	}
	processor := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo") // Without a name, the architecture will do.
	if match := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); match != nil {
		processor = string(match[1])
	}
	fmt.Fprintf(&text, "`make bench PARTS=%s`, on %d cores of %s with %s.\n", name, runtime.NumCPU(), processor, runtime.Version())
	return text.String()
}

// publish replaces the text between a part's two markers in the manual.
func publish(name, section string) error {
	content, err := os.ReadFile(manual)
	if err != nil {
		return err
	}
	begin, end := "<!-- bench: "+name+" -->\n", "<!-- end -->"
	before, rest, _ := strings.Cut(string(content), begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return fmt.Errorf("%s has no place for the part %s", manual, name)
	}
	return os.WriteFile(manual, []byte(before+begin+section+end+after), 0o644)
}
