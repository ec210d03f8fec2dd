package webhook_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/test/expect"
)

const worker = "role=worker; config=c"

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
		after := inject(t, pod(t, worker+"; container=main"+c.annotations, "containers: [{name: other}, {name: main, "+c.container+"}]"), "")
		expect.Equal(t, "the result", envNames(after.Spec.Containers[1]), c.want)
		expect.Equal(t, "the result", envNames(after.Spec.Containers[0]), "")
		expect.Equal(t, "the gate waits for them", strings.Contains(after.gateArgs(), "--node-facts=/slurmgate/facts"), c.want != "")
	}
	expect.Contains(t, denial(t, pod(t, worker+"; node-facts=yes", plain), ""), `slurm.node-facts: "yes" is not known`, "use true, false")
}

func TestAContainersOwnFactStays(t *testing.T) {
	after := inject(t, pod(t, worker, "containers: [{name: main, env: [{name: SLURMGATE_GRES, value: mine}]}]"), "")
	expect.Equal(t, "the result", envNames(after.Spec.Containers[0]), "FEATURES NODE_CONF GRES")
	expect.Contains(t, after.warnings, "sets SLURMGATE_GRES itself")
}

func TestAStatefulSetsWorkerWithFactsIsToldToManageItsNode(t *testing.T) {
	for _, c := range []struct {
		owner, annotations string
		warned             bool
	}{
		{"StatefulSet", "; node-facts=true", true},
		{"StatefulSet", "; node-facts=true; manage-node=true; munge-secret=k", false},
		{"StatefulSet", "; node-facts=true; manage-node=false", false},
		{"StatefulSet", "", false},
		{"ReplicaSet", "; node-facts=true", false},
	} {
		owned := strings.Replace(string(pod(t, worker+c.annotations, plain)), `{"annotations"`, fmt.Sprintf(`{"ownerReferences":[{"kind":%q}],"annotations"`, c.owner), 1)
		expect.Equal(t, c.owner+c.annotations, strings.Contains(inject(t, []byte(owned), "").warnings, "set slurm.manage-node"), c.warned)
	}
}

func TestTheGateIsToldOfAWorkersGPUs(t *testing.T) {
	const spec = "containers: [{name: main, resources: {limits: {amd.com/gpu: 1}}}]"
	expect.Contains(t, inject(t, pod(t, worker, spec), "").gateArgs(), "--gpus")
	for _, original := range [][]byte{pod(t, worker, plain), pod(t, "role=login; config=c", spec)} {
		expect.Equal(t, "--gpus", strings.Contains(inject(t, original, "").gateArgs(), "--gpus"), false)
	}
}

func TestMungedRunsFromThePodsImageAndOnlyItHasTheKey(t *testing.T) {
	after := inject(t, pod(t, worker+"; munge-secret=key", "initContainers: [{name: own}]\n"+plain), "")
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

func TestTheNodeIsManagedWithTheSlurmContainersView(t *testing.T) {
	after := inject(t, pod(t, worker+"; munge-secret=key; manage-node=true; timeout=1m; commands-image=a; commands-dir=/opt/a",
		`initContainers: [{name: own}]
containers: [{name: main, image: slurm, args: [$(SLURMGATE_GRES)], env: [{name: A}], volumeMounts: [{name: v, mountPath: /v, mountPropagation: Bidirectional}]}]`), "")
	expect.Equal(t, "the result", after.initNames(), "init-slurm slurm-commands munged own slurm-clear-node slurm-keep-node")
	expect.Equal(t, "--install", strings.Count(after.gateArgs(), "--install"), 1)
	clearer, keeper := after.init("slurm-clear-node"), after.init("slurm-keep-node")
	expect.Equal(t, "the result", strings.Join(clearer.Command, " "), "/slurmgate/bin/slurmgate-gate clear-node --state-dir=/slurmgate/node --timeout=1m0s")
	expect.Equal(t, "only the second is a sidecar", clearer.RestartPolicy == nil && keeper.RestartPolicy != nil, true)
	for _, c := range []corev1.Container{clearer, keeper} {
		expect.Equal(t, "the result", c.Image+" "+envNames(c), "slurm "+envNames(after.Spec.Containers[0])+" POD_NAMESPACE POD_NAME POD_UID POD_IP POD_NODE")
		expect.Contains(t, mounts(c), mounts(after.Spec.Containers[0]))
		expect.Equal(t, "propagation", c.VolumeMounts[0].MountPropagation, nil)
		expect.Equal(t, "the user, which must stay the image's", c.SecurityContext.RunAsUser, nil)
	}
	expect.Equal(t, "the result", after.warnings, "")
	expect.Contains(t, inject(t, pod(t, worker+"; manage-node=true", plain), "").warnings, "munged must be up by then")
}

func TestSlurmdsOptionsReachScontrol(t *testing.T) {
	for container, want := range map[string]string{
		"command: [slurmd, -Z, -N, $(NODE)]":                   "--name=$(NODE)",
		"command: [slurmd, -DZN, n1]":                          "--name=n1",
		"args: [-Nn1, -f, /opt/slurm.conf]":                    "--name=n1 SLURM_CONF=/opt/slurm.conf",
		"command: [/usr/sbin/slurmd, --conf-server=ctl:1]":     "SLURM_CONF_SERVER=ctl:1",
		"command: [wrap, -f, x, slurmd, --conf-server, ctl]":   "SLURM_CONF_SERVER=ctl",
		"command: [sh, -c, 'slurmd -N n1'], args: [-N, wrong]": "",
	} {
		keeper := inject(t, pod(t, worker+"; manage-node=true", "containers: [{name: main, "+container+"}]"), "").init("slurm-keep-node")
		got := keeper.Command[3:]
		for _, variable := range keeper.Env {
			if variable.ValueFrom == nil {
				got = append(got, variable.Name+"="+variable.Value)
			}
		}
		expect.Equal(t, container, strings.Join(got, " "), want)
	}
}
