package webhook_test

import (
	"bytes"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

// Each test here is a kind of bug that some other injector has shipped. Those
// that need a real API server, such as quotas and certificate renewal, are in
// test/e2e/admission_test.go and test/e2e/availability_test.go.

func TestUnknownFieldsStayWhereTheyAre(t *testing.T) {
	got := inject(t, pod(t, "role=worker; config=c", `
containers: [{name: main, warp: 9007199254740993}]
initContainers: [{name: sidecar, restartPolicy: Always, flux: {a: 1}}]`), "")
	expect.Equal(t, "the result", got.initNames(), "init-slurm sidecar")
	expect.Contains(t, string(got.raw), `"flux":{"a":1},"name":"sidecar","restartPolicy":"Always"`, `"warp":9007199254740993`)
	if n := bytes.Count(got.raw, []byte("flux")); n != 1 {
		t.Errorf("the unknown field is there %d times", n)
	}
}

func TestAPodNeedsNeitherNameNorNamespace(t *testing.T) {
	original := toJSON(t, "metadata: {generateName: w-, annotations: {slurm.role: worker}}\nspec: {"+plain+"}")
	expect.Equal(t, "the result", inject(t, original, "").initNames(), "init-slurm")
}

func TestAnInjectedPodIsLeftAlone(t *testing.T) {
	once := inject(t, pod(t, "role=worker; gpu=h100,t4; commands-image=a; commands-dir=/opt/a", plain), "")
	twice := inject(t, once.raw, "")
	expect.Equal(t, "the result", string(twice.raw), string(once.raw))
	expect.Equal(t, "the result", twice.warnings, "")
}

func TestTheGateTakesTheLargestContainersResources(t *testing.T) {
	for name, c := range map[string]struct{ spec, config, want string }{
		"BestEffort stays so": {plain, "", "{}"},
		"Guaranteed stays so": {
			"containers: [{name: a, resources: {limits: {cpu: 1, memory: 8Gi}}}, {name: b, resources: {limits: {cpu: 4, memory: 1Gi}}}]", "",
			"{requests: {cpu: 4, memory: 8Gi}, limits: {cpu: 4, memory: 8Gi}}",
		},
		"no limit below a request": {
			"containers: [{name: a, resources: {requests: {cpu: 2}}}, {name: b, resources: {requests: {cpu: 100m}, limits: {cpu: 1}}}]", "",
			"{requests: {cpu: 2}}",
		},
		"the admin's figures":       {plain, "resources: {requests: {cpu: 10m}}", "{requests: {cpu: 10m}}"},
		"within a Pod's own budget": {plain + "\nresources: {limits: {memory: 32Mi}}", "resources: {limits: {memory: 1Gi}}", "{}"},
	} {
		t.Run(name, func(t *testing.T) {
			same(t, inject(t, pod(t, "role=accounting", c.spec), c.config).gate().Resources, c.want)
		})
	}
}

func TestTheGateNeedsNoParticularUser(t *testing.T) {
	const private = "containers: [{name: m, volumeMounts: [{name: v, mountPath: /etc/slurm}]}]\nvolumes: [{name: v, secret: {defaultMode: 0400}}]"
	for name, c := range map[string]struct{ spec, user, nonRoot string }{
		"none given":               {plain, "null", "true"},
		"OpenShift's":              {"containers: [{name: m, securityContext: {runAsUser: 1000250000}}]", "1000250000", "true"},
		"the Pod's":                {plain + "\nsecurityContext: {runAsUser: 7}", "null", "true"},
		"the Pod's is root":        {plain + "\nsecurityContext: {runAsUser: 0}", "null", "false"},
		"files that only root has": {private, "0", "false"},
		"files that a group has":   {private + "\nsecurityContext: {fsGroup: 7}", "null", "true"},
		"root is forbidden":        {private + "\nsecurityContext: {runAsNonRoot: true}", "null", "true"},
	} {
		t.Run(name, func(t *testing.T) {
			context := inject(t, pod(t, "role=login", c.spec), "").gate().SecurityContext
			same(t, context.RunAsUser, c.user)
			same(t, context.RunAsNonRoot, c.nonRoot)
		})
	}
}

func TestPullSecretsAreAddedToThePodsOwn(t *testing.T) {
	got := inject(t, pod(t, "role=login", plain+"\nimagePullSecrets: [{name: own}, {name: both}]"),
		"image: example.com/gate:1\nimagePullPolicy: always\nimagePullSecrets: [{name: both}, {name: gate}]")
	same(t, got.Spec.ImagePullSecrets, "[{name: own}, {name: both}, {name: gate}]")
	expect.Equal(t, "the result", got.gate().Image+" "+string(got.gate().ImagePullPolicy), "example.com/gate:1 Always")
}

func TestTheGateFollowsAMesh(t *testing.T) {
	native := inject(t, pod(t, "role=worker; config=c", plain+"\ninitContainers: [{name: istio-init}, {name: istio-proxy, restartPolicy: Always}, {name: own}]"), "")
	expect.Equal(t, "the result", native.initNames(), "istio-init istio-proxy init-slurm own")
	expect.Equal(t, "the result", native.warnings, "")

	old := inject(t, pod(t, "role=worker; config=c", `
initContainers: [{name: linkerd-init}]
containers: [{name: linkerd-proxy, securityContext: {runAsUser: 2102}}, {name: main}]`), "")
	expect.Equal(t, "the result", old.initNames(), "linkerd-init init-slurm")
	expect.Contains(t, old.warnings, "linkerd-proxy starts after the gate")
	expect.Equal(t, "the proxy's mounts, which are only for its hook", mounts(old.Spec.Containers[0]), "slurmgate-bin:/slurmgate/bin slurmgate-node:/slurmgate/node")
	same(t, old.gate().SecurityContext.RunAsUser, "null")
}

func TestTheGateFollowsWritersOfItsConfigAndPrecedesReaders(t *testing.T) {
	got := inject(t, pod(t, "role=worker", `
initContainers:
- {name: first}
- {name: render, volumeMounts: [{name: conf, mountPath: /out}]}
- {name: register, volumeMounts: [{name: conf, mountPath: /etc/slurm, readOnly: true}]}
containers: [{name: main, volumeMounts: [{name: conf, mountPath: /etc/slurm}]}]
volumes: [{name: conf, emptyDir: {}}]`), "")
	expect.Equal(t, "the result", got.initNames(), "first render init-slurm register")
	expect.Equal(t, "the result", got.warnings, "")

	got = inject(t, pod(t, "role=worker; config=c", plain+"\ninitContainers: [{name: register}]"), "")
	expect.Equal(t, "the result", mounts(got.Spec.InitContainers[1]), "slurmgate-config:/etc/slurm")
}

func TestNothingThatIsInjectedOutlivesAJob(t *testing.T) {
	got := inject(t, pod(t, "role=login; commands-image=a; commands-dir=/opt/a", plain+"\nrestartPolicy: Never"), "")
	expect.Equal(t, "the result", got.initNames(), "init-slurm slurm-commands")
	for _, c := range got.Spec.InitContainers {
		same(t, c.RestartPolicy, "null")
	}
	same(t, len(got.Spec.Containers), "1")
}

func TestSlashesInKeysAreEscaped(t *testing.T) {
	got := inject(t, pod(t, "role=worker", plain+"\nnodeSelector: {zone: a}"), "roles: {worker: {nodeSelector: {kubernetes.io/os: linux}}}")
	same(t, got.Spec.NodeSelector, "{zone: a, kubernetes.io/os: linux}")
}

func TestMirrorAndWindowsPodsAreLeftAloneWithAWarning(t *testing.T) {
	for _, c := range []struct {
		original []byte
		want     string
	}{
		{toJSON(t, "metadata: {annotations: {slurm.role: worker, kubernetes.io/config.mirror: ''}}\nspec: {"+plain+"}"), "mirror Pod"},
		{pod(t, "role=worker", plain+"\nos: {name: windows}"), "Windows"},
		{pod(t, "role=worker", plain+"\nnodeSelector: {kubernetes.io/os: windows}"), "Windows"},
	} {
		got := inject(t, c.original, "")
		expect.Equal(t, "the result", string(got.raw), string(c.original))
		expect.Contains(t, got.warnings, c.want)
	}
}

func TestAPodWithANodeNameGetsNoSelector(t *testing.T) {
	got := inject(t, pod(t, "role=worker; gpu=h100; cuda=12", plain+"\nnodeName: n1"), "")
	expect.Equal(t, "the result", got.initNames()+describe(got), "init-slurm")
	expect.Contains(t, got.warnings, "spec.nodeName has chosen the node")
}

func TestADaemonSetsPodKeepsItsNodeAndIsWarned(t *testing.T) {
	original := bytes.Replace(pod(t, "role=worker; cuda=12", requiring("{matchFields: [{key: metadata.name, operator: In, values: [n1]}]}")),
		[]byte(`"metadata":{`), []byte(`"metadata":{"ownerReferences":[{"kind":"DaemonSet"}],`), 1)
	got := inject(t, original, "")
	expect.Equal(t, "the result", describe(got), "detected=true {cuda.code>11999}")
	expect.Contains(t, string(got.raw), `"values":["n1"]`)
	expect.Contains(t, got.warnings, "a DaemonSet picks its nodes before injection")
}

func TestEveryAffinityTermGetsTheRequirement(t *testing.T) {
	const zone = "{matchExpressions: [{key: zone, operator: In, values: ["
	got := inject(t, pod(t, "role=login; min-gpus=2", requiring(zone+"a]}]}, {}, "+zone+"b]}]}")), "")
	// The empty term matches no node, and would match many if it got one.
	expect.Equal(t, "the result", describe(got), "{zone=a,gpu.count>1} {} {zone=b,gpu.count>1}")
}
