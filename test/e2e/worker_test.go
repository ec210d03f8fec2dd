package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/test/expect"
)

const (
	// A controller waits only for its configuration, which is all that these Pods need.
	configured = "slurm.role: controller"
	minimal    = `ClusterName=lab\nSlurmctldHost=ctl\n`
)

func TestFilesMountedBySubPathAreAwaitedAndArriveComplete(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.apply(podYAML("p", configured, `command: [cat, /etc/slurm/slurm.conf, /etc/slurm/nodes.conf], volumeMounts: [
    {name: conf, mountPath: /etc/slurm/slurm.conf, subPath: main}, {name: conf, mountPath: /etc/slurm/nodes.conf, subPath: nodes}]`,
		"restartPolicy: Never\nvolumes: [{name: conf, configMap: {name: late, defaultMode: 0400}}]"))
	n.gateSays("p", "the file does not exist")
	for _, step := range [][2]string{
		{"ready: 'false'", `ready reads "false"`},
		{"ready: 'true'", `slurm.conf:3: the included file "/etc/slurm/nodes.conf" does not exist`},
		{"nodes: NodeName=n1", "open after"},
	} {
		n.setConfig("late", step[0]+`, main: "`+minimal+`Include nodes.conf\n"`)
		n.gateSays("p", step[1])
	}
	n.podIn(corev1.PodSucceeded, "p")
	expect.Contains(t, n.log("p", "main"), "Include nodes.conf\nNodeName=n1")
}

func TestANamedConfigMapLeavesTheContainersOwnMountsWorking(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.apply(`kind: ConfigMap
apiVersion: v1
metadata: {name: conf}
data: {slurm.conf: "` + minimal + `Include own.conf\n", cgroup.conf: "CgroupPlugin=disabled\n"}`)
	n.kubectl("create secret generic own --from-literal=own.conf=KillWait=5")
	const spec = "restartPolicy: Never\nvolumes: [{name: own, secret: {secretName: own}}]"
	n.apply(podYAML("file", configured+", slurm.config: conf",
		"command: [sh, -c, 'cat /etc/slurm/*'], volumeMounts: [{name: own, mountPath: /etc/slurm/own.conf, subPath: own.conf}]", spec))
	n.podIn(corev1.PodSucceeded, "file")
	expect.Contains(t, n.log("file", "main"), "ClusterName=lab", "CgroupPlugin=disabled", "KillWait=5")

	n.kubectl(`create configmap simple --from-literal`, "slurm.conf=ClusterName=lab\nSlurmctldHost=ctl\nInclude own/own.conf\n")
	n.apply(podYAML("directory", configured+", slurm.config: simple",
		"command: [cat, /etc/slurm/slurm.conf, /etc/slurm/own/own.conf], volumeMounts: [{name: own, mountPath: /etc/slurm/own}]", spec))
	n.podIn(corev1.PodSucceeded, "directory")
	expect.Contains(t, n.log("directory", "main"), "ClusterName=lab", "KillWait=5")
}

func TestCommandsAppearInAnotherImageAndTheJobEnds(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	const dir = "/usr/share/base-files"
	n.apply(podYAML("p", "slurm.role: accounting, slurm.commands-image: "+mainSuite.Image()+", slurm.commands-dir: "+dir,
		"command: [cat, "+dir+"/motd]", "restartPolicy: Never\nsecurityContext: {runAsNonRoot: true, runAsUser: 1000}"))
	n.podIn(corev1.PodSucceeded, "p")
	expect.Contains(t, n.log("p", "main"), "Debian GNU/Linux")
}

func TestAtItsTimeLimitThePodFailsWithTheReason(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.apply(podYAML("p", "slurm.role: login, slurm.config: absent, slurm.timeout: 3s", "", "restartPolicy: Never"))
	ended := n.podIn(corev1.PodFailed, "p").Status.InitContainerStatuses[0].State.Terminated
	expect.Equal(t, "the exit code", ended.ExitCode, 1)
	expect.Equal(t, "the message", ended.Message, "gave up after 3s waiting for slurm.conf: /etc/slurm/slurm.conf: the file does not exist [reason=Config/Missing target=/etc/slurm/slurm.conf]")
}

func TestAMungeSecretIsAwaitedInARestrictedNamespace(t *testing.T) {
	t.Parallel()
	n := newNamespace(t, "pod-security.kubernetes.io/enforce=restricted")
	n.apply(podYAML("p", "slurm.role: accounting, slurm.munge-secret: late",
		"image: "+mainSuite.Image()+", command: [sh, -c, 'munge -s hello | unmunge'], securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}",
		"restartPolicy: Never\nsecurityContext: {runAsNonRoot: true, runAsUser: 54321, seccompProfile: {type: RuntimeDefault}}"))
	n.gateSays("p", "waiting for the munge key: its Secret does not exist")
	n.kubectl("create secret generic late --from-literal=any-name=" + strings.Repeat("k", 32))
	// The relay may not watch Secrets.
	expect.Eventually(t, "open after", func() string {
		n.refreshVolumes("p")
		return n.log("p", "init-slurm")
	})
	n.podIn(corev1.PodSucceeded, "p")
	expect.Contains(t, n.log("p", "main"), "Success", "hello")
}
