package nodefeatures

import (
	"bytes"
	"cmp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/nodelabels"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/rest"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/slurmconfs"
)

const head = "ClusterName=Lab\nSlurmctldHost=ctl\n"

func readConf(t testing.TB, text string) (reading, error) {
	return slurmCluster{}.read(t.Context(), files{"slurm.conf": []byte(text)})
}

func describerOf(t testing.TB, text string) describer {
	t.Helper()
	r, err := readConf(t, text)
	expect.NoError(t, err)
	return r.describe
}

// newNode takes labels as key=value, and anything else as an address.
func newNode(name string, details ...string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}}}
	for _, detail := range details {
		if key, value, isLabel := strings.Cut(detail, "="); isLabel {
			node.Labels[key] = value
		} else {
			node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Address: detail})
		}
	}
	return node
}

var someNodes = []*corev1.Node{
	newNode("a", "10.0.0.1", "slurmgate.io/gpu.model=h100"),
	newNode("b.example.com", "fd00::2", "slurmgate.io/storage.nvme=true"),
	newNode("worker-0", "127.0.0.1", "kubernetes.io/hostname=Rack3"),
}

// membersOf returns which of someNodes are labelled as being in a partition.
func membersOf(describe describer, partition string) string {
	var members []string
	for _, node := range someNodes {
		all := describe(node).Labels
		if all[string(labels.Partition("", partition))] == "true" && all[string(labels.Partition("lab", partition))] == "true" {
			members = append(members, node.Name)
		}
	}
	return strings.Join(members, " ")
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
		"NodeName=a,m NodeHostname=rack3" + p + "m":                        "worker-0",
		"NodeName=m,a NodeHostname=rack3" + p + "m":                        "worker-0",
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
		t.Run(text, func(t *testing.T) { expect.Equal(t, "members", membersOf(describerOf(t, head+text), "p"), want) })
	}
}

func TestLiveMembers(t *testing.T) {
	file, err := readSlurmConf(files{"slurm.conf": []byte(head + "MaxNodeCount=9\nNodeSet=gpus Feature=h100\nNodeSet=disks Feature=nvme\nPartitionName=p Nodes=gpus")})
	expect.NoError(t, err)
	for name, c := range map[string]struct {
		member   slurm.Node
		nodeSets map[string]string
		file     *conf.Config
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
		t.Run(name, func(t *testing.T) {
			live := rest.Snapshot{NodeSets: c.nodeSets, Layout: slurm.Layout{
				Cluster: "lab", Partitions: []slurm.Partition{{Name: "p", Members: []int32{0}}}, Nodes: []slurm.NamedNode{{Name: "worker-0", Node: c.member}},
			}}
			file := cmp.Or(c.file, &conf.Config{})
			inFile, err := file.Layout()
			expect.NoError(t, err)
			layout, err := combine(live, file, inFile)
			expect.NoError(t, err)
			expect.Equal(t, "members", membersOf(nodelabels.NewPartitions(layout).For, "p"), c.want)
		})
	}
}

func TestAnAwkwardNameGivesAValidLabel(t *testing.T) {
	describe := describerOf(t, head+"NodeName=a\nPartitionName=_gpu+long Nodes=a")
	expect.Equal(t, "members", membersOf(describe, "_gpu+long"), "a")
	for key := range describe(someNodes[0]).Labels {
		expect.Equal(t, key, len(content.IsLabelKey(key)), 0)
	}
}

func TestAClusterPastALimitIsRefused(t *testing.T) {
	long := strings.Repeat("x", 240)
	for name, c := range map[string]struct{ text, want string }{
		"partitions":     {slurmconfs.Repeat(5000, "PartitionName=p%d Nodes=ALL\n"), "slurm.conf:1003: the cluster has more than 1,000 partitions"},
		"nodes":          {"NodeName=x[0-999]a[0-999] NodeAddr=x[0-999]b[0-999]", "slurm.conf:3: the cluster has more than 65,536 nodes"},
		"long addresses": {"NodeName=n[1-60000] NodeAddr=" + long + "[1-60000] NodeHostname=" + long + "[1-60000]", "more than 16 MiB"},
		"members":        {"NodeName=n[1-60000]\n" + slurmconfs.Repeat(200, "PartitionName=p%d Nodes=ALL\n"), "over 10,000,000 members"},
		"features":       {"PartitionName=p Nodes=feature{[0-999]x[0-999]}", "more than 100,000 features"},
		"shared features": {
			"NodeSet=s Nodes=feature{[0-999]}\n" + slurmconfs.Repeat(101, "PartitionName=p%d Nodes=s\n"), "more than 100,000 features",
		},
		"one file over and over": {strings.Repeat("Include large\n", 9), "over 2 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := slurmCluster{}.read(t.Context(), files{"slurm.conf": []byte(head + c.text), "large": bytes.Repeat([]byte("#"), 1<<19)})
			expect.ErrorContains(t, err, c.want)
		})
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
	r, err := slurmCluster{}.read(t.Context(), files)
	expect.NoError(t, err)
	expect.Equal(t, "members", membersOf(r.describe, "p"), "a")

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
