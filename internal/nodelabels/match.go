package nodelabels

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

// maxGlobs bounds the work for each node; a hostlist can multiply a glob.
const maxGlobs = 1000

// matcher is an entry's key: a label selector, or names and globs.
type matcher struct {
	selector     k8slabels.Selector
	names, globs []string
}

func parseKey(key string) (m matcher, err error) {
	if strings.ContainsAny(key, "=!<>(/") {
		if m.selector, err = k8slabels.Parse(key); err != nil {
			return m, fmt.Errorf("%.80q is not a label selector: %w", key, err)
		}
		return m, nil
	}
	list, err := hostlist.Parse(strings.ToLower(key))
	if err != nil {
		return m, err
	}
	for host := range list.All() {
		plain := strings.NewReplacer("*", "x", "?", "x").Replace(host)
		switch {
		case len(validation.IsDNS1123Subdomain(plain)) > 0:
			return m, fmt.Errorf("%.80q cannot be a node's name; write a name, a glob, a hostlist or a label selector", host)
		case plain == host:
			m.names = append(m.names, host)
		case len(m.globs) == maxGlobs:
			return m, fmt.Errorf("%.80q stands for more than %d globs, which is the limit", key, maxGlobs)
		default:
			m.globs = append(m.globs, host)
		}
	}
	if list.Len() == 0 {
		return m, errors.New("the key names no node")
	}
	return m, nil
}

// matches is for selectors and globs. Names are looked up.
func (m matcher) matches(node *corev1.Node) bool {
	if m.selector != nil {
		return m.selector.Matches(k8slabels.Set(node.Labels))
	}
	return slices.ContainsFunc(m.globs, func(glob string) bool {
		matched, _ := path.Match(glob, node.Name) // It has nothing special but * and ?.
		return matched
	})
}

func (m matcher) selectedKeys() (keys []string) {
	if m.selector != nil {
		requirements, _ := m.selector.Requirements()
		for _, r := range requirements {
			keys = append(keys, r.Key())
		}
	}
	return keys
}
