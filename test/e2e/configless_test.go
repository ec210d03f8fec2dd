package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

func TestConfiglessPodsNeedOnlyTheirRoleAndKey(t *testing.T) {
	t.Parallel()
	forSuites(t, func(t *testing.T, suite sandbox.Suite) {
		if suite == sandbox.Slurm2205 {
			t.Skip("the commands of Slurm 22.05 cannot fetch a slurm.conf that has an Include, as the example's has")
		}
		s := newSite(t, "configless", suite, sandbox.H100Node)
		s.parameters = "enable_configless"
		s.start(0)
		defer s.stop()
		key := s.auth.String()
		image := "image: " + suite.Image() + ", "
		s.apply(podYAML("fetching", "slurm.role: worker, "+key,
			image+"command: [/slurmgate/bin/run-slurmd, --conf-server, controller]", affinityTo(s.machines[0])))
		s.apply(podYAML("shell", "slurm.role: login, "+key, image+"command: [sleep, inf], env: [{name: SLURM_CONF_SERVER, value: controller}]", ""))

		s.podIs("fetching", api.StateIdle)
		s.podIn(corev1.PodRunning, "shell")
		s.shell("fetching", "test ! -e /etc/slurm/slurm.conf; test -s /run/slurm/conf/slurm.conf")
		expect.Equal(t, "the node, from the login Pod", s.shell("shell", "test ! -e /etc/slurm/slurm.conf; sinfo --noheader --partition=all --nodes=fetching --format=%t"), "idle")

		running := s.startBatchJob("fetching")
		s.kubectl("delete pod fetching --wait=false")
		s.logs("fetching", "main", "reason=Jobs/Pending")
		running.complete()
		s.until(func() error {
			return unless(s.kubectl("get pods --output=name --selector=app=fetching") == "", "the drained Pod is still there")
		})
	})
}

func TestAPodKeepsItsFilesWhenTheConfigMapIsDeleted(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	defer n.kubectl("delete pods --all --wait=false")
	const sleeping, own = "command: [sleep, inf]", ", volumeMounts: [{name: conf, mountPath: /etc/slurm}]"
	named := func(name string) string { return podYAML(name, configured+", slurm.config: conf", sleeping, "") }
	n.apply(named("early"))
	n.gateSays("early", "the file does not exist")
	n.setConfig("conf", `slurm.conf: "`+minimal+`"`)
	n.podIn(corev1.PodRunning, "early")

	_, err := n.try(`{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {slurm.conf: "`+minimal+`KilWait=1"}}`, "apply -f -")
	expect.ErrorContains(t, err, "slurm.conf:3", "Running Slurm Pods use this ConfigMap")

	// The kubelet would empty the early Pod's volume, which is optional, and start the others without files.
	n.kubectl("delete configmap conf")
	n.refreshVolumes("early")
	n.apply(named("named") + "---\n" + podYAML("own", configured, sleeping+own, "volumes: [{name: conf, configMap: {name: conf}}]"))
	for _, pod := range []string{"named", "own", "early"} {
		n.podIn(corev1.PodRunning, pod)
		expect.Contains(t, n.shell(pod, "cat /etc/slurm/slurm.conf"), "ClusterName")
	}
}
