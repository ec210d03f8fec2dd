package gres_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/test/expect"
)

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	expect.NoError(t, yaml.UnmarshalStrict([]byte(text), &value))
	return value
}

// The attributes are as the vendors' drivers publish them.
const nodeSlices = `
- spec: {driver: gpu.nvidia.com, pool: {name: p, generation: 1}, devices: [{name: gpu-0, attributes: {type: {string: vfio}}}, {name: gone}]}
- spec:
    driver: gpu.nvidia.com
    pool: {name: p, generation: 2}
    devices:
      - {name: gpu-0, attributes: {type: {string: gpu}, productName: {string: NVIDIA H100 80GB HBM3}}}
      - {name: gpu-1, attributes: {gpu.nvidia.com/type: {string: gpu}, gpu.nvidia.com/productName: {string: NVIDIA H100 80GB HBM3}}}
      - {name: t4, attributes: {type: {string: gpu}, productName: {string: Tesla T4}}}
      - {name: ti, attributes: {type: {string: gpu}, productName: {string: NVIDIA GeForce RTX 4070 Ti SUPER}}}
      - {name: new, attributes: {type: {string: gpu}, productName: {string: NVIDIA Z900 NVL}}}
- spec:
    driver: gpu.nvidia.com
    pool: {name: p, generation: 2}
    devices:
      - {name: mig, attributes: {type: {string: mig}, productName: {string: NVIDIA H100 80GB HBM3}, profile: {string: 1g.10gb+me}}}
      - {name: vfio, attributes: {type: {string: vfio}, productName: {string: GH100}}}
- spec: {driver: gpu.nvidia.com, pool: {name: other, generation: 9}, devices: [{name: gpu-0}]}
- spec:
    driver: gpu.amd.com
    pool: {name: p}
    devices:
      - {name: whole, attributes: {type: {string: amdgpu}, productName: {string: AMD_Instinct_MI300X_OAM}, partitionProfile: {string: spx_nps1}}}
      - {name: first, attributes: {type: {string: amdgpu}, productName: {string: AMD_Instinct_MI300X_OAM}, partitionProfile: {string: cpx_nps4}}}
      - {name: part, attributes: {type: {string: amdgpu-partition}, productName: {string: AMD_Instinct_MI300X_OAM}, partitionProfile: {string: cpx_nps4}}}
      - {name: oam, attributes: {type: {string: amdgpu}, productName: {string: AMD_Instinct_MI355_OAM}, partitionProfile: {string: _}}}
- spec:
    driver: gpu.intel.com
    pool: {name: p}
    devices:
      - {name: max, attributes: {type: {string: gpu}, model: {string: Max 1550}, driver: {string: i915}}}
      - {name: vf, attributes: {type: {string: vf}, model: {string: Flex 170}, driver: {string: i915}}}
- spec: {driver: gaudi.intel.com, pool: {name: p}, devices: [{name: g, attributes: {model: {string: Gaudi2}}}]}`

// cluster has the nodeSlices, and gives every name the same claim.
type cluster struct {
	claim  resourcev1.ResourceClaim
	slices []resourcev1.ResourceSlice
	reads  int
}

// newCluster takes results like "REQUEST DRIVER DEVICE [more: fields]", with semicolons between them.
func newCluster(t *testing.T, results string) *cluster {
	var items []string
	for result := range strings.SplitSeq(results, "; ") {
		words := strings.SplitN(result+" ", " ", 4)
		items = append(items, fmt.Sprintf("{request: %s, driver: %s, pool: p, device: %s, %s}", words[0], words[1], words[2], words[3]))
	}
	return &cluster{slices: decode[[]resourcev1.ResourceSlice](t, nodeSlices), claim: decode[resourcev1.ResourceClaim](t, `
spec: {devices: {requests: [{name: vm, exactly: {deviceClassName: gpu-vfio.intel.com}}, {name: b, firstAvailable: [{name: vm, deviceClassName: gpu-vfio.intel.com}]}]}}
status: {reservedFor: [{resource: pods, uid: me}], allocation: {devices: {results: [`+strings.Join(items, ", ")+`]}}}`)}
}

func (c *cluster) Claim(_ context.Context, name string) (*resourcev1.ResourceClaim, error) {
	c.reads++
	c.claim.Name = name
	return &c.claim, nil
}

func (c *cluster) Slices(_ context.Context, driver string) (slices []resourcev1.ResourceSlice, _ error) {
	c.reads++
	for _, slice := range c.slices {
		if slice.Spec.Driver == driver {
			slices = append(slices, slice)
		}
	}
	return slices, nil
}

// claiming returns a Pod whose container has these claims. The Pod's entries own and again name one claim; the others have templates.
func claiming(t *testing.T, words, claims string) *corev1.Pod {
	p := pod(words)
	p.Spec.Containers[0].Resources.Claims = decode[[]corev1.ResourceClaim](t, "["+claims+"]")
	p.Spec.ResourceClaims = decode[[]corev1.PodResourceClaim](t, `[{name: own, resourceClaimName: c}, {name: again, resourceClaimName: c},
  {name: made, resourceClaimTemplateName: t}, {name: needless, resourceClaimTemplateName: t}, {name: late, resourceClaimTemplateName: t}]`)
	p.Status.ResourceClaimStatuses = decode[[]corev1.PodResourceClaimStatus](t, "[{name: made, resourceClaimName: made-x}, {name: needless}]")
	return p
}

// told returns SLURMGATE_NODE_CONF and SLURMGATE_GPUS, or the error.
func (c *cluster) told(t *testing.T, nodeWords string, p *corev1.Pod) string {
	claimed, err := container(p).ReadClaims(t.Context(), "me", c)
	if err != nil {
		return err.Error()
	}
	facts := gres.HostOf(node(nodeWords), nil).Facts(container(p), claimed)
	return facts.NodeConf + " | " + facts.GPUs
}

const (
	nvidia = "a gpu.nvidia.com "
	noGPU  = "Feature=unlabelled Gres=gpu:0 | none"
	oneGPU = "Feature=nvidia,h100 Gres=gpu:h100:1 | nvidia:h100:1"
	twoGPU = "Feature=nvidia,h100 Gres=gpu:h100:2 | nvidia:h100:2"
)

func TestGPUsOfClaimedDevices(t *testing.T) {
	for name, c := range map[string]struct{ node, pod, results, want string }{
		"cards":                 {h100, "", nvidia + "gpu-0; " + nvidia + "gpu-1", twoGPU},
		"beside a limit":        {h100, "nvidia.com/gpu=1", nvidia + "gpu-0", twoGPU},
		"a MIG slice":           {h100, "", nvidia + "mig", "Feature=nvidia,h100 Gres=gpu:1g.10gb:1 | nvidia:1g.10gb.me:1"},
		"shares of one card":    {h100, "", nvidia + "gpu-0 shareID: a; " + nvidia + "gpu-0 shareID: b", "Feature=nvidia,h100 Gres=gpu:h100:1 | nvidia:h100_shared:2"},
		"not the main model":    {h100 + "gpu.model.t4=1", "", nvidia + "t4", "Feature=unlabelled Gres=gpu:t4:1 | nvidia:t4:1"},
		"one of several models": {"gpu.vendor=nvidia gpu.model.h100=1 gpu.model.t4=1", "", nvidia + "t4", "Feature=nvidia Gres=gpu:t4:1 | nvidia:t4:1"},
		"the longest model":     {"", "", nvidia + "ti", "Feature=unlabelled Gres=gpu:rtx_4070_ti_super:1 | nvidia:rtx_4070_ti_super:1"},
		"an unknown model":      {h100, "", nvidia + "new", "Feature=nvidia,h100 Gres=gpu:1 | nvidia::1"},
		"the admin's model":     {"gpu.vendor=nvidia gpu.model=z900", "", nvidia + "new", "Feature=nvidia,z900 Gres=gpu:z900:1 | nvidia:z900:1"},
		"VFIO":                  {h100, "privileged", nvidia + "vfio", noGPU},
		"admin access":          {h100, "privileged", nvidia + "gpu-0 adminAccess: true", noGPU},
		"a compute domain":      {h100, "", "a compute-domain.nvidia.com channel-0", noGPU},
		"privileged, a NIC":     {h100, "privileged", "a dra.net eth1", "Feature=nvidia,h100 | nvidia:h100:all"},
		"an unknown driver's":   {h100, "", "a gpu.example.com gpu-0", "Feature=nvidia,h100 | none"},
		"an AMD card":           {mi300x, "", "a gpu.amd.com whole", "Feature=amd,mi300x Gres=gpu:mi300x:1 | amd:mi300x:1"},
		"AMD partitions":        {mi300x, "", "a gpu.amd.com first; a gpu.amd.com part", "Feature=amd,mi300x Gres=gpu:2 | amd:mi300x_cpx:2"},
		"an MI355X":             {"gpu.vendor=amd gpu.model=mi355x", "", "a gpu.amd.com oam", "Feature=amd,mi355x Gres=gpu:mi355:1 | amd:mi355x:1"},
		"an Intel card":         {"", "", "a gpu.intel.com max", "Feature=unlabelled Gres=gpu:max_1550:1 | intel:max_1550:1"},
		"an Intel function":     {"", "", "a gpu.intel.com vf", "Feature=unlabelled Gres=gpu:1 | intel::1"},
		"Intel's VFIO class":    {"gpu.vendor=intel", "", "vm gpu.intel.com max; b/vm gpu.intel.com vf", noGPU},
		"Gaudi":                 {"", "", "a gaudi.intel.com g", "Feature=unlabelled Gres=gpu:gaudi2:1 | intel:gaudi2:1"},
		"an old generation's":   {h100, "", nvidia + "gone", "the device gone of the ResourceClaim c is in no ResourceSlice of this node; check that the driver gpu.nvidia.com runs there"},
	} {
		t.Run(name, func(t *testing.T) {
			expect.Equal(t, "the facts", newCluster(t, c.results).told(t, c.node, claiming(t, c.pod, "{name: own}")), c.want)
		})
	}
}

func TestOnlyTheContainersRequestsCountAndEachOnce(t *testing.T) {
	for claims, c := range map[string]struct {
		want  string
		reads int
	}{
		"":                           {noGPU, 0},
		"{name: needless}":           {noGPU, 0},
		"{name: made}":               {twoGPU, 2},
		"{name: own, request: a}":    {oneGPU, 2},
		"{name: own, request: ab}":   {oneGPU, 2},
		"{name: own, request: none}": {noGPU, 1},
		"{name: own}, {name: again}, {name: own, request: a}": {twoGPU, 2},
		"{name: late}":                      {"no ResourceClaim has been made for late yet", 0},
		strings.Repeat("{name: own},", 500): {"more than 64 resource claims", 0},
	} {
		t.Run(fmt.Sprintf("%.60s", claims), func(t *testing.T) {
			cluster := newCluster(t, nvidia+"gpu-0; ab/small gpu.nvidia.com gpu-1")
			expect.Contains(t, cluster.told(t, h100, claiming(t, "", claims)), c.want)
			expect.Equal(t, "reads", cluster.reads, c.reads)
		})
	}
}

func TestAnExtendedResourceThatAClaimServesCountsOnce(t *testing.T) {
	for _, name := range []string{"nvidia.com/gpu", "deviceclass.resource.kubernetes.io/gpu.nvidia.com"} {
		p := pod(name + "=1")
		p.Status.ExtendedResourceClaimStatus = decode[*corev1.PodExtendedResourceClaimStatus](t, fmt.Sprintf(`{resourceClaimName: c, requestMappings: [
  {containerName: main, resourceName: %s, requestName: a}, {containerName: other, resourceName: %[1]s, requestName: b}]}`, name))
		expect.Equal(t, name, newCluster(t, nvidia+"gpu-0; b gpu.nvidia.com gpu-1").told(t, h100, p), oneGPU)
	}
}

func TestAClaimCountsOnceItIsReservedForThePod(t *testing.T) {
	for reserved, want := range map[string]string{
		"[{resource: pods, uid: other}]":                            "is not allocated for this Pod",
		"[{resource: pods, uid: other}, {resource: pods, uid: me}]": oneGPU,
		"[{resource: podgroups, uid: group}]":                       oneGPU,
	} {
		cluster := newCluster(t, nvidia+"gpu-0")
		cluster.claim.Status.ReservedFor = decode[[]resourcev1.ResourceClaimConsumerReference](t, reserved)
		expect.Contains(t, cluster.told(t, h100, claiming(t, "", "{name: own}")), want)
	}
}
