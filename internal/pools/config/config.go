// Package config reads and checks all that describes the node pools, in the format of docs/pools.md.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/slurmgate/slurmgate/internal/hardware"
)

// Source is where a Config comes from.
type Source struct {
	Path  string
	Sizes []Size
	// ClusterName is for sections without one.
	ClusterName string
	Catalog     *hardware.Catalog
	Getenv      func(string) string
}

// Config is checked, and never changes.
type Config struct {
	Project int
	Pools   []*Pool
	// Token is the one of Cherry's API. Secrets are all that no message may hold.
	Token   string
	Secrets []string
	// ControlPlaneLabels mark the nodes that are in no pool, whatever their servers' tags.
	ControlPlaneLabels []string
	Warnings           []string
}

// loader is one reading of a Source.
type loader struct {
	Source
	*Config
	fallback *section
}

// Load reads the file and the environment. Its errors quote no token and no cloud-init.
func Load(source Source) (*Config, error) {
	content, err := os.ReadFile(source.Path)
	if err != nil {
		return nil, err
	}
	l := loader{Source: source, Config: &Config{}}
	if err := l.readSections(content); err != nil {
		return nil, prefixLines(source.Path, err)
	}
	l.Token = l.env("CHERRY_AUTH_TOKEN")
	if l.Token == "" || strings.ContainsFunc(l.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("the variable CHERRY_AUTH_TOKEN must hold an API key of Cherry Servers, and nothing else")
	}
	l.Secrets = []string{l.Token, l.env(tokenSecretVariable)}
	l.ControlPlaneLabels = []string{cmp.Or(l.env("CHERRY_CONTROLLER_NODE_IDENTIFIER_LABEL"), "node-role.kubernetes.io/master"), "node-role.kubernetes.io/control-plane"}
	return l.Config, nil
}

// env drops the line end that a Secret made from a file has.
func (l *loader) env(name string) string { return strings.TrimSpace(l.Getenv(name)) }

func (l *loader) warn(format string, args ...any) {
	l.Warnings = append(l.Warnings, fmt.Sprintf(format, args...))
}

func (l *loader) readSections(content []byte) error {
	sections, err := decode(content)
	if err != nil {
		return err
	}
	l.fallback = sections[defaultSection]
	if l.Project, err = wholeNumber(l.fallback.ProjectID); err != nil || l.Project == 0 {
		return fmt.Errorf(`project-id: %.40q is not the number of a project; [global] or [nodegroupdef "default"] must have one`, l.fallback.ProjectID)
	}
	unused := maps.Clone(sections)
	delete(unused, defaultSection)
	for _, size := range l.Sizes {
		delete(unused, size.Name)
	}
	for _, size := range l.Sizes {
		own, found := sections[size.Name]
		if !found {
			// Falling back for a difference in letter case would order the wrong machines.
			for name := range unused {
				if strings.EqualFold(strings.TrimSpace(name), size.Name) {
					return fmt.Errorf("--nodes has the pool %q, but its section is named %q; spell them alike", size.Name, name)
				}
			}
			own = l.fallback
			l.warn("the pool %s has no section, so it takes the default one", size.Name)
		}
		pool, poolErr := l.readPool(size, own)
		l.Pools, err = append(l.Pools, pool), errors.Join(err, prefixLines("the pool "+size.Name, poolErr))
	}
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		l.warn("the section %q is no pool, since no --nodes names it", name)
	}
	return err
}

// prefixLines says what each line of an error is about.
func prefixLines(subject string, err error) error {
	if err == nil {
		return nil
	}
	return errors.New(subject + ": " + strings.ReplaceAll(err.Error(), "\n", "\n"+subject+": "))
}

// wholeNumber reads an empty text as zero.
func wholeNumber(text string) (int, error) {
	n, err := strconv.ParseUint(cmp.Or(strings.TrimSpace(text), "0"), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a whole number", text)
	}
	return int(n), nil
}
