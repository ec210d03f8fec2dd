package impact_test

import (
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
	"github.com/slurmgate/slurmgate/internal/slurm/impact"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
	"github.com/slurmgate/slurmgate/test/expect"
)

// config returns a slurm.conf with more files, given as name and content. Those in /unseen are not mounted.
func config(text string, more ...string) impact.Config {
	files := append([]string{"slurm.conf", text}, more...)
	return impact.Config{Path: "/etc/slurm.conf", Open: func(name string) (io.ReadCloser, error) {
		if i := slices.Index(files, path.Base(name)); i >= 0 {
			return io.NopCloser(strings.NewReader(files[i+1])), nil
		} else if path.Dir(name) == "/unseen" {
			return nil, conf.ErrNotMounted
		}
		return nil, fs.ErrNotExist
	}}
}

const base = `ClusterName=lab
SlurmctldHost=ctl
MaxNodeCount=10
GresTypes=gpu
Licenses=cad:4
NodeName=DEFAULT CPUs=8 RealMemory=1000
NodeName=n1 Features=red,big Gres=gpu:k1:2
NodeName=n2 Features=blue
NodeSet=blues Feature=blue
PartitionName=a Nodes=n[1-2]
PartitionName=b Nodes=blues
#more
`

// edit replaces pairs of old and new text in base.
func edit(release lint.Release, pairs ...string) impact.Edit {
	return impact.Of(config(base), config(strings.NewReplacer(pairs...).Replace(base)), release)
}

func hosts(text string) hostlist.List {
	list, _ := hostlist.Parse(text)
	return list
}

func queue() slurm.Queue {
	running := func(id, nodes string, r slurm.Request) slurm.QueuedJob {
		return slurm.QueuedJob{ID: id, State: "RUNNING", Nodes: hosts(nodes), Request: r}
	}
	waiting := func(id string, r slurm.Request) slurm.QueuedJob {
		return slurm.QueuedJob{ID: id, State: slurm.JobPending, HasAssociation: id != "either", Request: r}
	}
	return slurm.Queue{
		Jobs: []slurm.QueuedJob{
			running("on-gpu", "n1", slurm.Request{Partitions: "a", GresPerNode: "gres/gpu:1"}),
			running("on-n2", "n2", slurm.Request{Partitions: "a,b"}),
			running("on-d1", "d1", slurm.Request{Partitions: "b"}),
			waiting("either", slurm.Request{Partitions: "b,a"}),
			waiting("named", slurm.Request{Partitions: "a", Required: hosts("n2")}),
			waiting("big", slurm.Request{Partitions: "a", Constraint: "red&big", MemoryMiBPerNode: 800, Licenses: "cad:3"}),
			waiting("dyn", slurm.Request{Partitions: "b", Constraint: "dyn"}),
			waiting("hopeless", slurm.Request{Partitions: "a", NodeCount: 9, Gres: "gres/gpu:9"}),
		},
		Records:      20,
		Partitions:   map[string]slurm.Partition{"a": {State: slurm.PartitionUp}, "b": {State: slurm.PartitionUp}},
		DynamicNodes: map[string]slurm.Hardware{"d1": {CPUs: 4, Cores: 4, Features: "blue,dyn"}, "d2": {CPUs: 4, Cores: 4}},
	}
}

func victims(e impact.Edit, q slurm.Queue) string {
	var ids []string
	for _, conflict := range e.Conflicts(q) {
		ids = append(ids, conflict.Jobs...)
	}
	slices.Sort(ids)
	return strings.Join(ids, " ")
}

func TestOrdinaryEditsNeedNoLookAtTheQueue(t *testing.T) {
	for _, pairs := range [][]string{
		{"#more", "PartitionName=c Nodes=ALL MaxTime=1\nSlurmctldDebug=debug\nMaxJobCount=20000\nMaxArraySize=2"},
		{"Features=blue", "Features=new,blue Weight=5 RealMemory=2000 State=DRAIN"},
		{"Nodes=n[1-2]", "Nodes=ALL", "cad:4", "cfd:1", "MaxNodeCount=10", "MaxNodeCount=11"},
		{"CPUs=8", "Sockets=2 CoresPerSocket=4", "n[1-2]", "n2,n1"},
		{"\n", "  # a note\r\n", "NodeName", "nodename", "PartitionName=a", `PARTITIONNAME="a"`, "CPUs=8", "procs = 8"},
		{"ClusterName", "\ufeffClusterName"},
	} {
		t.Run(pairs[1], func(t *testing.T) {
			e := edit(2411, pairs...)
			expect.Equal(t, "whether it may end jobs", e.MayEndJobs(), false)
			expect.Equal(t, "the jobs", victims(e, queue()), "")
			expect.Equal(t, "the closed partitions", len(e.Fence(queue())), 0)
		})
	}
}

func TestWhichJobsAnEditCosts(t *testing.T) {
	const all = "big dyn either hopeless named on-d1 on-gpu on-n2"
	for _, c := range []struct {
		release     lint.Release
		pairs       []string
		jobs, fence string
	}{
		{2411, []string{"PartitionName=b", "PartitionName=B"}, "dyn either on-d1 on-n2", "b:INACTIVE"},
		{2605, []string{"PartitionName=b", "PartitionName=c"}, "dyn on-d1", "b:INACTIVE"},
		{2411, []string{"NodeName=n2", "#", "n[1-2]", "n1"}, "named on-n2", "a:DOWN b:DOWN"},
		{2205, []string{"NodeName=n2", "#", "n[1-2]", "n1"}, "named on-n2", ""},
		{2411, []string{"n[1-2]", "n1"}, "named", ""},
		{2411, []string{"red,big", "red,big CPUs=4"}, "on-gpu", "a:DOWN"},
		{2411, []string{"k1:2", "k1:4"}, "on-gpu", "a:DOWN"},
		{2411, []string{"Features=blue", "Features=blue NodeAddr=other"}, "on-n2", "a:DOWN b:DOWN"},
		{2411, []string{"#more", "SelectType=select/linear"}, "hopeless", ""},
		{2411, []string{"k1:2", "k2:2"}, "on-gpu", "a:DOWN"},
		{2411, []string{"Host=ctl", "Host=other"}, "on-d1 on-gpu on-n2", ""},
		{2411, []string{"#more", "DownNodes=n1"}, "on-gpu", "a:DOWN"},
		{2411, []string{"red,big", "red", "Features=blue", "Features=blue,big"}, "big", ""},
		{2411, []string{"RealMemory=1000", "RealMemory=500"}, "big", ""},
		{2411, []string{"cad:4", "cad:2"}, "big", ""},
		{2411, []string{"blues Feature=blue", "blues Nodes=n2"}, "dyn", ""},
		{2411, []string{"MaxNodeCount=10", "MaxNodeCount=4"}, "", ""},
		{2411, []string{"MaxNodeCount=10", "MaxNodeCount=3"}, "on-d1", "b:DOWN"},
		{2411, []string{"#more", "NodeName=m[1-7]"}, "on-d1", "b:DOWN"},
		{2411, []string{"#more", "NodeName=m[1-6]"}, "", ""},
		{2411, []string{"#more", "MaxJobCount=21"}, "", ""},
		{2411, []string{"#more", "MaxJobCount=20"}, all, ""},
		{2411, []string{"#more", "AccountingStorageEnforce=limits"}, "either", ""},
		{2411, []string{"#more", "StateSaveLocation=/other"}, all, ""},
		{2411, []string{"#more", "SlurmctldPort=7000"}, "on-d1 on-gpu on-n2", ""},
	} {
		t.Run(fmt.Sprint(c.release, c.pairs), func(t *testing.T) {
			e := edit(c.release, c.pairs...)
			expect.Equal(t, "whether it may end jobs", e.MayEndJobs(), true)
			expect.Equal(t, "the jobs", victims(e, queue()), c.jobs)
			expect.Equal(t, "the fence", fmt.Sprint(e.Fence(queue())), "map["+c.fence+"]")
			expect.Equal(t, "the conflicts with no job", len(e.Conflicts(slurm.Queue{})), 0)
		})
	}
}

func TestAJobMustFitBelowOneTopSwitch(t *testing.T) {
	const tree, leaves = base + "TopologyPlugin=topology/tree", "SwitchName=a Nodes=n1\nSwitchName=b Nodes=n2\n"
	q := slurm.Queue{Jobs: []slurm.QueuedJob{
		{ID: "red", State: slurm.JobPending, Request: slurm.Request{Partitions: "a", Constraint: "red"}},
		{ID: "two", State: slurm.JobPending, Request: slurm.Request{Partitions: "a", NodeCount: 2}},
	}}
	for switches, want := range map[string]string{
		leaves: "two", "SwitchName=b Nodes=n2": "red two", leaves + "switchname=top switches=a,b\r\n": "", leaves + "SwitchName=c Switches=a,b,c": "",
	} {
		e := impact.Of(config(tree, "topology.conf", "SwitchName=all Nodes=n[1-2]"), config(tree, "topology.conf", switches), 2411)
		expect.Equal(t, switches, victims(e, q), want)
		expect.Equal(t, "whether it may end jobs", e.MayEndJobs(), want != "")
	}
}

func TestOlderReleasesHaveAPartitionDeletedFirst(t *testing.T) {
	expect.Equal(t, "24.11", fmt.Sprint(edit(2411, "PartitionName=b", "#").Removes(queue())), "[b]")
	expect.Equal(t, "26.05", fmt.Sprint(edit(2605, "PartitionName=b", "#").Removes(queue())), "[]")
	expect.Equal(t, "deleted already", fmt.Sprint(edit(2411, "PartitionName=b", "#").Removes(slurm.Queue{})), "[]")
}

func TestAFenceOpensNothing(t *testing.T) {
	for state, want := range map[slurm.PartitionState]string{
		slurm.PartitionUp: "map[a:DOWN b:DRAIN]", slurm.PartitionDown: "map[b:INACTIVE]", slurm.PartitionDrain: "map[a:INACTIVE]", slurm.PartitionInactive: "map[]",
	} {
		q := slurm.Queue{Partitions: map[string]slurm.Partition{"a": {State: state}, "b": {State: state}}}
		expect.Equal(t, string(state), fmt.Sprint(edit(2411, "PartitionName=b", "#", "CPUs=8", "CPUs=9").Fence(q)), want)
	}
}

func TestAnyReconfigureRemovesAPartitionThatNoFileHas(t *testing.T) {
	q := queue()
	q.Partitions["made"] = slurm.Partition{State: slurm.PartitionUp}
	q.Jobs = append(q.Jobs, slurm.QueuedJob{ID: "7", State: slurm.JobPending, Request: slurm.Request{Partitions: "made"}})
	for line, want := range map[string]string{"KillWait=9": "7", "PartitionName=made Nodes=n1": "", "ReconfigFlags=KeepPartInfo": "", "Include /unseen/more.conf": ""} {
		expect.Equal(t, line, victims(edit(2411, "#more", line), q), want)
	}
}

func TestAConflictNamesTheChangeTheJobsAndTheWayOut(t *testing.T) {
	expect.Equal(t, "one job", fmt.Sprint(edit(2411, "k1:2", "k1:1").Conflicts(queue())),
		"[changing the Gres of the node n1 (/etc/slurm.conf:7) would end job on-gpu. Wait until it is over, or end it with scancel]")
	expect.Equal(t, "many jobs", fmt.Sprint(edit(2411, "PartitionName=a", "#").Conflicts(queue())),
		"[removing or renaming the partition a would end jobs on-gpu, on-n2, either, named, big and 1 more. "+
			"Wait until they are over, or end them with scancel. To keep a queued job, run scontrol update JobId=ID Partition=OTHER]")
}

func TestConstraintsAreReadFromLeftToRight(t *testing.T) {
	// n1 has only red afterwards.
	e := edit(2411, "red,big", "red")
	for constraint, lost := range map[string]bool{
		"red": false, "red&big": true, "red,big": true, "big|red": false, "blue|red&big": true, "blue|(red&big)": false, "[big|blue]": false, "((red&big": false, ")big": true,
	} {
		q := slurm.Queue{Jobs: []slurm.QueuedJob{{ID: "1", State: slurm.JobPending, Request: slurm.Request{Partitions: "a", Constraint: constraint}}}}
		expect.Equal(t, constraint, victims(e, q) != "", lost)
	}
}

// Work for each pair of a job and a node would take hours here.
func TestALongQueueOnALargeClusterIsJudged(t *testing.T) {
	const cluster = "ClusterName=a\nSlurmctldHost=c\nNodeName=n[1-50000] RealMemory=%d\nPartitionName=a Nodes=n[1-50000]\n"
	var q slurm.Queue
	for i := range int64(100_000) {
		q.Jobs = append(q.Jobs, slurm.QueuedJob{ID: fmt.Sprint(i), State: slurm.JobPending, Request: slurm.Request{Partitions: "a", MemoryMiBPerNode: i + 1}})
	}
	conflicts := impact.Of(config(fmt.Sprintf(cluster, 100_000)), config(fmt.Sprintf(cluster, 60_000)), 2411).Conflicts(q)
	expect.Equal(t, "the conflicts", len(conflicts), 1)
	expect.Equal(t, "the jobs", len(conflicts[0].Jobs), 40_000)
}
