package webhook_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/test/expect"
)

const (
	worker = "role=worker; config=c"
	// optedOut leaves a worker without the agent.
	optedOut = "; drain-timeout=0; manage-node=false"
)

func envNames(c corev1.Container) string {
	var names []string
	for _, variable := range c.Env {
		names = append(names, strings.TrimPrefix(variable.Name, "SLURMGATE_"))
	}
	return strings.Join(names, " ")
}

func TestFactsGoToAContainerThatMentionsThem(t *testing.T) {
	const all = "FEATURES GRES NODE_CONF"
	for _, c := range []struct{ annotations, container, want string }{
		{"", "", ""},
		{"", "command: [slurmd, --conf, $(SLURMGATE_NODE_CONF)]", all},
		{"", "args: ['echo $SLURMGATE_GRES']", all},
		{"", "env: [{name: OPTIONS, value: $(SLURMGATE_NODE_CONF)}]", all + " OPTIONS"},
		{"; node-facts= TRUE ", "", all},
		{"; node-facts=false", "args: [$(SLURMGATE_GRES)]", ""},
	} {
		after := inject(t, pod(t, worker+optedOut+"; container=main"+c.annotations, "containers: [{name: other}, {name: main, "+c.container+"}]"), "")
		expect.Equal(t, "the result", envNames(after.Spec.Containers[1]), c.want)
		expect.Equal(t, "the result", envNames(after.Spec.Containers[0]), "")
		expect.Equal(t, "the gate waits for them", strings.Contains(after.gateArgs(), "--node-facts=/slurmgate/facts"), c.want != "")
	}
	expect.Contains(t, denial(t, pod(t, worker+"; node-facts=yes", plain), ""), `slurm.node-facts: "yes" is not known`, "use true, false")
}

func TestAContainersOwnFactStays(t *testing.T) {
	after := inject(t, pod(t, worker+optedOut, "containers: [{name: main, env: [{name: SLURMGATE_GRES, value: mine}]}]"), "")
	expect.Equal(t, "the result", envNames(after.Spec.Containers[0]), "FEATURES NODE_CONF GRES")
	expect.Contains(t, after.warnings, "sets SLURMGATE_GRES itself")
}

func TestTheGateIsToldOfAWorkersGPUs(t *testing.T) {
	const spec = "containers: [{name: main, resources: {limits: {amd.com/gpu: 1}}}]"
	expect.Contains(t, inject(t, pod(t, worker, spec), "").gateArgs(), "--gpus")
	for _, original := range [][]byte{pod(t, worker, plain), pod(t, "role=login; config=c", spec)} {
		expect.Equal(t, "--gpus", strings.Contains(inject(t, original, "").gateArgs(), "--gpus"), false)
	}
}

func TestMungedRunsFromThePodsImageAndOnlyItHasTheKey(t *testing.T) {
	after := inject(t, pod(t, worker+optedOut+"; munge-secret=key", "initContainers: [{name: own}]\n"+plain), "")
	expect.Equal(t, "the result", after.initNames(), "init-slurm munged own")
	munged := after.init("munged")
	expect.Equal(t, "the result", munged.Image+" "+string(*munged.RestartPolicy), "slurm Always")
	expect.Equal(t, "the result", mounts(munged), "slurmgate-munge-key:/slurmgate/munge-key slurmgate-munge-socket:/run/munge")
	for _, c := range []corev1.Container{after.init("own"), after.Spec.Containers[0]} {
		expect.Equal(t, "the result", mounts(c), "slurmgate-config:/etc/slurm slurmgate-munge-socket:/run/munge")
	}
}

func TestMungedIsTheGatesUser(t *testing.T) {
	ownUser := withTemplate("- {name: init-slurm, image: g, args: {{ .GateArgs }}, securityContext: {runAsUser: 7}}")
	for _, c := range []struct{ annotations, spec, config, want string }{
		{"", plain, "", "65532"},
		{"", "containers: [{name: main, securityContext: {runAsUser: 0}}]", "", "0"},
		{"", "securityContext: {runAsUser: 9}\n" + plain, "", "the Pod's"},
		{"; template=t", "securityContext: {runAsUser: 0}\n" + plain, ownUser, "7"},
	} {
		after := inject(t, pod(t, worker+"; munge-secret=key"+c.annotations, c.spec), c.config)
		for _, name := range []string{"init-slurm", "munged"} {
			user := "the Pod's"
			if id := after.init(name).SecurityContext.RunAsUser; id != nil {
				user = fmt.Sprint(*id)
			}
			expect.Equal(t, name+" in "+c.spec, user, c.want)
		}
	}
}

func TestASidecarTakesASmallShareOfWhatTheSlurmContainerSets(t *testing.T) {
	for _, c := range []struct{ spec, config, want string }{
		{plain, "", "{}"},
		{"containers: [{name: main, resources: {requests: {cpu: 8}, limits: {memory: 1Ti}}}]", "", "{requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 64Mi}}"},
		{plain, "sidecarResources: {limits: {cpu: 1}}", "{limits: {cpu: 1}}"},
		{"resources: {limits: {cpu: 1}}\n" + plain, "sidecarResources: {limits: {cpu: 2}}", "{}"},
	} {
		same(t, inject(t, pod(t, worker+"; munge-secret=key", c.spec), c.config).init("munged").Resources, c.want)
	}
}

func TestASecondMungedIsRefused(t *testing.T) {
	for spec, want := range map[string]string{
		"containers: [{name: main, volumeMounts: [{name: v, mountPath: /var/run/munge/}]}]":           "a mount of its own in /var/run/munge",
		"containers: [{name: main, volumeMounts: [{name: v, mountPath: /run/munge/munge.socket.2}]}]": "a mount of its own in /run/munge",
		"containers: [{name: main}, {name: munged}]":                                                  "a container named munged",
	} {
		expect.Contains(t, denial(t, pod(t, worker+"; munge-secret=key", spec), ""), want)
	}
	expect.Contains(t, denial(t, pod(t, worker+"; munge-secret=My Key", plain), ""), `"My Key" cannot be a Secret's name`)
}

func TestTheWorkerControllerHasTheSlurmContainersView(t *testing.T) {
	after := inject(t, pod(t, manager+"; commands-image=a; commands-dir=/opt/a",
		`initContainers: [{name: own}]
containers: [{name: main, image: slurm, args: [$(SLURMGATE_GRES)], env: [{name: A}], volumeMounts: [{name: v, mountPath: /v, mountPropagation: Bidirectional}]}]`), "")
	expect.Contains(t, after.initNames(), "init-slurm slurm-commands munged own ")
	expect.Equal(t, "--install", strings.Count(after.gateArgs(), "--install"), 1)
	c := after.init("slurm-workers")
	expect.Equal(t, "the image and the variables", c.Image+" "+envNames(c), "slurm "+envNames(after.Spec.Containers[0])+" POD_NAME")
	expect.Contains(t, mounts(c), mounts(after.Spec.Containers[0]))
	expect.Equal(t, "propagation", c.VolumeMounts[0].MountPropagation, nil)
	expect.Equal(t, "the user, which must stay the image's", c.SecurityContext.RunAsUser, nil)
	expect.Equal(t, "the warnings", after.warnings, "")
	expect.Contains(t, inject(t, pod(t, "role=controller; config=c; manage-workers=true", plain), "").warnings, "munged must be up by then")
}

func TestSlurmdsOptionsReachScontrol(t *testing.T) {
	for container, want := range map[string]string{
		"args: [-Nn1, -f, /opt/slurm.conf]":                  "SLURM_CONF=/opt/slurm.conf",
		"command: [/usr/sbin/slurmd, --conf-server=ctl:1]":   "SLURM_CONF_SERVER=ctl:1",
		"command: [wrap, -f, x, slurmd, --conf-server, ctl]": "SLURM_CONF_SERVER=ctl",
	} {
		t.Run(container, func(t *testing.T) {
			after := inject(t, pod(t, worker+"; manage-workers=true", "containers: [{name: main, "+container+"}]"), "")
			expect.Equal(t, "the variables", slurmVariables(after.init("slurm-workers")), want)
		})
	}
}

func TestMungedBesideADaemonThatServesAllHasItsCPUAndItsQoSClass(t *testing.T) {
	for name, c := range map[string]struct{ role, resources, config, want string }{
		"guaranteed":         {"controller", "limits: {cpu: 8, memory: 1Gi}", "", "{requests: {cpu: 1, memory: 64Mi}, limits: {cpu: 1, memory: 64Mi}}"},
		"less than a core":   {"accounting", "limits: {cpu: 500m, memory: 1Gi}", "", "{requests: {cpu: 500m, memory: 64Mi}, limits: {cpu: 500m, memory: 64Mi}}"},
		"burstable":          {"controller", "requests: {cpu: 1}, limits: {cpu: 3}", "", "{requests: {cpu: 334m}, limits: {cpu: 1}}"},
		"no limit":           {"controller", "requests: {cpu: 4}", "", "{requests: {cpu: 100m}}"},
		"best effort":        {"controller", "", "", "{}"},
		"an admin's figures": {"controller", "limits: {cpu: 8}", "sidecarResources: {limits: {cpu: 2}}", "{limits: {cpu: 2}}"},
		"a worker":           {"worker", "limits: {cpu: 8}", "", "{requests: {cpu: 100m}, limits: {cpu: 100m}}"},
	} {
		t.Run(name, func(t *testing.T) {
			same(t, inject(t, pod(t, "munge-secret=key; role="+c.role, slurmContainer("resources: {"+c.resources+"}")), c.config).init("munged").Resources, c.want)
		})
	}
}
