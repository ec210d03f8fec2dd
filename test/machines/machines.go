// Package machines holds simulated hosts: the files that the node source reads,
// written after the formats of the real ones, and the labels that each must get.
//
// A machine is a txtar archive. Its file "labels" is the expected output. In
// the others, \0 stands for a NUL byte. A name "A -> B" is a link, and "A/" an
// empty directory. {a,b} in a name makes one file for each choice, in which \#
// stands for the file's number, from 0, and \@ for the name of its directory.
package machines

import (
	"embed"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/tools/txtar"
)

//go:embed *.txtar
var archives embed.FS

// Names lists the machines.
func Names() []string {
	names, _ := fs.Glob(archives, "*.txtar") // The pattern is valid.
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, ".txtar")
	}
	return names
}

// Extract writes a machine's files below root, readable by all, and returns its labels.
func Extract(name, root string) (labels string, err error) {
	data, err := archives.ReadFile(name + ".txtar")
	if err != nil {
		return "", err
	}
	// Every host has it, and the kubelet needs it to mount a subPath.
	if err := os.MkdirAll(filepath.Join(root, "etc"), 0o755); err != nil {
		return "", err
	}
	for _, file := range txtar.Parse(data).Files {
		if file.Name == "labels" {
			labels = string(file.Data)
			continue
		}
		for i, entry := range expand(file.Name) {
			escapes := strings.NewReplacer(`\0`, "\x00", `\#`, strconv.Itoa(i), `\@`, filepath.Base(filepath.Dir(entry)))
			if err := create(root, entry, escapes.Replace(string(file.Data))); err != nil {
				return "", err
			}
		}
	}
	return labels, nil
}

func expand(name string) []string {
	before, rest, found := strings.Cut(name, "{")
	if !found {
		return []string{name}
	}
	choices, after, _ := strings.Cut(rest, "}")
	var names []string
	for choice := range strings.SplitSeq(choices, ",") {
		names = append(names, expand(before+choice+after)...)
	}
	return names
}

func create(root, entry, content string) error {
	name, target, isLink := strings.Cut(entry, " -> ")
	path := filepath.Join(root, name)
	if strings.HasSuffix(name, "/") {
		return os.MkdirAll(path, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if isLink {
		return os.Symlink(target, path)
	}
	return os.WriteFile(path, []byte(content), 0o644)
}
