package pools_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"

	"github.com/slurmgate/slurmgate/internal/nodelabels"
	"github.com/slurmgate/slurmgate/internal/pools/config"
	pb "github.com/slurmgate/slurmgate/internal/pools/externalgrpc"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/fakecherry"
)

func (r *rig) template(pool string) *corev1.Node {
	r.Helper()
	answer, err := r.client.NodeGroupTemplateNodeInfo(r.Context(), &pb.GroupQuery{Id: pool})
	expect.NoError(r, err)
	node := &corev1.Node{}
	expect.NoError(r, node.Unmarshal(answer.GetNodeBytes()))
	return node
}

func amounts(node *corev1.Node) string {
	have := node.Status.Allocatable
	return fmt.Sprint(have.Cpu(), " ", have.Memory(), " ", have.StorageEphemeral(), " ", have.Pods(), " ", have.Name("nvidia.com/gpu", ""))
}

// withPartitions has one partition for A100s, one for H100s, and one of nodes that are listed by name.
func (r *rig) withPartitions() *rig {
	r.options.Forecast = nodelabels.ForecastOf(slurm.Layout{Cluster: "hpc", Dynamic: true, Partitions: []slurm.Partition{
		{Name: "ampere", Reach: slurm.Reach{Features: []string{"a100"}}}, {Name: "hopper", Reach: slurm.Reach{Features: []string{"h100"}}}, {Name: "fixed", Members: []int32{0}},
	}, Nodes: []slurm.NamedNode{{Name: "n1"}}})
	return r
}

func TestATemplateHasThePlanTheHardwareAndThePartitions(t *testing.T) {
	r := newRig(t, "gpu=a100\ngpu-count=2\ncuda=12.4\ncpu=64\nos-partition-size=200\ntaints=gpu:NoSchedule").withPartitions().start()
	gpu, spare := r.template("gpu"), r.template("spare")
	expect.Equal(t, "the plan's amounts", amounts(spare), "32 256Gi 1920G 110 0")
	expect.Equal(t, "the pool's amounts", amounts(gpu), "64 256Gi 200G 110 2")
	expect.Equal(t, "the taints", fmt.Sprint(len(gpu.Spec.Taints), gpu.Spec.Taints[0].ToString()), "1gpu:NoSchedule")
	expect.Equal(t, "the plain labels", k8slabels.Set(spare.Labels).String(), "beta.kubernetes.io/instance-type=gpu-2xa100,kubernetes.io/arch=amd64,kubernetes.io/hostname=k8s-lab-spare-template,"+
		"kubernetes.io/os=linux,node.kubernetes.io/instance-type=gpu-2xa100,pool=spare,slurmgate.io/detected=true,topology.kubernetes.io/region=LT-Siauliai")
	all := k8slabels.Set(gpu.Labels).String()
	expect.Contains(t, all, "cherryservers.com/gpu=a100", "cuda.code=12040", "gpu.count=2", "hpc.partition.slurmgate.io/ampere=true", ",partition.slurmgate.io/ampere=true")
	expect.Equal(t, "partition labels", strings.Count(all, "partition."), 2)
}

func TestAPoolThatCannotBeOrderedStopsTheStart(t *testing.T) {
	r := newRig(t, "plan=e5_1620v4")
	expect.ErrorContains(t, r.run(t.Context()), "the pool gpu: the plan e5_1620v4: GET plans/e5_1620v4: 404")
	r.options.Config.Pools[0].Plan, r.options.Config.Pools[0].Region, r.options.Config.Project = fakecherry.Plan, "eu_nord_1", 1
	expect.ErrorContains(t, r.run(t.Context()), "projects/1/servers", "404")
	expect.Contains(t, r.log.String(), "does not list the pool's region", fakecherry.Region)
}

func TestTheTaintIsRemovedOnceANodeMatchesItsTemplate(t *testing.T) {
	r := newRig(t, "gpu=a100\ncuda=12.4").withPartitions()
	s := apiserver.New(t, apiserver.Options{})
	r.cluster = s.Config
	id := providerID(r.Add(tags("lab", "gpu")))
	promised := r.start().template("gpu").Labels
	// What Cherry's cloud controller sets is not waited for.
	delete(promised, corev1.LabelInstanceTypeStable)
	join := func(name, providerID string, changes map[string]string) {
		expect.NoError(t, s.Client.Create(t.Context(), &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: k8slabels.Merge(promised, changes)},
			Spec:       corev1.NodeSpec{ProviderID: providerID, Taints: []corev1.Taint{{Key: config.StartupTaint, Effect: corev1.TaintEffectNoSchedule}}},
		}))
	}
	tainted := func() string {
		var nodes corev1.NodeList
		expect.NoError(t, s.Client.List(t.Context(), &nodes))
		var names []string
		for _, node := range nodes.Items {
			if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == config.StartupTaint }) {
				names = append(names, node.Name)
			}
		}
		return strings.Join(names, " ")
	}

	join("worse", id, map[string]string{"slurmgate.io/gpu.model": "v100", "slurmgate.io/cuda.code": "12020", "partition.slurmgate.io/ampere": "false"})
	join("unlisted", providerID(1002), nil)
	join("better", id, map[string]string{"slurmgate.io/cuda.code": "13000", "slurmgate.io/cuda.version": "13.0", "slurmgate.io/gpu.memory-gb": "80"})
	expect.Eventually(t, `cherryservers://1002\" is no server of a pool`, r.log.String)
	expect.Eventually(t, "ampere is false, not true; slurmgate.io/cuda.code is 12020, not 12040; slurmgate.io/gpu.model is v100, not a100", r.log.String)
	expect.EventuallyEqual(t, "the tainted Nodes", tainted, "unlisted worse")
	r.Add(tags("lab", "gpu"))
	expect.EventuallyEqual(t, "the tainted Nodes", tainted, "worse")
}
