package webhook_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/placement"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/expect"
)

// describe returns where a Pod may go: its selector, then each required term, then its preferences.
func describe(p injected) string {
	parts := []string{slurm.JoinList(placement.FromSelector(p.Spec.NodeSelector, ""))}
	add := func(prefix string, term corev1.NodeSelectorTerm) {
		var all []placement.Requirement
		for _, e := range term.MatchExpressions {
			all = append(all, placement.Requirement{NodeSelectorRequirement: e})
		}
		parts = append(parts, prefix+"{"+slurm.JoinList(all)+"}")
	}
	if p.Spec.Affinity != nil {
		affinity := p.Spec.Affinity.NodeAffinity
		if required := affinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
			for _, term := range required.NodeSelectorTerms {
				add("", term)
			}
		}
		for _, term := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
			add("prefer", term.Preference)
		}
	}
	return strings.ReplaceAll(strings.TrimSpace(strings.Join(parts, " ")), "slurmgate.io/", "")
}

func requiring(terms string) string {
	return plain + "\naffinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + terms + "]}}}"
}

func TestEachAnnotationSelectsItsLabel(t *testing.T) {
	for annotations, want := range map[string]string{
		"gpu=True":                  "gpu.present=true",
		"gpu=false":                 "{!gpu.present}",
		"gpu=NVIDIA":                "gpu.vendor=nvidia",
		"gpu=amd,nvidia":            "{gpu.vendor in (amd,nvidia)}",
		"gpu=h100, nvidia-h100":     "gpu.model=h100",
		"gpu=h100,Tesla V100":       "{gpu.model in (h100,v100)}",
		"min-gpus=4":                "{gpu.count>3}",
		"min-gpus=0":                "",
		"gpu-memory=80":             "{gpu.memory-gb>79}",
		"gpu-memory=80Gi":           "{gpu.memory-gb>79}",
		"gpu-memory=80 gb":          "{gpu.memory-gb>79}",
		"cuda=12":                   "{cuda.code>11999}",
		"storage=NVMe, lustre,nvme": "storage.lustre=true,storage.nvme=true",
		"network=infiniband":        "network.infiniband=true",
		"locality=Edge":             "locality=edge",
		"locality=on-prem,cloud":    "{locality in (cloud,on-prem)}",
		"partition=GPU":             "partition.GPU=true",
		"partition=Lab/gpu":         "lab.partition.gpu=true",
		"gpu=t4; storage=ssd; locality=edge; prefer=Storage,slurm.locality": "gpu.model=t4 prefer{storage.ssd=true} prefer{locality=edge}",
	} {
		expect.Equal(t, "the result", describe(inject(t, pod(t, "role=login; "+annotations, plain), "")), want)
	}
}

func TestAConflictIsDeniedAndNeverOverwritten(t *testing.T) {
	const model = "{matchExpressions: [{key: slurmgate.io/gpu.model, operator: "
	for _, c := range []struct{ annotations, spec, want string }{
		{"gpu=h100", plain + "\nnodeSelector: {slurmgate.io/gpu.model: a100}", `slurm.gpu: "h100" needs slurmgate.io/gpu.model=h100, but the Pod's nodeSelector needs slurmgate.io/gpu.model=a100; remove one`},
		{"gpu=h100,t4", plain + "\nnodeSelector: {slurmgate.io/gpu.model: a100}", "the Pod's nodeSelector"},
		{"gpu=false", plain + "\nnodeSelector: {slurmgate.io/gpu.model: a100}", "the Pod's nodeSelector"},
		{"min-gpus=4", plain + "\nnodeSelector: {slurmgate.io/gpu.count: '3'}", "the Pod's nodeSelector"},
		{"role=worker", plain + "\nnodeSelector: {slurmgate.io/detected: 'no'}", "the role worker needs"},
		{"gpu=h100", requiring(model + "NotIn, values: [h100]}]}, " + model + "DoesNotExist}]}"), "required node affinity rules that out"},
		{"min-gpus=4", requiring("{matchExpressions: [{key: slurmgate.io/gpu.count, operator: Lt, values: ['4']}]}"), "required node affinity"},
		{"gpu=false; cuda=12", plain, `but slurm.gpu: "false" needs`},
		{"gpu=amd; cuda=12", plain, `but slurm.gpu: "amd" needs`},
	} {
		expect.Contains(t, denial(t, pod(t, "role=login; "+c.annotations, c.spec), ""), c.want)
	}
}

func TestWhatCanBeMetTogetherIsNoConflict(t *testing.T) {
	for _, c := range []struct{ annotations, spec, want string }{
		{"gpu=h100", plain + "\nnodeSelector: {slurmgate.io/gpu.model: h100}", "gpu.model=h100"},
		{"gpu=h100; prefer=gpu", plain + "\nnodeSelector: {slurmgate.io/gpu.model: t4}", "gpu.model=t4 prefer{gpu.model=h100}"},
		{"min-gpus=4", plain + "\nnodeSelector: {slurmgate.io/gpu.count: '4'}", "gpu.count=4 {gpu.count>3}"},
		{"min-gpus=4", requiring("{matchExpressions: [{key: slurmgate.io/gpu.count, operator: NotIn, values: ['4', '5']}]}"), "{gpu.count notin (4,5),gpu.count>3}"},
		{"min-gpus=4", plain + "\naffinity: {podAntiAffinity: {}}", "{gpu.count>3}"},
	} {
		expect.Equal(t, "the result", describe(inject(t, pod(t, "role=login; "+c.annotations, c.spec), "")), c.want)
	}
}

func TestAdminsPlaceEachRole(t *testing.T) {
	const config = `
roles:
  slurmd: {tolerations: [{key: gpu, operator: exists}, {key: slurm, value: x, effect: noschedule}]}
  Controller: {nodeSelector: {pool: system}}`
	worker := inject(t, pod(t, "role=worker", plain+"\ntolerations: [{key: gpu, operator: Exists}]"), config)
	expect.Equal(t, "the result", describe(worker), "detected=true")
	same(t, worker.Spec.Tolerations, "[{key: gpu, operator: Exists}, {key: slurm, value: x, effect: NoSchedule}]")
	expect.Equal(t, "the result", describe(inject(t, pod(t, "role=controller", plain), config)), "pool=system")
	expect.Equal(t, "the result", describe(inject(t, pod(t, "role=worker", plain), "roles: {worker: {nodeSelector: {}}}")), "")
}

func TestARolesTolerationTimeWinsOverTheAPIServersDefault(t *testing.T) {
	const unreachable = "key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute"
	const notReady = "{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}"
	for name, c := range map[string]struct{ role, own, want string }{
		"the default":    {"{" + unreachable + ", tolerationSeconds: 86400}", "300", "{" + unreachable + ", tolerationSeconds: 86400}"},
		"no limit":       {"{" + unreachable + "}", "300", "{" + unreachable + "}"},
		"the Pod's own":  {"{" + unreachable + ", tolerationSeconds: 86400}", "60", "{" + unreachable + ", tolerationSeconds: 60}"},
		"for any effect": {"{key: node.kubernetes.io/unreachable, operator: Exists}", "300", "{" + unreachable + "}, {key: node.kubernetes.io/unreachable, operator: Exists}"},
	} {
		t.Run(name, func(t *testing.T) {
			original := pod(t, "role=worker", plain+"\ntolerations: ["+notReady+", {"+unreachable+", tolerationSeconds: "+c.own+"}]")
			same(t, inject(t, original, "roles: {worker: {tolerations: ["+c.role+"]}}").Spec.Tolerations, "["+notReady+", "+c.want+"]")
		})
	}
}

func TestAWorkerBesideGPUsWithoutALimitIsWarned(t *testing.T) {
	for spec, want := range map[string]bool{
		plain: true,
		"containers: [{name: main, resources: {limits: {nvidia.com/gpu: 0}}}]":         true,
		"containers: [{name: main, resources: {limits: {nvidia.com/mig-1g.10gb: 1}}}]": false,
		plain + "\nresourceClaims: [{name: gpu}]":                                      false,
	} {
		if warnings := inject(t, pod(t, "role=worker; config=c; min-gpus=2", spec), "").warnings; strings.Contains(warnings, "allocate no GPU") != want {
			t.Errorf("%s: got %q", spec, warnings)
		}
	}
}
