package gres_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/test/expect"
)

const ofNVIDIA = "device.attributes['gpu.nvidia.com']"

var classes = map[string]string{
	"gpu.nvidia.com":  "device.driver == 'gpu.nvidia.com' && " + ofNVIDIA + ".type == 'gpu'",
	"mig.nvidia.com":  "device.driver == 'gpu.nvidia.com' && " + ofNVIDIA + ".type == 'mig'",
	"for-machines":    "device.driver == 'gpu.nvidia.com' && " + ofNVIDIA + ".type == 'vfio'",
	"hopper":          `(device.driver=="gpu.nvidia.com") && device.attributes["gpu.nvidia.com"]["productName"] == "NVIDIA H100 PCIe" // not || A100`,
	"gpu.amd.com":     "device.driver == 'gpu.amd.com'",
	"gaudi.intel.com": "device.driver.startsWith('gaudi')",
	"nic":             "device.driver == 'dra.net'",
}

func (c *cluster) Class(_ context.Context, name string) (*resourcev1.DeviceClass, error) {
	if classes[name] == "" {
		return nil, fmt.Errorf("no class %s", name)
	}
	return &resourcev1.DeviceClass{Spec: resourcev1.DeviceClassSpec{Selectors: []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: classes[name]}}}}}, nil
}

// declared returns the features and the Gres of an elastic worker that runs run-slurmd.
func declared(p *corev1.Pod) string {
	main := &p.Spec.Containers[0]
	main.Env = []corev1.EnvVar{{Name: api.GPUsVariable}, {Name: api.ElasticVariable}}
	return strings.Join(gres.Declare(p, main, "", nil).Pairs()[5:], " ")
}

func TestASleeperIsDeclaredWithWhatItsClaimsAskFor(t *testing.T) {
	exactly := func(fields string) string { return "{name: a, exactly: {deviceClassName: " + fields + "}}" }
	where := func(class, expression string) string {
		return exactly(fmt.Sprintf("%s, selectors: [{cel: {expression: %q}}]", class, strings.ReplaceAll(expression, "@", ofNVIDIA)))
	}
	either := func(a, b string) string {
		return "{name: a, firstAvailable: [{name: a, deviceClassName: " + a + "}, {name: b, deviceClassName: " + b + "}]}"
	}
	const card, untyped, h100s = "gpu.nvidia.com", "Feature=nvidia Gres=gpu:1", "Feature=h100,nvidia Gres=gpu:h100:"
	for name, c := range map[string]struct{ requests, model, want string }{
		"one by default":          {exactly(card), "", untyped},
		"the Node's model":        {exactly(card + ", count: 2"), "h100", h100s + "2"},
		"two requests":            {exactly(card) + ", {name: b, exactly: {deviceClassName: gpu.nvidia.com, count: 2}}", "h100", h100s + "3"},
		"the admin's class":       {exactly("hopper"), "", h100s + "1"},
		"a product":               {where(card, "@.index > 1 &&\n (@.productName == 'NVIDIA H100 NVL' && true)"), "", h100s + "1"},
		"one of two products":     {where(card, "@.productName == 'NVIDIA H100 NVL' && true || @.productName == 'Tesla T4'"), "", untyped},
		"the same in brackets":    {where(card, "true && (@.productName == 'NVIDIA H100 NVL' || true)"), "", untyped},
		"any other product":       {where(card, "!(true && @.productName == 'NVIDIA H100 NVL')"), "", untyped},
		"two groups":              {where(card, "(@.productName == 'NVIDIA H100 NVL' && true) == (false)"), "", untyped},
		"a condition":             {where(card, "@.productName == 'NVIDIA H100 NVL' && true ? false : true"), "", untyped},
		"a MIG profile":           {where("mig.nvidia.com", "@.profile == '1g.10gb+me'"), "", "Feature=nvidia Gres=gpu:1g.10gb.me:1"},
		"any slice":               {exactly("mig.nvidia.com"), "h100", "Feature=h100,nvidia Gres=gpu:1"},
		"a profile is one word":   {where("mig.nvidia.com", "@.profile == 'a State=DOWN'"), "", untyped},
		"the fewer alternative":   {either(card+", count: 4", card+", count: 2"), "h100", h100s + "2"},
		"a card or slices":        {either(card, "mig.nvidia.com, count: 2"), "h100", "Feature=h100,nvidia Gres=gpu:1"},
		"a card or none":          {either(card, "nic"), "", ""},
		"AMD":                     {exactly("gpu.amd.com"), "mi355x", "Feature=amd,mi355x Gres=gpu:mi355x:1"},
		"the name of the class":   {exactly("gaudi.intel.com, count: 8"), "", "Feature=intel Gres=gpu:8"},
		"all network cards":       {exactly("nic, allocationMode: All"), "", ""},
		"for a virtual machine":   {exactly("for-machines"), "", ""},
		"for monitoring":          {exactly(card + ", adminAccess: true"), "", ""},
		"all GPUs":                {exactly(card + ", allocationMode: All"), "", "the request a of the ResourceClaim c: allocationMode All does not say how many GPUs a sleeping worker will have; set a count"},
		"a class that is missing": {exactly("typo"), "", "the request a of the ResourceClaim c: no class typo"},
	} {
		t.Run(name, func(t *testing.T) {
			p := claiming(t, "", "{name: own}")
			if c.model != "" {
				p.Spec.NodeSelector = map[string]string{"slurmgate.io/gpu.model": c.model}
			}
			expect.Equal(t, "it can be declared at first", gres.CanDeclare(p, &p.Spec.Containers[0]), false)
			requested, err := container(p).ReadRequests(t.Context(), &cluster{claim: decode[resourcev1.ResourceClaim](t, "spec: {devices: {requests: ["+c.requests+"]}}")})
			if err != nil {
				expect.Equal(t, "the error", err.Error(), c.want)
				return
			}
			p.Annotations[gres.RequestedAnnotation] = requested.Annotation()
			expect.Equal(t, "it can be declared", gres.CanDeclare(p, &p.Spec.Containers[0]), true)
			expect.Equal(t, "the node", declared(p), c.want)
		})
	}
}

func TestAForgedAnnotationDeclaresNothing(t *testing.T) {
	for _, text := range []string{"", "h100", `[{"vendor":"a b","count":1}]`, `[{"vendor":"nvidia","count":-1}]`, `[{"vendor":"nvidia","count":1e12}]`} {
		p := claiming(t, "", "{name: own}")
		p.Annotations[gres.RequestedAnnotation] = text
		expect.Equal(t, text, gres.CanDeclare(p, &p.Spec.Containers[0]), false)
	}
}

func TestASleeperHasTheTypesAndShardsThatRunSlurmdWillRegister(t *testing.T) {
	const sliced = "nvidia.com/gpu.sharing-strategy=time-slicing"
	for name, c := range map[string]struct{ selector, pod, declared, woken string }{
		"shards":                 {"gpu.model=h100", "nvidia.com/gpu=2 slurm.shards=4", "gpu:h100:2,shard:8", "nvidia:h100:2"},
		"shards without a type":  {"", "nvidia.com/gpu=1 slurm.shards=4", "gpu:1,shard:4", "nvidia:h100:1"},
		"renamed replicas":       {"gpu.model=h100", "nvidia.com/gpu.shared=3", "gpu:h100_shared:1,shard:3", "nvidia:h100_shared:3"},
		"replicas of any model":  {"", "nvidia.com/gpu.shared=3", "gpu:1,shard:3", "nvidia:h100_shared:3"},
		"a selector on sharing":  {"gpu.model=h100 " + sliced, "nvidia.com/gpu=2", "gpu:h100_shared:1,shard:2", "nvidia:h100_shared:2"},
		"two profiles":           {"", "nvidia.com/mig-1g.10gb=1 nvidia.com/mig-3g.40gb=1", "gpu:2", "nvidia:1g.10gb:1,nvidia:3g.40gb:1"},
		"shards without any GPU": {"", "slurm.shards=4", "", "none"},
	} {
		t.Run(name, func(t *testing.T) {
			p := pod(c.pod)
			p.Spec.NodeSelector = node(c.selector).Labels
			_, got, _ := strings.Cut(declared(p), "Gres=")
			expect.Equal(t, "Gres", got, c.declared)
			expect.Equal(t, "its GPUs on a Node that offers replicas", gres.HostOf(node(h100+sliced), nil).Facts(container(p), gres.Claimed{}).GPUs, c.woken)
		})
	}
}
