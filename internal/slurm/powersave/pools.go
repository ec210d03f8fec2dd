package powersave

import (
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

// Pools are the StatefulSets of elastic workers, by name. They are stored as JSON.
type Pools map[string]Pool

// Pool is enough for every node that a StatefulSet has had. It only grows, because a node of an earlier template may still run jobs.
// Its numbers are rounded up, so that most changes of the StatefulSet need no reconfigure.
type Pool struct {
	// Last is at least the highest ordinal, and GPUs the most that a node has. Both are zero without GPUs.
	Last int `json:"last,omitempty"`
	GPUs int `json:"gpus,omitempty"`
	// Types are those of the GPUs, and Resources the names in Gres. Both are sorted.
	Types     []string `json:"types,omitempty"`
	Resources []string `json:"resources,omitempty"`
}

// split takes the name of a StatefulSet's Pod apart.
func split(node string) (set string, ordinal int, ok bool) {
	i := strings.LastIndex(node, "-")
	ordinal, err := strconv.Atoi(node[i+1:])
	return node[:max(i, 0)], ordinal, i > 0 && err == nil
}

// Add makes room for a node with a Gres like gpu:h100:2, or with none.
func (p Pools) Add(node, gres string) {
	set, ordinal, ok := split(node)
	if !ok {
		return
	}
	var own Pool
	for _, item := range slurm.SplitList(gres) {
		parts := strings.Split(item, ":")
		if own.Resources = append(own.Resources, parts[0]); parts[0] != "gpu" {
			continue
		}
		count, _ := strconv.Atoi(parts[len(parts)-1]) // Every item of a Shape ends with one.
		if own.GPUs += count; len(parts) == 3 {
			own.Types = append(own.Types, parts[1])
		}
	}
	if own.GPUs > 0 {
		own.GPUs, own.Last = (own.GPUs+7)/8*8, ordinal/100*100+99
	}
	p[set] = p[set].join(own)
}

// Cover reports whether Add would change nothing.
func (p Pools) Cover(node, gres string) bool {
	set, _, _ := split(node)
	grown := Pools{set: p[set]}
	grown.Add(node, gres)
	return reflect.DeepEqual(grown[set], p[set].join(Pool{}))
}

func (p Pool) join(other Pool) Pool {
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	return Pool{max(p.Last, other.Last), max(p.GPUs, other.GPUs), union(p.Types, other.Types), union(p.Resources, other.Resources)}
}

// After returns the pools, each grown by what it was before.
func (p Pools) After(before Pools) Pools {
	grown := Pools{}
	for name, pool := range p {
		grown[name] = pool.join(before[name])
	}
	return grown
}

// GresTypes returns the resources of all pools, sorted.
func (p Pools) GresTypes() []string {
	var all Pool
	for _, pool := range p {
		all = all.join(pool)
	}
	return all.Resources
}

// GresLines returns what gres.conf lacks, given its statements. slurmctld drops the GPUs of a cloud node unless
// it finds a file for each. It never opens them, and run-slurmd gives slurmd the true ones.
func GresLines(statements []conf.Statement, pools Pools) (lines []string) {
	listed, forAll, detects := setsWithGPUs(statements)
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		pool := pools[name]
		if pool.GPUs == 0 || forAll || listed[name] {
			continue
		}
		types := pool.Types
		if len(types) == 0 {
			types = []string{""}
		}
		for i, gpuType := range types {
			line := fmt.Sprintf("NodeName=%s-[0-%d] Name=gpu", name, pool.Last)
			if gpuType != "" {
				line += " Type=" + gpuType
			}
			if line += fmt.Sprintf(" File=/dev/nvidia[%d-%d]", i*pool.GPUs, (i+1)*pool.GPUs-1); detects {
				line += " AutoDetect=off" // slurmctld refuses a cloud node whose GPUs it is to detect.
			}
			lines = append(lines, line)
		}
	}
	return lines
}

// setsWithGPUs also reports whether a line gives GPUs to all nodes, and whether one has all nodes detect theirs.
func setsWithGPUs(statements []conf.Statement) (sets map[string]bool, forAll, detects bool) {
	sets = map[string]bool{}
	for _, s := range statements {
		nodes, isGPU := valueOf(s, "NodeName"), strings.EqualFold(valueOf(s, "Name"), "gpu")
		if nodes == "" {
			forAll, detects = forAll || isGPU, detects || valueOf(s, "AutoDetect") != ""
		}
		list, _ := hostlist.Parse(nodes) // The check reports a bad list.
		for node := range list.All() {
			if set, _, ok := split(node); ok && isGPU {
				sets[set] = true
			}
		}
	}
	return sets, forAll, detects
}

// HasOwnGPULine reports whether users have written a line for the GPUs of a StatefulSet into a gres.conf, or into a file that it includes.
func HasOwnGPULine(path, content, set string) bool {
	own, _, _ := strings.Cut(content, heading)
	statements, _ := conf.Statements(path, func(name string) (io.ReadCloser, error) { // The check reports the errors.
		if name == path {
			return io.NopCloser(strings.NewReader(own)), nil
		}
		return conf.OpenFile(name)
	})
	sets, forAll, _ := setsWithGPUs(statements)
	return forAll || sets[set]
}

func valueOf(s conf.Statement, key string) string {
	if i := slices.IndexFunc(s.Keys, func(own string) bool { return strings.EqualFold(own, key) }); i >= 0 {
		return s.Values[i]
	}
	return ""
}
