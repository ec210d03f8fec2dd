package slurmconfs

import "strings"

// Directory is a configuration with a fault in the files beside slurm.conf, or between them.
type Directory struct {
	Mutation
	// Refusers are those of 22.05, 24.11 and 26.05 in which a daemon does not start.
	Refusers string
	// Finding is part of a finding: of an error for the Refusers, and otherwise of a warning, if there is one.
	Finding string
}

const (
	every  = "22.05 24.11 26.05"
	newer  = "24.11 26.05"
	newest = "26.05"

	empty     = "ClusterName=lab\nSlurmctldHost=localhost\nMailProg=/bin/true\nSelectType=select/cons_tres\nPartitionName=all Nodes=ALL\n"
	tracked   = empty + "ProctrackType=proctrack/linuxproc\n"
	fourNodes = "NodeName=n[1-4] CPUs=4 State=CLOUD\n"
	// The lines that follow these three are the ninth, or for plain the eighth.
	plain  = tracked + fourNodes
	tree   = plain + "TopologyPlugin=topology/tree\n"
	blocks = plain + "TopologyPlugin=topology/block\n"
	gpus   = tracked + "GresTypes=gpu,nic\nNodeName=n[1-4] CPUs=4 Gres=gpu:2 State=CLOUD\n"

	leaf = "SwitchName=leaf1 Nodes=n[1-4]\n"
	flat = "- topology: one\n  flat: true\n"
)

// dir returns a Directory. The files after slurm.conf are given as name, content.
func dir(name, refusers, finding, main string, others ...string) Directory {
	files := map[string]string{"slurm.conf": main}
	for i := 0; i < len(others); i += 2 {
		files[others[i]] = others[i+1]
	}
	return Directory{Mutation{Name: name, Files: files}, refusers, finding}
}

// forSlurmd marks what only slurmd refuses. It gets CgroupPlugin=disabled as it runs.
func forSlurmd(d Directory) Directory {
	d.ForSlurmd = true
	return d
}

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

// Directories is the list.
var Directories = []Directory{
	dir("no nodes", "22.05", "MaxNodeCount", tracked),
	dir("a NodeSet for dynamic workers without room", "", `slurm.conf:8: no NodeName line has the feature "h100"`, plain+"NodeSet=gpus Feature=h100\n"),
	dir("text after a bracket", "22.05", `slurm.conf:7: NodeName: "w[1-2]-pod" has text after`, tracked+"NodeName=w[1-2]-pod State=CLOUD\n"),
	dir("CPUs that do not match the layout", "", "slurm.conf:8: CPUs: 48 is not the number of the node's sockets, cores or threads, so Slurm changes it to 32",
		plain+"NodeName=a CPUs=48 SocketsPerBoard=2 CoresPerSocket=8 ThreadsPerCore=2 State=CLOUD\n"),
	dir("a key of cgroup.conf in slurm.conf", every, "slurm.conf:8: ConstrainCores cannot stand here; it belongs in cgroup.conf", plain+"ConstrainCores=yes\n"),

	dir("a removed cgroup key", every, "cgroup.conf:1: CgroupReleaseAgentDir", plain, "cgroup.conf", "CgroupReleaseAgentDir=/etc/slurm/cg\n"),
	dir("a cgroup key of an older release", newer, "cgroup.conf:1: ConstrainKmemSpace is a key only in Slurm 23.02 and earlier", plain, "cgroup.conf", "ConstrainKmemSpace=no\n"),
	dir("a percent sign", every, `cgroup.conf:1: AllowedRAMSpace: "95%" is not a number`, plain, "cgroup.conf", "AllowedRAMSpace=95%\n"),
	dir("two cgroup settings on a line", every, "cgroup.conf:1: ConstrainDevices shares a line", plain, "cgroup.conf", "ConstrainCores=yes ConstrainDevices=yes\n"),
	dir("cgroup.conf as typed on Windows", "", "", plain, "cgroup.conf", crlf("# ours\n constraincores = YES \n\nInclude more.conf\n"), "more.conf", crlf("MINRAMSPACE=30\n")),
	dir("a BOM in cgroup.conf", every, "cgroup.conf:1: the file starts with a UTF-8 byte order mark", plain, "cgroup.conf", "\ufeffConstrainCores=yes\n"),
	dir("a no-break space before a key", every, "no-break space", plain, "cgroup.conf", "\u00a0ConstrainCores=yes\n"),
	dir("a no-break space after a value", every, "no-break space", plain, "cgroup.conf", "ConstrainCores=yes\u00a0\n"),
	forSlurmd(dir("no cgroups, and the default tracking", newer, "cgroup.conf:1: CgroupPlugin: with disabled", empty+fourNodes)),
	forSlurmd(dir("no cgroups, and task/cgroup", newer, "slurm.conf:8: TaskPlugin: slurmd cannot", plain+"TaskPlugin=task/cgroup\n")),
	forSlurmd(dir("no cgroups, and their accounting", newer, "slurm.conf:8: JobAcctGatherType: slurmd cannot", plain+"JobAcctGatherType=jobacct_gather/cgroup\n")),

	dir("GPUs without GresTypes", "", `slurm.conf:8: Gres: "gpu" is not in GresTypes, so Slurm drops it`, plain+"NodeName=g Gres=gpu:2 State=CLOUD\n"),
	dir("a bad gres.conf that nobody reads", "", `gres.conf:1: no Slurm release has the key "Fiel"`, plain, "gres.conf", "Name=gpu Fiel=/dev/null\n"),
	dir("a resource twice", every, `gres.conf:2: this repeats the line for "gpu" at gres.conf:1`, gpus, "gres.conf", "Name=gpu\nName=gpu\n"),
	dir("a resource once for each node", "", "", gpus, "gres.conf", "NodeName=n[1-2] Name=nic\nNodeName=n[3-4] Name=nic\n"),
	dir("a File on one line only", every, "gres.conf:2: only one of this line and", gpus, "gres.conf", "Name=nic Type=a\nNodeName=n2 Name=nic Type=b File=/dev/null\n"),
	dir("a Count beside other files", every, "gres.conf:1: Count: 4 is not the number of devices", gpus, "gres.conf", "Name=gpu File=/dev/nvidia[0-1] Count=4\n"),
	forSlurmd(dir("a bad gres.conf without cloud nodes", newer, `gres.conf:1: Count: "2x"`, tracked+"GresTypes=nic\nMaxNodeCount=4\nTreeWidth=65533\n", "gres.conf", "Name=nic Count=2x\n")),

	dir("a missing child", every, `topology.conf:2: the switch "top" has the child "leaf2", which is not defined (did you mean "leaf1"?)`, tree, "topology.conf", leaf+"SwitchName=top Switches=leaf[1-2]\n"),
	dir("a cycle of switches", every, "is below itself", tree, "topology.conf", leaf+"SwitchName=a Switches=b,leaf1\nSwitchName=b Switches=a\n"),
	dir("a switch twice", every, `topology.conf:2: the switch "leaf1" is also defined at topology.conf:1`, tree, "topology.conf", leaf+leaf),
	dir("a long number", every, "topology.conf:2: Slurm cannot find the switch", tree,
		"topology.conf", "SwitchName=ab123456789012345678901 Nodes=n[1-4]\nSwitchName=top Switches=ab123456789012345678901\n"),
	dir("a number that just fits", "", "", tree, "topology.conf", "SwitchName=ab1234567890123456789 Nodes=n[1-4]\nSwitchName=top Switches=ab1234567890123456789\n"),
	dir("a bare switch", "22.05 24.11", `topology.conf:1: the switch "root" has nothing in it`, tree, "topology.conf", "SwitchName=root\n"),
	dir("no switch", newest, "topology.conf: it defines no switch", tree, "topology.conf", "# filled in later\n"),
	dir("a topology without its plugin", "", "topology.conf: Slurm does not read this file", plain, "topology.conf", "SwitchName=top Switches=gone\n"),
	dir("topology.conf as typed on Windows", "", "", tree, "topology.conf", crlf("switchname = leaf1 \\\n NODES=n[1-4] # all\n")),
	dir("a small block", "22.05 24.11", "block", blocks, "topology.conf", "BlockName=a Nodes=n[1-3]\nBlockName=b Nodes=n4\n"),
	dir("block sizes that do not double", every, "block", blocks, "topology.conf", "BlockName=a Nodes=n[1-2]\nBlockSizes=2,6\n"),

	dir("a partition's topology is absent", every, "Topology", plain+"PartitionName=p Nodes=ALL Topology=tree\n", "topology.yaml", flat),
	dir("a partition's topology in an empty list", every, "Topology", plain+"PartitionName=p Nodes=ALL Topology=tree\n", "topology.yaml", "[]\n"),
	dir("an empty list of topologies", newest, "topology.yaml", plain, "topology.yaml", "[]\n"),
	dir("only a comment in topology.yaml", newest, "topology.yaml", plain, "topology.yaml", "# later\n"),
	dir("topology.yaml replaces topology.conf", "22.05 24.11", "topology.conf:1:", tree, "topology.yaml", flat, "topology.conf", "SwitchName=top Switches=gone\n"),
	dir("topology.yaml as typed on Windows", "", "topology.yaml: Slurm 2", plain, "topology.yaml", "\ufeff---\r\n"+crlf(flat)),
	dir("a tab in topology.yaml", newest, "topology.yaml", plain, "topology.yaml", "- topology: one\n\tflat: true\n"),
	dir("a no-break space in topology.yaml", newest, "topology.yaml", plain, "topology.yaml", "- topology: one\n  flat:\u00a0true\n"),
	dir("capitals in topology.yaml", newest, "topology.yaml", plain, "topology.yaml", "- topology: one\n  Flat: true\n"),
	dir("an alias in topology.yaml", newest, "topology.yaml", plain, "topology.yaml", "- {topology: one, flat: &f true}\n- {topology: two, flat: *f}\n"),
	dir("two plugins in a topology", newest, "topology.yaml", plain, "topology.yaml", flat+"  tree: {switches: [{switch: a, nodes: n1}]}\n"),
	dir("a list of children", newest, "topology.yaml", plain, "topology.yaml", "- {topology: one, tree: {switches: [{switch: a, nodes: n1}, {switch: b, children: [a]}]}}\n"),
	dir("a list of nodes", newest, "topology.yaml", plain, "topology.yaml", "- {topology: one, tree: {switches: [{switch: a, nodes: [n1, n2]}]}}\n"),
	dir("one block size", "", "topology.yaml", plain, "topology.yaml", "- {topology: one, block: {block_sizes: 4, blocks: [{block: a, nodes: 'n[1-4]'}]}}\n"),
	dir("a bad list in a ring", "", "topology.yaml", plain, "topology.yaml", "- {topology: one, ring: {rings: [{ring: a, nodes: 'n[4-1]'}]}}\n"),
	dir("a ring without nodes", "", "topology.yaml", plain, "topology.yaml", "- {topology: one, ring: {rings: [{ring: a}]}}\n"),
	dir("a node in an absent topology", every, "Topology", plain+"NodeName=a Topology=tree:leaf State=CLOUD\n", "topology.yaml", flat),
	dir("a node in the default topology", "22.05 24.11", "Topology", tree+"NodeName=a Topology=default:leaf1 State=CLOUD\n", "topology.conf", leaf),
	dir("a list of names", newest, "topology.yaml", plain, "topology.yaml", "- one\n"),
	dir("a second document", "", "topology.yaml", plain, "topology.yaml", flat+"---\n- {topology: two, flat: true}\n"),
}
