package impact

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

// cluster is what a configuration says, as far as jobs depend on it.
type cluster struct {
	outline outline
	// complete is set unless an included file could not be seen.
	complete   bool
	nodes      map[string]node
	partitions map[string]partition
	// maxNodes is MaxNodeCount, and maxJobs is MaxJobCount.
	maxNodes, maxJobs int
	gresTypes         []string
	// devices are the generic resources that have files. Slurm gives a job certain ones of those, and only counts the others.
	devices     map[string]bool
	licenses    map[string]int64
	controllers []slurm.Endpoint
	// islands is nil unless switches decide where a job can run.
	islands islands
}

type node struct {
	slurm.Hardware
	at place
	// address is where slurmctld dials it. It is empty for a dynamic node.
	address string
	// down is the line that sets it DOWN, if there is one.
	down place
}

type partition struct {
	at      place
	members []string
	slurm.Reach
}

// defaultMaxJobs is Slurm's default for MaxJobCount.
const defaultMaxJobs = 10_000

func read(config Config) *cluster {
	// What is wrong with the files is for the checker to say.
	lines, _ := conf.Statements(config.Path, config.Open)
	parsed := conf.Parse(config.Path, config.Open)
	c := &cluster{
		outline: lines, complete: parsed.Complete, nodes: map[string]node{}, partitions: map[string]partition{},
		maxNodes: parsed.MaxNodes, gresTypes: parsed.GresTypes, devices: map[string]bool{"gpu": true, "shard": true, "mps": true}, licenses: map[string]int64{},
	}
	c.maxJobs = int(number(c.outline.value("MaxJobCount"), defaultMaxJobs))
	for _, license := range slurm.ParseGres(c.outline.value("Licenses")) {
		c.licenses[license.Name] += license.Count
	}
	c.controllers, c.islands = parsed.Controllers, readIslands(config, c.outline)
	c.readNodes()
	c.readPartitions(parsed)
	gres, _ := conf.Statements(path.Join(path.Dir(config.Path), "gres.conf"), config.Open)
	for _, s := range gres {
		if valueOf(s, "File")+valueOf(s, "Files")+valueOf(s, "MultipleFiles") != "" {
			c.devices[valueOf(s, "Name")] = true
		}
	}
	return c
}

func number(text string, otherwise int64) int64 {
	if count, ok := slurm.ParseCount(text); ok && count > 0 {
		return count
	}
	return otherwise
}

// nodeKeys are those of a NodeName line that matter here, and that a DEFAULT line can give.
var nodeKeys = []string{
	"Boards", "CoresPerSocket", "CPUs", "Feature", "Features", "Gres", "MemSpecLimit", "Port", "Procs", "RealMemory", "Sockets", "SocketsPerBoard", "State", "ThreadsPerCore",
}

func (c *cluster) readNodes() {
	slurmdPort := cmp.Or(c.outline.value("SlurmdPort"), "6818")
	defaults, expand := map[string]string{}, newExpander()
	for _, s := range c.outline {
		if !sets(s, "NodeName") {
			continue
		}
		values := maps.Clone(defaults)
		for _, key := range nodeKeys {
			values[key] = cmp.Or(valueOf(s, key), values[key])
		}
		if strings.EqualFold(s.Values[0], "DEFAULT") {
			defaults = values
			continue
		}
		n := node{Hardware: hardwareOf(values), at: placeOf(s)}
		n.Features = cmp.Or(valueOf(s, "Feature"), valueOf(s, "Features"), values["Feature"], values["Features"])
		if isDown(values["State"]) {
			n.down = n.at
		}
		names := expand(s.Values[0])
		hosts := expand(cmp.Or(valueOf(s, "NodeAddr"), valueOf(s, "NodeHostname")))
		if len(hosts) == 0 {
			hosts = names
		}
		ports := expand("[" + strings.Trim(cmp.Or(values["Port"], slurmdPort), "[]") + "]")
		for i, name := range names {
			n.address = nth(hosts, i) + ":" + nth(ports, i)
			c.nodes[name] = n
		}
	}
	for _, s := range c.outline {
		if sets(s, "DownNodes") && isDown(cmp.Or(valueOf(s, "State"), "DOWN")) {
			for _, name := range expand(s.Values[0]) {
				if n, defined := c.nodes[name]; defined {
					n.down = placeOf(s)
					c.nodes[name] = n
				}
			}
		}
	}
}

// newExpander returns a function that expands hostlists. It stops at a total that only files which the checker refuses can reach.
func newExpander() func(string) []string {
	budget := 3 * hostlist.MaxHosts
	return func(text string) []string {
		list, _ := hostlist.Parse(text) // Text that is no hostlist names no node.
		if budget -= list.Cost(); budget < 0 {
			return nil
		}
		return slices.Collect(list.All())
	}
}

func isDown(state string) bool { return strings.EqualFold(state, "DOWN") }

// nth returns an item of a list that has one for each node of a line, or one for all.
func nth(list []string, i int) string {
	if len(list) == 0 {
		return ""
	}
	return list[min(i, len(list)-1)]
}

// hardwareOf fills in what a NodeName line leaves out, as Slurm does.
func hardwareOf(values map[string]string) slurm.Hardware {
	cpus := number(cmp.Or(values["CPUs"], values["Procs"]), 0)
	boards, cores, threads := number(values["Boards"], 1), number(values["CoresPerSocket"], 1), number(values["ThreadsPerCore"], 1)
	sockets := cmp.Or(boards*number(values["SocketsPerBoard"], 0), number(values["Sockets"], 0))
	if perSocket := max(cores*threads, 1); sockets == 0 && cpus%perSocket == 0 {
		sockets = cpus / perSocket
	}
	sockets = cmp.Or(sockets, boards)
	if cpus != sockets && cpus != sockets*cores {
		cpus = sockets * cores * threads
	}
	return slurm.Hardware{CPUs: cpus, Cores: sockets * cores, MemoryMiB: number(values["RealMemory"], 1) - number(values["MemSpecLimit"], 0), Gres: values["Gres"]}
}

func (c *cluster) readPartitions(parsed *conf.Config) {
	for _, s := range c.outline {
		if sets(s, "PartitionName") && !strings.EqualFold(s.Values[0], "DEFAULT") {
			c.partitions[s.Values[0]] = partition{at: placeOf(s), Reach: slurm.Reach{All: true}}
		}
	}
	// With too many members to list, each partition is taken to have every node.
	layout, _ := parsed.Layout()
	for _, p := range layout.Partitions {
		var members []string
		if !p.All {
			for _, i := range p.Members {
				members = append(members, layout.Nodes[i].Name)
			}
			slices.Sort(members)
		}
		c.partitions[p.Name] = partition{at: c.partitions[p.Name].at, members: members, Reach: p.Reach}
	}
}

// has reports whether a node of the same cluster is in the partition.
func (p partition) has(name string, n node) bool {
	if _, listed := slices.BinarySearch(p.members, name); listed || p.All {
		return true
	}
	return n.address == "" && slices.ContainsFunc(p.Features, func(feature string) bool { return hasFeature(n.Features, feature) })
}

func hasFeature(list, feature string) bool { return strings.Contains(","+list+",", ","+feature+",") }

// with returns the cluster with the dynamic nodes. A static node takes the place of a dynamic one that has its name.
func (c *cluster) with(dynamic map[string]slurm.Hardware) *cluster {
	live := *c
	live.nodes = maps.Clone(c.nodes)
	for name, hardware := range dynamic {
		if _, static := c.nodes[name]; !static {
			live.nodes[name] = node{Hardware: hardware}
		}
	}
	return &live
}

// amount returns how much a list has of a generic resource. An empty type counts all types.
func amount(list []slurm.Gres, name, ofType string) (total int64) {
	for _, gres := range list {
		if gres.Name == name && (ofType == "" || ofType == gres.Type) {
			total += gres.Count
		}
	}
	return total
}
