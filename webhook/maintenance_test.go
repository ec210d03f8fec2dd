package webhook_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
)

const (
	drained = worker + "; drain-timeout=1h"
	manager = "role=controller; config=c; munge-secret=key; manage-workers=true"
	hook    = "/slurmgate/bin/slurmgate-gate drain-node --state-dir=/slurmgate/node "
	check   = "exec: {command: [/slurmgate/bin/slurmgate-gate, check-node, --state-dir=/slurmgate/node]}, timeoutSeconds: 30, failureThreshold: 2147483647"

	podVariables = `
- {name: SLURMGATE_POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
- {name: SLURMGATE_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
- {name: SLURMGATE_POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
- {name: SLURMGATE_POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
- {name: SLURMGATE_POD_NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
- {name: SLURMGATE_REQUEST_MILLICPU, valueFrom: {resourceFieldRef: {resource: requests.cpu, divisor: 1m}}}
- {name: SLURMGATE_REQUEST_MEMORY, valueFrom: {resourceFieldRef: {resource: requests.memory, divisor: "1"}}}`
)

func slurmContainer(fields string) string {
	return "containers: [{name: main, image: slurm, " + fields + "}]"
}

// slurmd is a Slurm container that the agent can run in front of.
func slurmd(fields string) string { return slurmContainer("command: [slurmd, -DZ], " + fields) }

func (p injected) preStop() string {
	return strings.Join(p.Spec.Containers[0].Lifecycle.PreStop.Exec.Command, " ")
}

func TestADrainTimeoutAsPeopleTypeIt(t *testing.T) {
	for value, want := range map[string]struct {
		timeout string
		grace   int64
	}{
		"24h": {"24h0m0s", 86430}, " 90m ": {"1h30m0s", 5430}, "1h30m": {"1h30m0s", 5430}, "600": {"10m0s", 630},
		"7d": {"168h0m0s", 604830}, "2D": {"48h0m0s", 172830}, "365d": {"8760h0m0s", 31536030}, "1.5s": {"1.5s", 32},
	} {
		t.Run(value, func(t *testing.T) {
			after := inject(t, pod(t, worker+"; drain-timeout="+value, slurmd("")), "")
			expect.Equal(t, "the hook", after.preStop(), hook+"--grace=30s --drain-timeout="+want.timeout+" --manage-node")
			expect.Equal(t, "the grace period", *after.Spec.TerminationGracePeriodSeconds, want.grace)
		})
	}
	for _, value := range []string{"-1h", "true", "1-00:00:00", "1.5d", "1d12h", "366d", "500ms", "d"} {
		t.Run(value, func(t *testing.T) {
			expect.Contains(t, denial(t, pod(t, worker+"; drain-timeout="+value, plain), ""), fmt.Sprintf("slurm.drain-timeout: %q", value), "like 90m, 24h or 7d")
		})
	}
}

func TestABudgetAsPeopleTypeIt(t *testing.T) {
	for _, value := range []string{"1", " 2 ", "25%", "25 %", "100%"} {
		t.Run(value, func(t *testing.T) {
			expect.Equal(t, "the warnings", inject(t, pod(t, worker+"; max-unavailable="+value, plain), "").warnings, "")
		})
	}
	for _, value := range []string{"0", "0%", "-1", "101%", "0.5", "all", "%", "99999999999"} {
		t.Run(value, func(t *testing.T) {
			expect.Contains(t, denial(t, pod(t, worker+"; max-unavailable="+value, plain), ""), fmt.Sprintf("slurm.max-unavailable: %q", value), "like 2 or 25%")
		})
	}
}

func TestAWorkersAnnotationsAreIgnoredOnAnotherRole(t *testing.T) {
	after := inject(t, pod(t, "role=rest; config=c; drain-timeout=1h; max-unavailable=1", plain), "")
	expect.Contains(t, after.warnings, "slurm.drain-timeout is ignored: the role rest", "slurm.max-unavailable is ignored: the role rest")
	expect.Equal(t, "the hook", after.Spec.Containers[0].Lifecycle, nil)
	expect.Equal(t, "the grace period", after.Spec.TerminationGracePeriodSeconds, nil)
}

func TestAPodsOwnGracePeriodComesAfterTheDrain(t *testing.T) {
	for own, c := range map[string]struct {
		flag          string
		grace, probes int64
	}{
		"null": {"30s", 3630, 30}, "120": {"120s", 3720, 120}, "0": {"2s", 3600, 1}, "-1": {"2s", 3600, 1},
		"9223372036854775807": {"2147483647s", 2147487247, 2147483647},
	} {
		t.Run(own, func(t *testing.T) {
			after := inject(t, pod(t, drained, "terminationGracePeriodSeconds: "+own+"\n"+slurmd("livenessProbe: {tcpSocket: {port: 1}}")), "")
			expect.Equal(t, "the hook", after.preStop(), hook+"--grace="+c.flag+" --drain-timeout=1h0m0s --manage-node")
			expect.Equal(t, "the grace period", *after.Spec.TerminationGracePeriodSeconds, c.grace)
			same(t, after.Spec.Containers[0].LivenessProbe.TerminationGracePeriodSeconds, fmt.Sprint(c.probes))
		})
	}
}

func TestAPodsOwnProbesStayAndKeepTheirShortGracePeriod(t *testing.T) {
	const own = "tcpSocket: {port: 6818}"
	main := inject(t, pod(t, drained, slurmContainer("startupProbe: {"+own+"}, livenessProbe: {"+own+", terminationGracePeriodSeconds: 7}")), "").Spec.Containers[0]
	same(t, main.StartupProbe, "{terminationGracePeriodSeconds: 30, "+own+"}")
	same(t, main.LivenessProbe, "{terminationGracePeriodSeconds: 7, "+own+"}")
	same(t, main.ReadinessProbe, "{periodSeconds: 30, "+check+"}")

	main = inject(t, pod(t, drained, slurmContainer("readinessProbe: {"+own+"}, livenessProbe: {"+own+"}")), "").Spec.Containers[0]
	same(t, main.StartupProbe, "{periodSeconds: 1, "+check+"}")
	same(t, main.LivenessProbe, "{terminationGracePeriodSeconds: 30, "+own+"}")
	same(t, main.ReadinessProbe, "{"+own+"}")
}

func TestWhatTheDrainOrTheControllerCannotWorkWithIsDenied(t *testing.T) {
	for name, c := range map[string]struct{ annotations, spec, config, want string }{
		"a mount":          {drained, slurmContainer("volumeMounts: [{name: v, mountPath: /slurmgate}]"), "", "a mount of its own at /slurmgate"},
		"no switch":        {worker + "; manage-workers=yes", plain, "", `slurm.manage-workers: "yes" is not known`},
		"slurmdbd":         {"role=accounting; manage-workers=true", plain, "", "put it on the controller or on a login Pod"},
		"a taken name":     {manager, "containers: [{name: main}, {name: slurm-workers}]", "", "a container named slurm-workers"},
		"a renamed gate":   {manager, plain, "image: example.com/gate:1", "set workerController.image"},
		"a gate by digest": {manager, plain, "image: example.com/slurmgate-gate@sha256:" + strings.Repeat("0", 64), "set workerController.image"},
	} {
		t.Run(name, func(t *testing.T) { expect.Contains(t, denial(t, pod(t, c.annotations, c.spec), c.config), c.want) })
	}
}

func TestTheWorkerControllerRunsInTheSlurmImageAndOnlyItHasTheToken(t *testing.T) {
	const token = "/var/run/secrets/kubernetes.io/serviceaccount"
	after := inject(t, pod(t, manager, "automountServiceAccountToken: false\n"+slurmContainer("env: [{name: KUBECONFIG, value: /k}, {name: A}]")), "")
	sidecar := after.init("slurm-workers")
	expect.Equal(t, "the image and the policy", sidecar.Image+" "+string(*sidecar.RestartPolicy), "slurm Always")
	expect.Equal(t, "the command", strings.Join(sidecar.Command, " "), "/slurmgate/bin/slurmgate-gate supervise /slurmgate/bin/slurmgate serve workers --metrics-bind-address=:6816"+follows)
	expect.Equal(t, "the variables", envNames(sidecar), "A POD_NAME")
	expect.Equal(t, "it has no probe that could make its Pod unready", sidecar.StartupProbe == nil && sidecar.ReadinessProbe == nil, true)
	expect.Contains(t, mounts(sidecar), mounts(after.Spec.Containers[0]))
	for _, c := range slices.Concat(after.Spec.InitContainers, after.Spec.Containers) {
		expect.Equal(t, c.Name+" has the token", strings.Contains(mounts(c), token), c.Name == sidecar.Name || c.Name == "slurm-copy-workers")
	}

	automounted := inject(t, pod(t, manager, slurmContainer("volumeMounts: [{name: kube-api-access, mountPath: "+token+"}]")), "")
	expect.Equal(t, "the tokens, where Kubernetes has mounted one", strings.Count(mounts(automounted.init("slurm-workers")), token), 1)
	expect.Equal(t, "switched off", inject(t, pod(t, "role=controller; config=c; manage-workers= False ", plain), "").initNames(), "init-slurm slurm-upgrade")
}

func TestTheWorkerControllersProgramComesFromTheImageBesideTheGates(t *testing.T) {
	for config, want := range map[string]string{
		"image: slurmgate-gate":                                       "slurmgate",
		"image: example.com:5000/a/slurmgate-gate:v2":                 "example.com:5000/a/slurmgate:v2",
		"image: gate\nworkerController: {image: ' example.com/sg:1'}": "example.com/sg:1",
	} {
		t.Run(config, func(t *testing.T) {
			expect.Equal(t, "the image", inject(t, pod(t, manager, plain), config).init("slurm-copy-workers").Image, want)
		})
	}
}

func TestTheWorkerControllerHasResourcesOfItsOwn(t *testing.T) {
	limited := pod(t, manager, slurmContainer("resources: {limits: {memory: 8Gi}}"))
	same(t, inject(t, limited, "sidecarResources: {limits: {cpu: 1}}").init("slurm-workers").Resources, "{requests: {memory: 512Mi}, limits: {memory: 512Mi}}")
	same(t, inject(t, limited, "workerController: {resources: {limits: {memory: 1Gi}}}").init("slurm-workers").Resources, "{limits: {memory: 1Gi}}")
}

func TestARestrictedPodStaysValidAndRestricted(t *testing.T) {
	server := apiserver.New(t, apiserver.Options{})
	server.Apply(t, "apiVersion: v1\nkind: Namespace\nmetadata: {name: restricted, labels: {pod-security.kubernetes.io/enforce: restricted}}")
	create := func(p corev1.Pod) error {
		// A cluster fills in the account, and this server does not.
		p.Namespace, p.Name, p.Spec.ServiceAccountName = "restricted", "p", "default"
		return server.Client.Create(t.Context(), &p, client.DryRunAll)
	}
	expect.ErrorContains(t, create(inject(t, pod(t, drained, plain), "").Pod), "violates PodSecurity")
	const restricted = "securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}"
	for name, c := range map[string]struct{ annotations, fields string }{
		"a drain":        {drained, ""},
		"its own probes": {drained, ", startupProbe: {tcpSocket: {port: 1}}, livenessProbe: {tcpSocket: {port: 1}}"},
		"a controller":   {manager, ""},
		"all at once":    {drained + "; munge-secret=key; manage-node=true; manage-workers=true", ""},
	} {
		t.Run(name, func(t *testing.T) {
			expect.NoError(t, create(inject(t, pod(t, c.annotations, slurmContainer(restricted+c.fields)), "").Pod))
		})
	}
}
