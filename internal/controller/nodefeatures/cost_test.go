package nodefeatures

import (
	"fmt"
	"maps"
	"runtime"
	"runtime/metrics"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/slurmgate/slurmgate/internal/nodelabels"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/slurmconfs"
)

func manyNodes(count int) (nodes []*corev1.Node) {
	for i := range count {
		nodes = append(nodes, newNode(fmt.Sprintf("n%05d.example.com", i), fmt.Sprintf("10.0.%d.%d", i/250, i%250),
			fmt.Sprint("slurmgate.io/gpu.model=m", i%5), "slurmgate.io/cuda.code=12040", "slurmgate.io/storage.nvme=true", "slurmgate.io/locality=cloud"))
	}
	return nodes
}

// publish returns a Node's object, and leaves both as the cache would hold them once NFD has written the Node.
func publish(t testing.TB, id sourceID, describe describer, node *corev1.Node) *nfd.NodeFeature {
	properties := describe(node)
	expect.NoError(t, nodelabels.ClusterQuota(1).Check(properties))
	object := objectFor(id, node, properties, nil)
	maps.Copy(node.Labels, object.Spec.Labels)
	trimNode(node)
	trimNodeFeature(object)
	return object
}

func heapBytes(name string) float64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return float64(sample[0].Value.Uint64())
}

func liveHeap() float64 {
	runtime.GC()
	return heapBytes("/gc/heap/live:bytes")
}

func TestWhatIsKeptDoesNotGrowWithTheLengthOfNames(t *testing.T) {
	kept := func(length int) float64 {
		name, before := strings.Repeat("x", length), liveHeap()
		describe := describerOf(t, head+fmt.Sprintf("MaxNodeCount=30000\nNodeName=%s[1-20000] NodeAddr=a%[1]s[1-20000]\n", name)+
			slurmconfs.Repeat(200, "PartitionName="+name+"%d Nodes=ALL\n"))
		nodes, objects := manyNodes(500), []*nfd.NodeFeature{}
		for _, node := range nodes {
			expect.Equal(t, "labels", len(describe(node).Labels), 400)
			objects = append(objects, publish(t, partitionsKind, describe, node))
		}
		defer runtime.KeepAlive([]any{describe, nodes, objects})
		return liveHeap() - before
	}
	if short, long := kept(1), kept(240); long > 1.5*short || long > 10<<20 {
		t.Errorf("short names keep %.0f bytes, and long ones %.0f", short, long)
	}
}

// BenchmarkCostliestSlurmConf reads a file at the limits, labels 5,000 Nodes, and keeps what the caches would.
func BenchmarkCostliestSlurmConf(b *testing.B) {
	long := strings.Repeat("x", 76)
	partitions := func(count int, nodes string) string {
		return slurmconfs.Repeat(count, "PartitionName=p%d Nodes="+nodes+"\n")
	}
	for _, c := range []struct{ name, text string }{
		{"20000-nodes-in-200-partitions", "NodeName=n[00000-20200]\n" + partitions(200, "n[00000-19998],n20%03[1]d")},
		{"most-members", "NodeName=n[00000-65535]\n" + partitions(152, "n[00000-65000],n65%03[1]d")},
		{"most-labels", "MaxNodeCount=9\n" + slurmconfs.Repeat(1000, "PartitionName="+long[:50]+"%d Nodes=ALL\n")},
		{"longest-names", fmt.Sprintf("NodeName=n[00000-65535].%s NodeHostname=h[00000-65535].%[1]s NodeAddr=a[00000-65535].%[1]s\n", long) +
			slurmconfs.Repeat(999, "PartitionName=p%d Nodes=n[00-64]%03[1]d."+long+"\n")},
		{"most-features", "NodeName=n Feature=" + slurmconfs.Repeat(100_000, "%d,") + "\n" + partitions(1000, "feature{%[1]d[00-99]}")},
		{"most-nodesets", "NodeName=n[00000-04999]\nNodeSet=all Nodes=s[1-9000]\n" + slurmconfs.Repeat(9000, "NodeSet=s%d Nodes=\"\"\n") + partitions(1000, "all,n0%04[1]d")},
	} {
		b.Run(c.name, func(b *testing.B) {
			var peak, kept, reading float64
			for b.Loop() {
				before, done, sampled := liveHeap(), make(chan struct{}), make(chan float64)
				go func() { sampled <- peakHeap(done) }()
				start := time.Now()
				describe := describerOf(b, head+c.text)
				reading = time.Since(start).Seconds()
				nodes, objects := manyNodes(5000), []*nfd.NodeFeature{}
				for _, node := range nodes {
					objects = append(objects, publish(b, partitionsKind, describe, node))
				}
				close(done)
				peak, kept = max(peak, <-sampled-before), liveHeap()-before
				runtime.KeepAlive([]any{describe, nodes, objects})
			}
			b.ReportMetric(reading, "read-s")
			b.ReportMetric(peak/(1<<20), "peak-MiB")
			b.ReportMetric(kept/(1<<20), "kept-MiB")
		})
	}
}

// peakHeap samples the heap, garbage included, until done is closed.
func peakHeap(done <-chan struct{}) (peak float64) {
	for {
		peak = max(peak, heapBytes("/memory/classes/heap/objects:bytes"))
		select {
		case <-done:
			return peak
		case <-time.After(time.Millisecond):
		}
	}
}

// BenchmarkRefresh looks at every Node of an unchanged cluster. It has 50 partitions: 10 of all nodes, 10 by feature and 30 by name, of a fifth each.
func BenchmarkRefresh(b *testing.B) {
	for _, size := range []int{500, 5000} {
		b.Run(fmt.Sprint(size, "-nodes"), func(b *testing.B) {
			text := head + fmt.Sprintf("MaxNodeCount=9000\nNodeName=n[00000-%05d]\n", size-1)
			for i := range 10 {
				text += fmt.Sprintf("PartitionName=all%d Nodes=ALL\nNodeSet=s%[1]d Feature=m%d\nPartitionName=set%[1]d Nodes=s%[1]d\n", i, i%5)
			}
			for i := range 30 {
				text += fmt.Sprintf("PartitionName=list%d Nodes=n[%05d-%05d]\n", i, i*size/40, i*size/40+size/5-1)
			}
			config, err := readNodeConfig(files{configKey: []byte("'*': {locality: cloud}")}, "slurmgate.io/")
			expect.NoError(b, err)
			sources, nodes := map[sourceID]describer{partitionsKind: describerOf(b, text), configID: config.describe}, manyNodes(size)
			objects := map[sourceID][]*nfd.NodeFeature{}
			for id, describe := range sources {
				for _, node := range nodes {
					objects[id] = append(objects[id], publish(b, id, describe, node))
				}
			}
			b.ReportAllocs()
			for b.Loop() {
				for id, describe := range sources {
					for i, node := range nodes {
						if objectFor(id, node, describe(node), objects[id][i]) != nil {
							b.Fatalf("%s would write for %s", id, node.Name)
						}
					}
				}
			}
		})
	}
}
