package nodefeatures

import (
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/nodelabels"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/rest"
	"github.com/slurmgate/slurmgate/test/expect"
)

const head = "ClusterName=Lab\nSlurmctldHost=ctl\n"

func fileOf(t testing.TB, text string) *slurmConf {
	t.Helper()
	file, err := readSlurmConf(map[string][]byte{"slurm.conf": []byte(text)})
	expect.NoError(t, err)
	return file
}

var someNodes = []*corev1.Node{
	newNode("a", "10.0.0.1", "slurmgate.io/gpu.model=h100"),
	newNode("b.example.com", "fd00::2", "slurmgate.io/storage.nvme=true"),
	newNode("worker-0", "127.0.0.1", "kubernetes.io/hostname=Rack3"),
}

// membersOf returns which of someNodes are labelled as being in a partition.
func membersOf(layout slurm.Layout, partition string) string {
	described := describePartitions(layout)(someNodes, nil)
	maps.DeleteFunc(described, func(name string, _ nodelabels.Properties) bool {
		return described[name].Labels[string(labels.Partition("", partition))] != "true" || described[name].Labels[string(labels.Partition("lab", partition))] != "true"
	})
	return strings.Join(slices.Sorted(maps.Keys(described)), " ")
}

func TestMembersBySlurmConf(t *testing.T) {
	const p = "\nPartitionName=p Nodes="
	for text, want := range map[string]string{
		"NodeName=A,z" + p + "A,z":                                         "a",
		"NodeName=b" + p + "b":                                             "b.example.com",
		"NodeName=a.example.com,b.example.org" + p + "ALL":                 "a",
		"NodeName=n[1-2] NodeAddr=10.0.0.[0-1]" + p + "n2":                 "a",
		"NodeName=n[1-2] NodeAddr=10.0.0.[0-1]" + p + "n1":                 "",
		"NodeName=n NodeAddr=fd00:0::2" + p + "n":                          "b.example.com",
		"NodeName=n[1-2] NodeHostname=rack3" + p + "n2":                    "worker-0",
		"NodeName=n NodeAddr=127.0.0.1" + p + "n":                          "",
		"NodeName=10" + p + "10":                                           "",
		"NodeSet=s Feature=h100" + p + "s":                                 "a",
		"NodeSet=s Feature=H100" + p + "s":                                 "",
		"NodeSet=s Feature=h100\nNodeSet=t Feature=nvme" + p + "s,t":       "a b.example.com",
		"NodeName=worker-0 Feature=big\nNodeSet=s Feature=big" + p + "s":   "worker-0",
		p + "feature{nvme}":                                                "b.example.com",
		"NodeName=a" + p + "ALL":                                           "a",
		"NodeName=a\nMaxNodeCount=1" + p + "ALL":                           "a",
		"NodeName=a\nMaxNodeCount=2" + p + "ALL":                           "a b.example.com worker-0",
		"MaxNodeCount=9\nNodeSet=s Nodes=ALL" + p + "s":                    "a b.example.com worker-0",
		"MaxNodeCount=9\nPartitionName=DEFAULT Nodes=ALL\nPartitionName=p": "a b.example.com worker-0",
	} {
		expect.Equal(t, text, membersOf(fileOf(t, head+text).layout, "p"), want)
	}
}

func TestLiveMembers(t *testing.T) {
	file := fileOf(t, head+"MaxNodeCount=9\nNodeSet=gpus Feature=h100\nNodeSet=disks Feature=nvme\nPartitionName=p Nodes=gpus")
	for name, c := range map[string]struct {
		member   slurm.Node
		nodeSets map[string]string
		file     *slurmConf
		want     string
	}{
		"a static node":               {slurm.Node{Address: "10.9.9.9"}, nil, nil, "worker-0"},
		"a Pod named like a Node":     {slurm.Node{Address: "10.9.9.9", State: slurm.Dynamic}, nil, nil, ""},
		"a Pod on the host's network": {slurm.Node{Address: "10.0.0.1", State: slurm.Dynamic}, nil, nil, "a"},
		"v0.0.38":                     {slurm.Node{}, nil, file, "a worker-0"},
		"changed by scontrol":         {slurm.Node{}, map[string]string{"p": "disks"}, file, "b.example.com worker-0"},
		"no NodeSet any longer":       {slurm.Node{}, map[string]string{"p": ""}, file, "worker-0"},
		"a NodeSet and no slurm.conf": {slurm.Node{}, map[string]string{"p": "gpus"}, nil, "worker-0"},
		"ALL, static":                 {slurm.Node{}, map[string]string{"p": "ALL"}, nil, "worker-0"},
		"ALL, dynamic":                {slurm.Node{}, map[string]string{"p": "ALL"}, file, "a b.example.com worker-0"},
	} {
		live := rest.Snapshot{NodeSets: c.nodeSets, Layout: slurm.Layout{
			Cluster: "lab", Partitions: []slurm.Partition{{Name: "p", Nodes: []string{"worker-0"}}}, Nodes: map[string]slurm.Node{"worker-0": c.member},
		}}
		expect.Equal(t, name, membersOf(combine(live, c.file), "p"), c.want)
	}
}

func TestAnAwkwardNameGivesAValidLabel(t *testing.T) {
	layout := fileOf(t, head+"NodeName=a\nPartitionName=_gpu+long Nodes=a").layout
	expect.Equal(t, "members", membersOf(layout, "_gpu+long"), "a")
	for key := range describePartitions(layout)(someNodes, nil)["a"].Labels {
		expect.Equal(t, key, len(content.IsLabelKey(key)), 0)
	}
}

func TestTheFilesOfAConfigMap(t *testing.T) {
	files := map[string][]byte{"slurm.conf": []byte(head + "Include /etc/slurm/nodes.conf\nInclude /in/image.conf\nInclude parts.conf\n"), "nodes.conf": []byte("NodeName=a")}
	_, err := readSlurmConf(files)
	expect.ErrorContains(t, err, `slurm.conf:5: the included file "parts.conf" does not exist`)
	files["parts.conf"], files["ready"] = []byte("PartitionName=p Nodes=a"), []byte("false")
	_, err = readSlurmConf(files)
	expect.ErrorContains(t, err, "ready is not true")
	delete(files, "ready")
	file, err := readSlurmConf(files)
	expect.NoError(t, err)
	expect.Equal(t, "members", membersOf(file.layout, "p"), "a")

	_, err = readNodeConfig(files, "slurmgate.io/")
	expect.ErrorContains(t, err, "it has the keys nodes.conf, parts.conf, slurm.conf; name the node config config")
}

func TestSourcesGetDistinctValidNames(t *testing.T) {
	seen := map[sourceID]bool{}
	for _, identity := range []string{"a-b", "a/b", "a.b", "://", strings.Repeat("a", 99), strings.Repeat("a", 98), strings.Repeat("a", 39) + "-b"} {
		id := idOf("partitions", identity)
		expect.Equal(t, string(id), len(content.IsDNS1123Label(string(id))) > 0 || seen[id], false)
		seen[id] = true
	}
}
