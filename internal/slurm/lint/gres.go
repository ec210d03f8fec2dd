package lint

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

// resource is a line of gres.conf that names a resource.
type resource struct {
	at conf.Line
	// name is in lower case.
	name             string
	hasFile, hasType bool
	// envFlags are the flags that say which variables a job gets. A line without Flags has those of the line before.
	envFlags string
}

// checkGres judges gres.conf. Its lines are read by the slurmd of each node that they are for, and by slurmctld for cloud and
// dynamic nodes. A node's GPUs need no line, because run-slurmd writes its own.
func (c *checker) checkGres() {
	s := c.readSide(gresConf)
	file := reading{}
	if c.config.Complete && len(c.config.GresTypes) == 0 {
		file.unread = everyRelease
	}
	c.readBy(file, func() {
		c.checkSide(s, gresConf)
		g := gresCheck{checker: c, last: map[[2]string]*resource{}, cpus: c.file.cpusOfGresNodes(len(s.lines) > 0), types: map[string]bool{}}
		for _, name := range c.config.GresTypes {
			g.types[strings.ToLower(name)] = true
		}
		// The lines for all nodes come first, so that each node's own can be compared with them.
		for _, kind := range []string{"Name", "NodeName"} {
			for _, line := range s.lines {
				if strings.EqualFold(line.Pairs[0].Key, kind) {
					g.checkLine(line)
				}
			}
		}
	})
}

type gresCheck struct {
	*checker
	// last has the latest line for each node and resource. The node is empty for the lines that are for all.
	last map[[2]string]*resource
	cpus map[string]uint64
	// types are the GresTypes, in lower case.
	types map[string]bool
}

func (g gresCheck) checkLine(line conf.Line) {
	nodes, readers := []string{""}, g.reading
	if first := line.Pairs[0]; strings.EqualFold(first.Key, "NodeName") {
		list, ok := g.hosts(line, "NodeName", first.Value, 0)
		if !ok {
			return
		}
		if nodes = slices.DeleteFunc(slices.Collect(list.All()), func(name string) bool { return !g.mayExist(name) }); len(nodes) == 0 {
			g.report(line, doubt("NodeName: slurm.conf defines none of %.80q, so Slurm ignores the line", first.Value))
			readers.unread = everyRelease
		}
	}
	name, named := line.Get("Name")
	if !named {
		if _, detects := line.Get("AutoDetect"); !detects {
			g.report(line, mistake("the line has neither Name nor AutoDetect, so Slurm ignores it"))
		}
		return
	}
	g.readBy(readers, func() {
		r := g.checkValues(line, strings.ToLower(name), nodes)
		if g.config.Complete && !g.types[r.name] {
			g.report(line, doubt("%.80q is not in GresTypes%s, so Slurm ignores the line", name, g.nameHint(name, g.config.GresTypes)))
			return
		}
		reported := false
		for _, node := range nodes {
			if earlier := cmp.Or(g.last[[2]string{node, r.name}], g.last[[2]string{"", r.name}]); earlier != nil && earlier != r && !reported {
				reported = g.compare(earlier, r)
			}
			g.last[[2]string{node, r.name}] = r
		}
	})
}

// compare reports whether two lines for one node and resource contradict each other.
func (g gresCheck) compare(earlier, r *resource) bool {
	other := fmt.Sprintf("the line for %.80q at %s:%d", r.name, earlier.at.File, earlier.at.Number)
	if _, hasFlags := r.at.Get("Flags"); !hasFlags {
		r.envFlags = earlier.envFlags
	}
	switch {
	case r.hasFile != earlier.hasFile:
		g.report(r.at, refusal("only one of this line and %s has File; give it to both or to neither", other))
	case r.hasType != earlier.hasType:
		g.report(r.at, refusal("only one of this line and %s has Type; give it to both or to neither", other))
	case !r.hasFile && !r.hasType:
		g.report(r.at, refusal("this repeats %s; write one line with Count, or give each its File", other))
	case r.envFlags != "" && r.envFlags != earlier.envFlags && r.name == "gpu":
		// Whether Slurm notices depends on the release and on the lines in between.
		g.report(r.at, mistake("Flags: they differ from those of %s, which slurmd may refuse; give a node's GPUs the same flags", other))
	default:
		return false
	}
	return true
}

var (
	// countPattern is C's strtoll, which may read nothing, and a unit.
	countPattern = regexp.MustCompile(`^(?i)\s*([-+]?\d+)?([kmgtp](?:i?b)?)?$`)
	coresPattern = regexp.MustCompile(`^\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*$`)
)

func (g gresCheck) checkValues(line conf.Line, name string, nodes []string) *resource {
	r := &resource{at: line, name: name}
	_, r.hasType = line.Get("Type")

	devices := 0
	files, single := line.Get("File", "Files")
	if single {
		list, _ := g.hosts(line, "File", files, everyRelease)
		devices = list.Len()
	}
	files, multiple := line.Get("MultipleFiles")
	if multiple {
		list, ok := g.hosts(line, "MultipleFiles", files, everyRelease)
		if single || ok && list.Len() < 2 {
			g.report(line, refusal("MultipleFiles is for one device with several files, and excludes File; otherwise use File"))
		}
		devices = 1
	}
	r.hasFile = single || multiple

	if text, ok := line.Get("Count"); ok {
		match := countPattern.FindStringSubmatch(text)
		var count int64
		var err error
		if match != nil && match[1] != "" {
			count, err = strconv.ParseInt(match[1], 10, 64)
		}
		switch shared := name == "mps" || name == "shard"; {
		case match == nil || err != nil || count < 0 && count >= -2:
			g.report(line, refusal("Count: %.80q is not a whole number, which may end in K, M, G, T or P", text))
		case devices > 0 && !shared && match[2] == "" && count != int64(devices), devices > 0 && devices < 1000 && !shared && match[2] != "":
			g.report(line, refusal("Count: %.80s is not the number of devices that the line names, %d; remove Count", text, devices))
		}
	}

	flags, _ := line.Get("Flags")
	for _, flag := range []string{"nvidia_gpu_env", "amd_gpu_env", "intel_gpu_env", "opencl_env", "no_gpu_env"} {
		if strings.Contains(strings.ToLower(flags), flag) {
			r.envFlags += "," + flag
		}
	}
	if strings.HasSuffix(r.envFlags, "env,no_gpu_env") {
		g.report(line, refusal("Flags: no_gpu_env excludes the other flags that end in _env"))
	}
	if cores, ok := line.Get("Cores", "CPUs"); ok {
		g.checkCores(line, cores, nodes)
	}
	return r
}

// checkCores finds no errors, because slurmd only logs a bad list. It ends slurmctld if the node is a cloud node.
func (g gresCheck) checkCores(line conf.Line, cores string, nodes []string) {
	const ends = "; for a cloud or dynamic node, slurmctld ends on this"
	highest, valid := uint64(0), coresPattern.MatchString(cores)
	for span := range items(cores) {
		lowText, highText, _ := strings.Cut(span, "-")
		low, _ := strconv.ParseUint(lowText, 10, 64) // The pattern has been checked, and too much gives the largest number.
		high, _ := strconv.ParseUint(cmp.Or(highText, lowText), 10, 64)
		highest, valid = max(highest, high), valid && low <= high
	}
	if !valid {
		g.report(line, mistake("Cores: %.80q is not a list of cores such as 0-7,16-23%s", cores, ends))
		return
	}
	for _, node := range nodes {
		if cpus, known := g.cpus[node]; known && highest >= cpus {
			g.report(line, mistake("Cores: %.80q goes past the %d CPUs that slurm.conf gives %q%s", cores, cpus, node, ends))
			return
		}
	}
}

// cpusOfGresNodes returns the CPUs of each node that has a Gres, if they are wanted.
func (f *file) cpusOfGresNodes(wanted bool) map[string]uint64 {
	cpus := map[string]uint64{}
	for _, nodes := range f.gresNodes {
		if !wanted || len(cpus) > hostlist.MaxHosts {
			break
		}
		list, _ := hostlist.Parse(nodes.names) // The parser has reported a bad list.
		for name := range list.All() {
			cpus[name] = nodes.cpus
		}
	}
	return cpus
}
