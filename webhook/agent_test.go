package webhook_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/test/expect"
)

const (
	gateProgram = "/slurmgate/bin/slurmgate-gate "
	stateFlags  = " --state-dir=/slurmgate/node --grace=30s"
	byDefault   = " --drain-timeout=8760h0m0s --manage-node"
	yearOfGrace = 365*24*3600 + 30

	safeToEvict, doNotDisrupt, replaced = "cluster-autoscaler.kubernetes.io/safe-to-evict", "karpenter.sh/do-not-disrupt", "slurmgate.io/replaced"
)

// lines returns a container's command and exec hooks, without the path of the gate's program.
func lines(c corev1.Container) (command, postStart, preStop string) {
	join := func(words []string) string { return strings.TrimPrefix(strings.Join(words, " "), gateProgram) }
	of := func(hook *corev1.LifecycleHandler) string {
		if hook == nil || hook.Exec == nil {
			return ""
		}
		return join(hook.Exec.Command)
	}
	if c.Lifecycle != nil {
		postStart, preStop = of(c.Lifecycle.PostStart), of(c.Lifecycle.PreStop)
	}
	return join(c.Command), postStart, preStop
}

func expectLines(t *testing.T, c corev1.Container, wantCommand, wantPostStart, wantPreStop string) {
	t.Helper()
	command, postStart, preStop := lines(c)
	expect.Equal(t, "the command of "+c.Name, command, wantCommand)
	expect.Equal(t, "the postStart hook of "+c.Name, postStart, wantPostStart)
	expect.Equal(t, "the preStop hook of "+c.Name, preStop, wantPreStop)
}

// annotated gives a Pod an annotation that is not slurmgate's.
func annotated(original []byte, key, value string) []byte {
	return []byte(strings.Replace(string(original), `"annotations":{`, fmt.Sprintf(`"annotations":{%q:%q,`, key, value), 1))
}

func (p injected) marks() map[string]string {
	marks := maps.Clone(p.Annotations)
	maps.DeleteFunc(marks, func(key, _ string) bool { return strings.HasPrefix(key, "slurm.") || key == localVolumes })
	return marks
}

func TestAWorkerIsProtectedUnlessItOptsOut(t *testing.T) {
	for name, c := range map[string]struct {
		annotations, flags string
		drains             bool
	}{
		"by default":          {"", byDefault, true},
		"with empty values":   {"; drain-timeout= ; manage-node=", byDefault, true},
		"without the record":  {"; manage-node=false", " --drain-timeout=8760h0m0s", true},
		"without the drain":   {"; drain-timeout=0", " --manage-node", false},
		"with a time of zero": {"; drain-timeout= 0s", " --manage-node", false},
		"with no days":        {"; drain-timeout=0d", " --manage-node", false},
	} {
		t.Run(name, func(t *testing.T) {
			after := inject(t, pod(t, worker+"; munge-secret=key"+c.annotations, slurmd("livenessProbe: {tcpSocket: {port: 1}}")), "")
			preStop, grace, probeGrace, marks := "", "null", "null", "{}"
			if c.drains {
				preStop, grace, probeGrace = "drain-node"+stateFlags+c.flags, fmt.Sprint(yearOfGrace), "30"
				marks = fmt.Sprintf("{%s: 'false', %s: 'true', %s: '{}'}", safeToEvict, doNotDisrupt, replaced)
			}
			main := after.Spec.Containers[0]
			expectLines(t, main, "agent"+stateFlags+c.flags+" -- slurmd -DZ", "", preStop)
			same(t, main.StartupProbe, "{periodSeconds: 1, "+check+"}")
			same(t, main.LivenessProbe.TerminationGracePeriodSeconds, probeGrace)
			same(t, main.Env, podVariables)
			same(t, after.Spec.TerminationGracePeriodSeconds, grace)
			same(t, after.marks(), marks)
			expect.Equal(t, "the init containers", after.initNames(), "init-slurm munged")
			expect.Equal(t, "the warnings", after.warnings+after.entrypointWarning, "")
		})
	}
}

// expectNoAgent checks that a Pod has nothing of the agent.
func expectNoAgent(t *testing.T, after injected) {
	t.Helper()
	for _, part := range []string{"--state-dir", "slurmgate-node", "terminationGracePeriodSeconds", "SLURMGATE_POD_", "LD_PRELOAD", safeToEvict + `"`, doNotDisrupt, replaced} {
		expect.Equal(t, "the Pod has "+part, strings.Contains(string(after.raw), part), false)
	}
}

func TestAPodThatIsNoWorkerOrOptsOutOfBothHasNoAgent(t *testing.T) {
	for _, annotations := range []string{worker + optedOut, "config=c; role=login; drain-timeout=0", "config=c; role=controller", "config=c; role=rest", "role=accounting"} {
		t.Run(annotations, func(t *testing.T) {
			after := inject(t, pod(t, annotations, "containers: [{name: slurm, image: slurm, livenessProbe: {}}, {name: other, command: [sleep, infinity]}]"), "")
			expectNoAgent(t, after)
			expect.Equal(t, "the warnings", after.warnings+after.entrypointWarning, "")
		})
	}
}

func TestAPodsOwnEvictionMarksStay(t *testing.T) {
	for _, own := range []string{"true", "false", ""} {
		t.Run("safe-to-evict="+own, func(t *testing.T) {
			after := inject(t, annotated(pod(t, worker, slurmd("")), safeToEvict, own), "")
			same(t, after.marks(), fmt.Sprintf(`{%s: %q, %s: 'true', %s: '{%[1]q:%[2]q}'}`, safeToEvict, own, doNotDisrupt, replaced))
		})
	}
}

func TestTheAgentRunsBesideWhatItCannotRunInFrontOf(t *testing.T) {
	for _, command := range []string{"", "/sbin/init", "/init", "/usr/lib/systemd/systemd", "s6-svscan"} {
		t.Run("command="+command, func(t *testing.T) {
			after := inject(t, pod(t, worker, slurmContainer("command: ["+command+"]")), "")
			main, flags := after.Spec.Containers[0], stateFlags+" --attached"+byDefault
			expectLines(t, main, command, "attach"+flags, "drain-node"+flags)
			same(t, main.Env, podVariables+"\n- {name: LD_PRELOAD, value: /slurmgate/bin/libslurmgate-clone.so}")
			same(t, main.StartupProbe, "{periodSeconds: 1, "+check+"}")
			expect.Contains(t, after.entrypointWarning, "the container main", "a crash of slurmd may end its jobs", "such as /slurmgate/bin/run-slurmd")
			after.warned(t)
		})
	}
}

func TestAContainersOwnPreloadIsNotSetTwice(t *testing.T) {
	for own, warning := range map[string]string{
		"/a.so": "add /slurmgate/bin/libslurmgate-clone.so to that variable",
		"/a.so:/slurmgate/bin/libslurmgate-clone.so": "",
	} {
		t.Run(own, func(t *testing.T) {
			after := inject(t, pod(t, worker, slurmContainer("env: [{name: LD_PRELOAD, value: '"+own+"'}]")), "")
			same(t, after.Spec.Containers[0].Env, podVariables+"\n- {name: LD_PRELOAD, value: '"+own+"'}")
			after.warned(t, warning)
		})
	}
}

// ownHooks has each kind of hook, and what it adds to the command line of slurmgate's.
var ownHooks = map[string]struct{ hook, then string }{
	"exec":         {"exec: {command: [sh, -c, bye]}", " -- sh -c bye"},
	"sleep":        {"sleep: {seconds: 5}", " --then-sleep=5s"},
	"httpGet":      {"httpGet: {port: 80}", " --then-get=http://:80"},
	"a named port": {"httpGet: {port: web, path: 'a?b=c'}", " --then-get=http://:8080/a?b=c"},
	"a host":       {"httpGet: {scheme: HTTPS, host: '::1', port: 1, path: /100%, httpHeaders: [{name: A, value: b}]}", " --then-get=https://[::1]:1/100%25 --header=A: b"},
	"no host name": {"httpGet: {host: 'a b', port: 1}", ""},
	"tcpSocket":    {"tcpSocket: {port: 80}", ""},
}

func withHooks(hook string) string {
	return "ports: [{name: web, containerPort: 8080}], lifecycle: {postStart: {" + hook + "}, preStop: {" + hook + "}}"
}

func TestAContainersOwnHookComesAfterSlurmgates(t *testing.T) {
	for name, c := range ownHooks {
		t.Run(name, func(t *testing.T) {
			after := inject(t, pod(t, worker, fmt.Sprintf("containers: [{name: slurm, %s}, {name: other, %[1]s}]", withHooks(c.hook))), "")
			main, other, flags := after.Spec.Containers[0], after.Spec.Containers[1], stateFlags+" --attached"
			expectLines(t, main, "", "attach"+flags+byDefault+c.then, "drain-node"+flags+byDefault+c.then)
			_, _, preStop := lines(other)
			expect.Equal(t, "the other container's hook", preStop, "outlive-drain"+flags+c.then)
			expect.Equal(t, "it knows the Pod's address", envNames(other) == "POD_IP", strings.HasPrefix(c.hook, "httpGet"))
			same(t, other.Lifecycle.PostStart, c.hook)
			same(t, inject(t, pod(t, worker, slurmd(withHooks(c.hook))), "").Spec.Containers[0].Lifecycle.PostStart, c.hook)
		})
	}
}

func TestAHookOfAnUnknownKindStays(t *testing.T) {
	after := inject(t, pod(t, worker, slurmd("lifecycle: {preStop: {novelty: 1}}")), "")
	expect.Contains(t, string(after.raw), `"preStop":{"novelty":1}`)
	expectLines(t, after.Spec.Containers[0], "agent"+stateFlags+byDefault+" -- slurmd -DZ", "", "")
	after.warned(t, "the container main has a hook of a kind that slurmgate does not know")
}

func TestAWorkersOtherContainersWaitForTheDrainAndThenEnd(t *testing.T) {
	const (
		live    = "livenessProbe: {tcpSocket: {port: 1}}"
		sidecar = "restartPolicy: Always, " + live
	)
	after := inject(t, pod(t, worker+"; after=vpn", `
initContainers:
- {name: early, command: [a]}
- {name: istio-proxy, `+sidecar+`}
- {name: vpn, command: [a], `+sidecar+`}
- {name: once, command: [a]}
- {name: once-entrypoint}
- {name: sidecar, command: [a], `+sidecar+`}
containers:
- {name: slurm, command: [slurmd], `+live+`}
- {name: munged, command: [a], `+live+`}
- {name: entrypoint, `+live+`}
- {name: occupied, command: [a], volumeMounts: [{name: v, mountPath: /slurmgate/node}], `+live+`}`), "")
	const wrapped, outlive = "init" + stateFlags + " -- a", "outlive-drain" + stateFlags
	all := slices.Concat(after.Spec.InitContainers, after.Spec.Containers)
	for name, want := range map[string]struct{ command, preStop string }{
		"early": {"a", ""}, "istio-proxy": {"", ""}, "vpn": {"a", outlive + " --attached"},
		"once": {wrapped, ""}, "once-entrypoint": {"", ""}, "sidecar": {wrapped, outlive},
		"munged": {wrapped, outlive}, "entrypoint": {"", outlive + " --attached"}, "occupied": {"a", ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := all[slices.IndexFunc(all, func(c corev1.Container) bool { return c.Name == name })]
			expectLines(t, c, want.command, "", want.preStop)
			if c.LivenessProbe != nil {
				same(t, c.LivenessProbe.TerminationGracePeriodSeconds, "30")
			}
			ours := slices.DeleteFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name != "slurmgate-bin" && m.Name != "slurmgate-node" })
			if want.command == wrapped || want.preStop != "" {
				same(t, ours, "[{name: slurmgate-bin, mountPath: /slurmgate/bin, readOnly: true}, {name: slurmgate-node, mountPath: /slurmgate/node, readOnly: true}]")
			} else {
				expect.Equal(t, "its mounts for the agent", len(ours), 0)
			}
		})
	}
	after.warned(t, "the container occupied has a mount of its own at /slurmgate/node", "it stops before the worker's jobs have ended")
}

func TestAContainerWithBothProbesKeepsThem(t *testing.T) {
	const own = "tcpSocket: {port: 6818}"
	after := inject(t, pod(t, worker, slurmd("startupProbe: {"+own+"}, readinessProbe: {"+own+"}")), "")
	main := after.Spec.Containers[0]
	same(t, main.StartupProbe, "{terminationGracePeriodSeconds: 30, "+own+"}")
	same(t, main.ReadinessProbe, "{"+own+"}")
	expectLines(t, main, "agent"+stateFlags+byDefault+" -- slurmd -DZ", "", "drain-node"+stateFlags+byDefault)
}
