package launch

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api"
)

// withTopology leaves the node's place in the switch tree out where slurmd would not start with it.
func (l *Launcher) withTopology(node nodeConf, config configuration) nodeConf {
	if !node.has("Topology") {
		return node
	}
	if !l.takesTopology() {
		return node.without("Topology")
	}
	if config.path != "" && !config.TreeTopology && !exists(filepath.Join(filepath.Dir(config.path), "topology.yaml")) {
		l.warn("slurm.topology has no effect: %s lacks TopologyPlugin=topology/tree", config.path)
		return node.without("Topology")
	}
	return node
}

var release = regexp.MustCompile(`\b\d\d\.\d\d\b`)

func (l *Launcher) takesTopology() bool {
	const first = "25.05"
	output, _ := l.SlurmdVersion() // A slurmd that does not run says so itself.
	if version := release.FindString(output); version != "" && version < first {
		l.warn("slurm.topology has no effect: it needs Slurm %s or later, and this is %s", first, version)
		return false
	}
	return true
}

// FitTopology takes Topology= out of a command and its environment, if slurmd is too old to start with it.
func (l *Launcher) FitTopology(command, environment []string) {
	facts := l.Getenv(api.NodeConfVariable)
	if node := parseNodeConf(facts); node.has("Topology") && !l.takesTopology() {
		for _, words := range [][]string{command, environment} {
			for i := range words {
				words[i] = strings.ReplaceAll(words[i], facts, node.without("Topology").String())
			}
		}
	}
}
