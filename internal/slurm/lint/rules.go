package lint

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

// file is what the rules need to know of the whole configuration.
type file struct {
	// settings has the last value of each known key, by its name in lower case.
	settings     map[string]setting
	hasPartition bool
	nodes        int
	// weights are the TRESBillingWeights of the partitions.
	weights []setting
	// qos is the last line on which a partition names a QOS.
	qos conf.Line
	// topologyUses are the names of topologies on nodes and partitions.
	topologyUses []setting
	nodeFacts
}

type setting struct {
	at conf.Line
	// value is in lower case, unless it is a name that the user chose.
	value string
}

func (f *file) record(line conf.Line) {
	first, at := line.Pairs[0], conf.Line{File: line.File, Number: line.Number}
	key := strings.ToLower(first.Key)
	if grammars()[MainFile][settings].keys[key] != nil {
		f.settings[key] = setting{at, strings.ToLower(first.Value)}
	}
	if topologies, ok := line.Get("Topology"); ok && !strings.EqualFold(first.Value, "DEFAULT") {
		for item := range items(topologies) {
			name, _, _ := strings.Cut(item, ":")
			if !slices.ContainsFunc(f.topologyUses, func(s setting) bool { return s.value == name }) && len(f.topologyUses) < maxFindings {
				f.topologyUses = append(f.topologyUses, setting{at, name})
			}
		}
	}
	if feature, ok := line.Get("Feature"); ok && key == "nodeset" {
		f.featureSets = append(f.featureSets, setting{at, feature})
	}
	if key != "partitionname" {
		return
	}
	f.hasPartition = f.hasPartition || !strings.EqualFold(first.Value, "DEFAULT")
	for _, pair := range line.Pairs {
		switch value := strings.ToLower(pair.Value); {
		case strings.EqualFold(pair.Key, "TRESBillingWeights"):
			f.weights = append(f.weights, setting{at, value})
		case hasSuffixFold(pair.Key, "QOS") && value != "" && value != "all":
			f.qos = at
		}
	}
}

func (f *file) get(key string) string { return f.settings[strings.ToLower(key)].value }

// has reports whether a setting contains one of the texts.
func (f *file) has(key string, texts ...string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(f.get(key), text) })
}

// count returns how many items of a list are among the words.
func (f *file) count(key string, words ...string) (n int) {
	for item := range items(f.get(key)) {
		if slices.Contains(words, item) {
			n++
		}
	}
	return n
}

func (f *file) usesPlugin(key string) bool { return f.get(key) != "" && !f.has(key, "none") }

func (f *file) number(key string, unset uint64) uint64 {
	if number, ok := parseNumber(f.get(key), math.MaxUint32); ok && f.get(key) != "" {
		return number
	}
	return unset
}

// rule is a combination of settings that some releases refuse. It is looked at only if its key is set.
type rule struct {
	key      string
	releases releaseSet
	broken   func(f *file) bool
	message  string
}

var (
	units    = []string{"cr_cpu", "cr_cpu_memory", "cr_core", "cr_core_memory", "cr_socket", "cr_socket_memory"}
	preempts = []string{"cancel", "requeue", "suspend", "on"}
)

func contains(f *file) bool { return f.count("PrologFlags", "contain", "x11", "runinjob") > 0 }

var rules = []rule{
	{"AccountingStorageType", everyRelease, func(f *file) bool { return f.has("AccountingStorageType", "mysql") }, "mysql is only for slurmdbd.conf; use accounting_storage/slurmdbd"},
	{"AccountingStorageTRES", everyRelease, func(f *file) bool {
		return strings.Count(f.get("AccountingStorageTRES"), "/") > f.count("AccountingStorageTRES", "fs/disk") && !f.usesPlugin("AccountingStorageType")
	}, "resources beyond the default ones need AccountingStorageType=accounting_storage/slurmdbd"},
	{"CommunicationParameters", everyRelease, func(f *file) bool {
		return f.has("CommunicationParameters", "disableipv4") && !f.has("CommunicationParameters", "enableipv6")
	}, "DisableIPv4 needs EnableIPv6"},
	{"FirstJobId", everyRelease, func(f *file) bool { return f.number("FirstJobId", 1) > f.number("MaxJobId", 0x03ff0000) }, "it is above MaxJobId"},
	{"MaxJobId", everyRelease, func(f *file) bool { return f.number("MaxJobId", 1) == 0 }, "it must be above zero"},
	{"GresTypes", everyRelease, func(f *file) bool {
		return f.count("GresTypes", "mps", "shard") > 0 && f.count("GresTypes", "gpu") == 0
	}, "mps and shard need gpu"},
	{"JobAcctGatherParams", everyRelease, func(f *file) bool {
		return f.has("JobAcctGatherParams", "usepss") && f.has("JobAcctGatherParams", "noshared")
	}, "UsePss and NoShared exclude each other"},
	{"JobContainerType", everyRelease, func(f *file) bool { return f.has("JobContainerType", "tmpfs") && !contains(f) }, "tmpfs needs PrologFlags=Contain"},
	{"NamespaceType", since(2511), func(f *file) bool { return f.usesPlugin("NamespaceType") && !contains(f) }, "it needs PrologFlags=Contain"},
	{"LaunchParameters", everyRelease, func(f *file) bool {
		return f.has("LaunchParameters", "enable_nss_slurm") && f.has("LaunchParameters", "disable_send_gids")
	}, "enable_nss_slurm and disable_send_gids exclude each other"},
	{"MaxNodeCount", everyRelease, func(f *file) bool { return f.has("SelectType", "linear") }, "it needs SelectType=select/cons_tres"},
	{"MaxNodeCount", between(0, 2302), func(f *file) bool { return f.get("SelectType") == "" || f.has("SelectType", "cons_res") }, "it needs SelectType=select/cons_tres"},
	{"MaxNodeCount", everyRelease, func(f *file) bool { return f.number("MaxNodeCount", math.MaxUint32) < uint64(f.nodes) }, "NodeName lines define more nodes than that"},
	{"MCSParameters", everyRelease, func(f *file) bool { return f.get("MCSPlugin") == "" }, "it needs MCSPlugin"},
	{"MCSPlugin", everyRelease, func(f *file) bool { return f.get("MCSPlugin") == "mcs/group" && f.get("MCSParameters") == "" }, "mcs/group needs MCSParameters"},
	{"PreemptMode", everyRelease, func(f *file) bool {
		return f.count("PreemptMode", preempts...)+f.count("PreemptMode", "off", "cluster") > 1
	}, "only one of OFF, CANCEL, REQUEUE and SUSPEND may be given"},
	{"PreemptMode", everyRelease, func(f *file) bool {
		return f.count("PreemptMode", "suspend", "on") > 0 && f.count("PreemptMode", "gang", "within", "priority") == 0
	}, "SUSPEND needs GANG"},
	{"PreemptMode", everyRelease, func(f *file) bool {
		return f.count("PreemptMode", preempts...)+f.count("PreemptMode", "within", "priority") > 0 && !f.usesPlugin("PreemptType")
	}, "it needs a PreemptType"},
	{"PreemptMode", everyRelease, func(f *file) bool { return f.has("PreemptMode", "gang") && f.has("PreemptMode", "within", "priority") }, "GANG excludes WITHIN and PRIORITY"},
	{"PreemptType", everyRelease, func(f *file) bool {
		return f.has("PreemptType", "/qos", "/partition_prio") && f.count("PreemptMode", preempts...) == 0
	}, "it needs a PreemptMode of CANCEL, REQUEUE or SUSPEND"},
	{"PriorityDecayHalfLife", everyRelease, func(f *file) bool {
		return isZeroTime(f.get("PriorityDecayHalfLife")) && f.get("PriorityUsageResetPeriod") == ""
	}, "zero needs PriorityUsageResetPeriod"},
	{"PrologFlags", everyRelease, func(f *file) bool { return f.count("PrologFlags", "nohold") > 0 && contains(f) }, "NoHold excludes Contain, RunInJob and X11"},
	{"PrologFlags", everyRelease, func(f *file) bool {
		return f.count("PrologFlags", "x11") > 0 && f.get("ProctrackType") == "proctrack/linuxproc"
	}, "X11 does not work with proctrack/linuxproc"},
	{"SelectTypeParameters", everyRelease, func(f *file) bool {
		return f.count("SelectTypeParameters", units...)+f.count("SelectTypeParameters", "cr_memory") > 1
	}, "only one of CR_CPU, CR_Core, CR_Socket and their _Memory forms may be given"},
	{"SelectTypeParameters", everyRelease, func(f *file) bool {
		return f.has("SelectType", "cons_") && f.count("SelectTypeParameters", units...) == 0
	}, "select/cons_tres needs one of CR_CPU, CR_Core, CR_Socket and their _Memory forms"},
	{"SelectTypeParameters", everyRelease, func(f *file) bool {
		return f.has("SelectTypeParameters", "cr_cpu") && f.has("SelectTypeParameters", "cr_one_task_per_core")
	}, "CR_ONE_TASK_PER_CORE does not work with CR_CPU"},
	{"SelectTypeParameters", everyRelease, func(f *file) bool {
		return f.has("SelectType", "linear") && f.count("SelectTypeParameters", units...) > 0
	}, "select/linear takes none of CR_CPU, CR_Core and CR_Socket"},
	{"SlurmctldParameters", since(2405), func(f *file) bool { return f.has("SlurmctldParameters", "enable_stepmgr") && !contains(f) }, "enable_stepmgr needs PrologFlags=Contain"},
	{"SlurmSchedLogLevel", everyRelease, func(f *file) bool { return f.number("SlurmSchedLogLevel", 0) > 0 && f.get("SlurmSchedLogFile") == "" }, "it needs SlurmSchedLogFile"},
	{"TaskPluginParam", everyRelease, func(f *file) bool { return f.count("TaskPluginParam", "none", "sockets", "cores", "threads") > 1 }, "only one of None, Sockets, Cores and Threads may be given"},
	{"TaskPluginParam", everyRelease, func(f *file) bool {
		return f.has("TaskPluginParam", "oomkillstep", "slurmdspecoverride") && !f.has("TaskPlugin", "cgroup")
	}, "OOMKillStep and SlurmdSpecOverride need TaskPlugin=task/cgroup"},
	{"TopologyPlugin", since(2405), func(f *file) bool { return f.has("TopologyPlugin", "tree") && f.has("SelectType", "linear") }, "topology/tree does not work with select/linear"},
}

// checkRules needs all files, since one that is not seen could set any key.
func (c *checker) checkRules() {
	f := &c.file
	for _, r := range rules {
		s, set := f.settings[strings.ToLower(r.key)]
		if set && !c.hasErrorAt(s.at) && r.broken(f) {
			c.report(s.at, problem{r.releases, refused, r.key + ": " + r.message})
		}
	}
	if f.has("CommunicationParameters", "noaddrcache") && c.viable&since(2311) != 0 {
		c.report(f.settings["communicationparameters"].at, doubt("CommunicationParameters: %s ignore NoAddrCache; remove it", since(2311)))
	}
	tracked := map[string]bool{"fs/disk": true, "gres/gpumem": true, "gres/gpuutil": true}
	for name := range items(f.get("AccountingStorageTRES")) {
		tracked[name] = true
	}
	for _, s := range append(f.weights, f.settings["priorityweighttres"]) {
		for item := range items(s.value) {
			if name, _, _ := strings.Cut(item, "="); strings.Contains(name, "/") && !tracked[name] {
				c.report(s.at, problem{everyRelease, doubtful, fmt.Sprintf("%.80q has a weight but is not in AccountingStorageTRES, which slurmctld may refuse", name)})
			}
		}
	}
	if f.qos.Number > 0 && !f.usesPlugin("AccountingStorageType") {
		c.report(f.qos, problem{everyRelease, doubtful, "a QOS needs AccountingStorageType=accounting_storage/slurmdbd; without it Slurm 26.05 does not start"})
	}
	if !f.hasPartition && len(c.errors) == 0 {
		p := problem{everyRelease, doubtful, "there is no PartitionName line, so no job can be submitted, and Slurm 22.05 does not start"}
		if c.release == releases[0] {
			p.severity = refused
		}
		c.report(conf.Line{File: c.path}, p)
	}
}
