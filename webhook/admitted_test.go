package webhook_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
)

func mountedAt(path string) string { return "volumeMounts: [{name: v, mountPath: " + path + "}]" }

func TestAWorkerThatCannotHaveTheAgentIsAdmittedWithAWarning(t *testing.T) {
	for name, c := range map[string]struct{ annotations, spec, config, why string }{
		"a mount above ours":                {"", slurmd(mountedAt("/slurmgate")), "", "a mount of its own at /slurmgate,"},
		"a mount at the program":            {"", slurmd(mountedAt("/slurmgate/bin/")), "", "a mount of its own at /slurmgate/bin/,"},
		"a mount below it":                  {"", slurmd(mountedAt("/slurmgate/bin/tool")), "", "a mount of its own at /slurmgate/bin/tool,"},
		"a mount at the state":              {"", slurmContainer(mountedAt("/slurmgate/node")), "", "a mount of its own at /slurmgate/node,"},
		"run-slurmd with topology":          {"; topology=true", slurmContainer(runSlurmd + "], " + mountedAt("/slurmgate/node")), "", "a mount of its own at /slurmgate/node,"},
		"a template without the gate":       {"; template=t", slurmd(""), withTemplate("- {name: init-slurm, image: g}"), "the template t does not run the gate"},
		"a hook that is too long to repeat": {"", slurmd("lifecycle: {preStop: {exec: {command: [" + strings.Repeat("a", 1<<20) + "]}}}"), "", "over 1 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			after := inject(t, pod(t, worker+c.annotations, c.spec), c.config)
			expectNoAgent(t, after)
			expect.Equal(t, "the init containers", after.initNames(), "init-slurm")
			after.warned(t, "this worker gets no agent, so deleting it ends its jobs", c.why)
			expect.Equal(t, "the warning of an entrypoint", after.entrypointWarning, "")
			// Whoever asks for the drain must not go without it.
			expect.Contains(t, denial(t, pod(t, drained+c.annotations, c.spec), c.config), c.why)
		})
	}
}

func TestAWorkerThatTheAPIServerTakesIsStillValidWithTheAgent(t *testing.T) {
	server := apiserver.New(t, apiserver.Options{})
	server.Apply(t, "apiVersion: v1\nkind: Namespace\nmetadata: {name: restricted, labels: {pod-security.kubernetes.io/enforce: restricted}}")
	const (
		image = "image: slurm, securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}"
		probe = "{tcpSocket: {port: 1}}"
		all   = "startupProbe: " + probe + ", livenessProbe: " + probe + ", readinessProbe: " + probe
	)
	// everywhere gives the fields to each kind of container that can have them.
	everywhere := func(fields string) string {
		return fmt.Sprintf(`volumes: [{name: v, emptyDir: {}}]
initContainers: [{name: early, restartPolicy: Always, %s, %s}, {name: once, command: [a], %[1]s}, {name: sidecar, restartPolicy: Always, %[1]s, %[2]s}]
containers: [{name: slurm, %[1]s, %[2]s}, {name: other, %[1]s, %[2]s}]`, image, fields)
	}
	const keyed = worker + "; after=early; munge-secret=key"
	const signing = worker + "; auth-secret=key"
	pods := map[string][]byte{
		"a command":                 pod(t, keyed, everywhere("command: [a]")),
		"an init system":            pod(t, keyed, everywhere("command: [/sbin/init]")),
		"run-slurmd":                pod(t, keyed+"; manage-workers=true", everywhere(runSlurmd+"]")),
		"all probes":                pod(t, keyed, everywhere(all)),
		"a startup probe":           pod(t, keyed, everywhere("startupProbe: "+probe)),
		"no grace period":           pod(t, keyed, "terminationGracePeriodSeconds: 0\n"+everywhere(all)),
		"the Pod of a Job":          pod(t, keyed, "restartPolicy: Never\nactiveDeadlineSeconds: 60\n"+everywhere(all)),
		"a mount above ours":        pod(t, keyed, everywhere(mountedAt("/slurmgate"))),
		"a mount at the program":    pod(t, keyed, everywhere(mountedAt("/slurmgate/bin"))),
		"a mount at the state":      pod(t, keyed, everywhere(mountedAt("/slurmgate/node"))),
		"a mount at the socket":     pod(t, signing, everywhere(mountedAt("/run/slurmdbd"))),
		"commands at the socket":    pod(t, signing+"; commands-image=a; commands-dir=/run/slurmdbd", everywhere("")),
		"variables with our names":  pod(t, keyed, everywhere("env: [{name: SLURMGATE_POD_IP, value: a}, {name: LD_PRELOAD, value: a}]")),
		"volumes with our names":    pod(t, signing, strings.Replace(everywhere(""), "{name: v, ", "{name: slurmgate-node, emptyDir: {}}, {name: slurmgate-sign, emptyDir: {}}, {name: slurmgate-bin, ", 1)),
		"annotations near the most": annotated(pod(t, keyed, everywhere("")), "a", strings.Repeat("a", 256<<10-100)),
	}
	for name, c := range ownHooks {
		// Pod Security refuses a hook's own host, with or without slurmgate.
		if !strings.Contains(c.hook, "host:") {
			pods["a hook: "+name] = pod(t, keyed, everywhere(withHooks(c.hook)))
		}
	}
	for name, original := range pods {
		t.Run(name, func(t *testing.T) {
			p := inject(t, original, "").Pod
			// A cluster fills in the account, and this server does not.
			p.Namespace, p.Name, p.Spec.ServiceAccountName = "restricted", "p", "default"
			expect.NoError(t, server.Client.Create(t.Context(), &p, client.DryRunAll))
			expect.Equal(t, "the QoS class", p.Status.QOSClass, corev1.PodQOSBestEffort)
		})
	}
}
