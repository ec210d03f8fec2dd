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

// Limits on all the keys of a node config. A hostlist can multiply a name or a glob.
const (
	// maxNames is in the units of hostlist.List.Cost.
	maxNames = 250_000
	// maxPatterns counts globs and selectors, each of which is tried on every Node.
	maxPatterns = 10_000
)

var (
	errTooManyNames    = errors.New("the keys name more than 250,000 nodes in all, which is the limit; use a glob or a label selector")
	errTooManyPatterns = errors.New("the keys have more than 10,000 globs and selectors in all, which is the limit")

	wildcards = strings.NewReplacer("*", "x", "?", "x")
)

// matcher is an entry's key: a label selector, or names and globs.
type matcher struct {
	selector     k8slabels.Selector
	names, globs []string
	cost         int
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
	m.cost = list.Cost()
	if m.cost > maxNames {
		return m, errTooManyNames
	}
	for host := range list.All() {
		plain := wildcards.Replace(host)
		switch {
		case len(validation.IsDNS1123Subdomain(plain)) > 0:
			return m, fmt.Errorf("%.80q cannot be a node's name; write a name, a glob, a hostlist or a label selector", host)
		case plain == host:
			m.names = append(m.names, host)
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
		return m.selector.Matches(selectable{node.Labels})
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
