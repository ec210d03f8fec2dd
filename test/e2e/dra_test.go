package e2e

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

const draDriverPod = `apiVersion: v1
kind: Pod
metadata: {name: dra-driver}
spec:
  nodeName: ` + sandbox.H100Node + `
  terminationGracePeriodSeconds: 0
  containers:
    - name: main
      image: ` + sandbox.BusyboxImage + `
      command: [/driver, gpu.nvidia.com, compute-domain.nvidia.com]
      volumeMounts: [{name: driver, mountPath: /driver}, {name: registry, mountPath: /var/lib/kubelet/plugins_registry}]
  volumes: [{name: driver, hostPath: {path: %q}}, {name: registry, hostPath: {path: /var/lib/kubelet/plugins_registry}}]
`

// draObjects are classes and slices as NVIDIA's driver has them: gpu-0 to gpu-6, two MIG slices of the last card, and a compute domain's channel.
func draObjects() string {
	var text strings.Builder
	for class, selector := range map[string]string{
		"gpu.nvidia.com":            "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'gpu'",
		"mig.nvidia.com":            "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'mig'",
		"compute-domain.nvidia.com": "device.driver == 'compute-domain.nvidia.com'",
	} {
		fmt.Fprintf(&text, "---\napiVersion: resource.k8s.io/v1\nkind: DeviceClass\nmetadata: {name: %s}\nspec: {selectors: [{cel: {expression: %q}}]}\n", class, selector)
	}
	const card = "productName: {string: NVIDIA H100 80GB HBM3}, architecture: {string: Hopper}, cudaComputeCapability: {version: 9.0.0}"
	var gpus string
	for minor := range 7 {
		gpus += fmt.Sprintf("{name: gpu-%d, attributes: {type: {string: gpu}, uuid: {string: GPU-%[1]d}, %s}, capacity: {memory: {value: 81559Mi}}}, ", minor, card)
	}
	for start := range 2 {
		gpus += fmt.Sprintf("{name: gpu-7-mig-1g10gb-19-%d, attributes: {type: {string: mig}, profile: {string: 1g.10gb}, parentUUID: {string: GPU-7}, %s}}, ", start, card)
	}
	for driver, devices := range map[string]string{"gpu.nvidia.com": gpus, "compute-domain.nvidia.com": "{name: channel-0, attributes: {type: {string: channel}}}"} {
		fmt.Fprintf(&text, "---\napiVersion: resource.k8s.io/v1\nkind: ResourceSlice\nmetadata: {name: %[1]s-%[2]s}\n"+
			"spec: {driver: %[2]s, nodeName: %[1]s, pool: {name: %[1]s, generation: 1, resourceSliceCount: 1}, devices: [%[3]s]}\n", sandbox.H100Node, driver, devices)
	}
	return text.String()
}

var draInstalled sync.Once

// installDRA starts the test driver on the H100 node, where it stays. A test that restarts that kubelet loses the slices.
func installDRA(t *testing.T) namespace {
	n := namespace{t, "kube-system"}
	draInstalled.Do(func() {
		program := box.Dir() + "/dradriver"
		build := exec.CommandContext(t.Context(), "go", "build", "-o", program, "../dradriver")
		build.Env = append(build.Environ(), "CGO_ENABLED=0")
		expect.NoError(t, build.Run())
		n.apply(fmt.Sprintf(draDriverPod, program) + draObjects())
	})
	expect.EventuallyEqual(t, "both drivers are registered", func() bool { return strings.Count(n.log("dra-driver", "main"), "registered: true") >= 2 }, true)
	return n
}

// claimOfTemplate goes into the resources of a container whose Pod has what claimTemplate returns.
const claimOfTemplate = "claims: [{name: gpus}]"

// claimTemplate makes a ResourceClaimTemplate of requests like "{name: a, exactly: {deviceClassName: gpu.nvidia.com}}",
// and returns the line for a Pod's spec. A CEL selector on the attribute uuid, GPU-<minor>, chooses a card.
func (n namespace) claimTemplate(name, requests string) string {
	n.t.Helper()
	installDRA(n.t)
	n.apply("apiVersion: resource.k8s.io/v1\nkind: ResourceClaimTemplate\nmetadata: {name: " + name + "}\nspec: {spec: {devices: {requests: [" + requests + "]}}}")
	return "resourceClaims: [{name: gpus, resourceClaimTemplateName: " + name + "}]"
}

// startClaimant starts a Pod that prints its facts and ends.
func (n namespace) startClaimant(name, claims, spec string) {
	n.t.Helper()
	n.apply(podYAML(name, "slurm.role: accounting", `command: [sh, -c, 'echo $SLURMGATE_NODE_CONF / $SLURMGATE_GPUS'], resources: {`+claims+`},
    env: [{name: SLURMGATE_GPUS, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['slurmgate.io/gpus']"}}}]`, "restartPolicy: Never\n"+spec))
}

func (n namespace) expectFacts(pod, want string) {
	n.t.Helper()
	n.podIn(corev1.PodSucceeded, pod)
	// Without a limit, the memory is that of the machine.
	expect.Equal(n.t, pod+"'s facts", regexp.MustCompile(` RealMemory=\d+`).ReplaceAllString(n.printed(pod), ""), want)
}

func TestGPUsOfResourceClaimsCount(t *testing.T) {
	t.Parallel()
	const (
		gpu    = "exactly: {deviceClassName: gpu.nvidia.com"
		withIt = "Feature=" + h100Features + " Gres=gpu:"
	)
	for name, c := range map[string]struct{ requests, claims, want string }{
		"two-cards":   {"{name: a, " + gpu + ", count: 2}}", claimOfTemplate, withIt + "h100:2 / nvidia:h100:2"},
		"one-request": {"{name: a, " + gpu + "}}, {name: b, " + gpu + "}}", "claims: [{name: gpus, request: b}]", withIt + "h100:1 / nvidia:h100:1"},
		"the-second-alternative": {
			"{name: a, firstAvailable: [{name: big, deviceClassName: gpu.nvidia.com, count: 8}, {name: small, deviceClassName: mig.nvidia.com, count: 2}]}",
			"claims: [{name: gpus, request: a}]", withIt + "1g.10gb:2 / nvidia:1g.10gb:2",
		},
		"a-compute-domain": {
			"{name: a, exactly: {deviceClassName: compute-domain.nvidia.com}}", claimOfTemplate, "Feature=" + h100PlainFeatures + " Gres=gpu:0 / none",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNamespace(t)
			n.startClaimant(name, c.claims, n.claimTemplate(name, c.requests))
			n.expectFacts(name, c.want)
			expect.Contains(t, installDRA(t).log("dra-driver", "main"), "prepared "+n.name+"/"+name)
		})
	}
	t.Run("a-shared-claim", func(t *testing.T) {
		t.Parallel()
		n := newNamespace(t)
		installDRA(t)
		n.apply("apiVersion: resource.k8s.io/v1\nkind: ResourceClaim\nmetadata: {name: shared}\nspec: {devices: {requests: [{name: a, " + gpu + "}}]}}")
		for _, pod := range []string{"one", "two"} {
			n.startClaimant(pod, claimOfTemplate, "resourceClaims: [{name: gpus, resourceClaimName: shared}]")
		}
		for _, pod := range []string{"one", "two"} {
			n.expectFacts(pod, withIt+"h100:1 / nvidia:h100:1")
		}
	})
}
