package nodefeatures

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/slurmgate/slurmgate/test/expect"
)

// newNode takes labels as key=value, and anything else as an address.
func newNode(name string, details ...string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: "1", Labels: map[string]string{}}}
	for _, detail := range details {
		if key, value, isLabel := strings.Cut(detail, "="); isLabel {
			node.Labels[key] = value
		} else {
			node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Address: detail})
		}
	}
	return node
}

func configOf(t testing.TB, text string) describer {
	t.Helper()
	describe, err := readNodeConfig(map[string][]byte{"any": []byte(text)}, "slurmgate.io/")
	expect.NoError(t, err)
	return describe
}

// store stands for the published objects.
type store map[string]nfd.NodeFeature

// refresh applies a plan, and returns what it wrote, like "+config.a -storage.b".
func (s store) refresh(readings map[sourceID]describer, nodes ...*corev1.Node) string {
	c := plan(readings, nodes, indexPublications(slices.Collect(maps.Values(s))))
	var writes []string
	for sign, objects := range map[string][]*nfd.NodeFeature{"+": c.create, "~": c.update, "-": c.remove} {
		for _, object := range objects {
			writes = append(writes, sign+strings.TrimPrefix(object.Name, "slurmgate-"))
			if s[object.Name] = *object; sign == "-" {
				delete(s, object.Name)
			}
		}
	}
	slices.Sort(writes)
	return strings.Join(append(writes, c.resources...), " ")
}

func TestOnlyWhatChangedIsWritten(t *testing.T) {
	s, a, b := store{}, newNode("a"), newNode("b")
	for _, step := range []struct{ config, want string }{
		{"a:\nabsent:", "+config.a"},
		{"a: {}", ""},
		{"a: {labels: {x: y}}\nb:", "+config.b ~config.a"},
		{"b: {resources: {r: 0}}", "-config.a ~config.b slurmgate.io/r"},
		{"", "-config.b"},
	} {
		expect.Equal(t, step.config, s.refresh(map[sourceID]describer{configID: configOf(t, step.config)}, a, b), step.want)
	}
}

func TestASourceThatHasReadNothingRemovesNothing(t *testing.T) {
	s, a, b, all := store{}, newNode("a"), newNode("b"), configOf(t, "'*':")
	s.refresh(map[sourceID]describer{"p-old": all}, a, b)
	expect.Equal(t, "after a restart", s.refresh(map[sourceID]describer{"p-old": nil}, a, b), "")
	expect.Equal(t, "renamed, and not read yet", s.refresh(map[sourceID]describer{"p-new": nil}, a, b), "")
	expect.Equal(t, "without a Node", s.refresh(map[sourceID]describer{"p-old": nil}, a), "-p-old.b")
	expect.Equal(t, "renamed and read", s.refresh(map[sourceID]describer{"p-new": all}, a), "+p-new.a -p-old.a")
	expect.Equal(t, "dropped", s.refresh(map[sourceID]describer{"other": nil}, a), "-p-new.a")
}

func TestZeroedResourcesAreWrittenAgainOnceEvenWithNoConfig(t *testing.T) {
	s, a := store{}, newNode("a")
	s.refresh(map[sourceID]describer{configID: configOf(t, "a: {resources: {x/r: 4}}")}, a)
	for _, step := range []struct{ version, capacity, want string }{{"2", "4", "x/r"}, {"3", "0", "~config.a x/r"}, {"3", "0", "x/r"}, {"4", "4", "x/r"}} {
		a.ResourceVersion, a.Status.Capacity = step.version, corev1.ResourceList{"x/r": resource.MustParse(step.capacity)}
		expect.Equal(t, fmt.Sprint(step), s.refresh(map[sourceID]describer{configID: nil}, a), step.want)
	}
}

func TestSkippysLocalityYieldsToEverybody(t *testing.T) {
	const key = "locality.skippy.io/type"
	s, fresh, set := store{}, newNode("fresh"), newNode("set", key+"=cloud")
	refresh := func(config string) string {
		s.refresh(map[sourceID]describer{skippyID: describeSkippy, configID: configOf(t, config)}, fresh, set)
		return s["slurmgate-skippy.fresh"].Spec.Labels[key] + "," + s["slurmgate-skippy.set"].Spec.Labels[key]
	}
	expect.Equal(t, "at first", refresh(""), "edge,")
	for _, value := range []string{"edge", "cloud"} {
		fresh.Labels[key] = value
		expect.Equal(t, "on the Node", refresh(""), value+",")
	}
	delete(fresh.Labels, key)
	expect.Equal(t, "removed", refresh(""), "edge,")
	const configured = "fresh: {labels: {" + key + ": cloud}}"
	refresh(configured)
	expect.Equal(t, "in the node config", refresh(configured), ",")
}

// largeCluster has 50 partitions: 10 of all nodes, 10 by feature and 30 by name, of a fifth each.
func largeCluster(t testing.TB, size int) (map[sourceID]describer, []*corev1.Node) {
	var nodes []*corev1.Node
	for i := range size {
		nodes = append(nodes, newNode(fmt.Sprintf("n%04d.example.com", i), fmt.Sprintf("10.0.%d.%d", i/250, i%250),
			fmt.Sprint("slurmgate.io/gpu.model=m", i%5), "slurmgate.io/cuda.code=12040", "slurmgate.io/storage.nvme=true", "slurmgate.io/locality=cloud"))
	}
	text := head + fmt.Sprintf("MaxNodeCount=9000\nNodeName=n[0000-%04d]\n", size-1)
	for i := range 10 {
		text += fmt.Sprintf("PartitionName=all%d Nodes=ALL\nNodeSet=s%[1]d Feature=m%d\nPartitionName=set%[1]d Nodes=s%[1]d\n", i, i%5)
	}
	for i := range 30 {
		text += fmt.Sprintf("PartitionName=list%d Nodes=n[%04d-%04d]\n", i, i*size/40, i*size/40+size/5-1)
	}
	return map[sourceID]describer{"partitions": describePartitions(fileOf(t, text).layout), configID: configOf(t, "'*': {locality: cloud}")}, nodes
}

func TestAnUnchangedLargeClusterWritesNothing(t *testing.T) {
	readings, nodes := largeCluster(t, 5000)
	s := store{}
	s.refresh(readings, nodes...)
	expect.Equal(t, "objects", len(s), 10_000)
	expect.Equal(t, "the second refresh", s.refresh(readings, nodes...), "")
}

func BenchmarkRefresh(b *testing.B) {
	for _, size := range []int{500, 5000} {
		b.Run(fmt.Sprint(size, "-nodes"), func(b *testing.B) {
			readings, nodes := largeCluster(b, size)
			s := store{}
			s.refresh(readings, nodes...)
			objects := slices.Collect(maps.Values(s))
			b.ReportAllocs()
			for b.Loop() {
				plan(readings, nodes, indexPublications(objects))
			}
		})
	}
}
