package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// TestAWorkerCreatedFirstRunsAJob applies the example in the worst order.
func TestAWorkerCreatedFirstRunsAJob(t *testing.T) {
	t.Parallel()
	expect.NoError(t, box.PrepareExample(t.Context()))
	n := namespace{t, sandbox.ExampleNamespace}
	example := strings.Split(n.kubectl("kustomize "+sandbox.ExampleDir), "\n---\n")
	apply := func(name string) {
		for _, document := range example {
			if strings.Contains(document, "\nmetadata:\n  name: "+name+"\n") {
				n.apply(document)
			}
		}
	}
	const pod = "gpu-worker-0"

	apply("gpu-worker")
	n.gateSays(pod, "waiting for slurm.conf: /etc/slurm/slurm.conf: the file does not exist")
	apply("slurm-conf")
	n.gateSays(pod, "waiting for the controller: controller:6817 does not resolve")
	expect.Equal(t, "the node", n.podIn(corev1.PodPending, pod).Spec.NodeName, sandbox.H100Node)

	n.kubectl("apply --kustomize=" + sandbox.ExampleDir)
	n.gateSays(pod, "the controller controller:6817 is serving")
	n.podIn(corev1.PodRunning, "login-0")
	const login = "exec login-0 --container=slurm -- "
	expect.Eventually(t, "idle=2", func() string { return n.kubectl(login + "sinfo --noheader --partition=all --format=%t=%D") })
	expect.Equal(t, "the job's output", n.kubectl(login+"srun --partition=gpu hostname"), pod)
	// A job that outlasts its start-up needs the controller to find the login Pod.
	expect.Contains(t, n.kubectl(login+"srun --nodes=2 sh -c", "sleep 0.5; echo on $(hostname)"), "on worker-0", "on "+pod)

	status := n.podIn(corev1.PodRunning, pod).Status
	for _, container := range append(status.InitContainerStatuses, status.ContainerStatuses...) {
		expect.Equal(t, "restarts of "+container.Name, container.RestartCount, 0)
	}

	// A new controller knows the dynamic nodes only from its volume.
	n.kubectl("delete pod controller-0")
	n.podIn(corev1.PodRunning, "controller-0")
	expect.Eventually(t, pod, func() string {
		output, err := n.try("", login+"sinfo --noheader --partition=gpu --format=%N")
		return fmt.Sprint(output, err)
	})
}

const (
	// A controller waits only for its configuration, which is all that these Pods need.
	configured = "slurm.role: controller"
	minimal    = `ClusterName=lab\nSlurmctldHost=ctl\n`
)

func TestFilesMountedBySubPathAreAwaitedAndArriveWhole(t *testing.T) {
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
		n.apply("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: late}\ndata: {" + step[0] + `, main: "` + minimal + `Include nodes.conf\n"}`)
		expect.Eventually(t, step[1], func() string {
			n.nudge("p")
			return n.log("p", "init-slurm")
		})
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
	n.apply(podYAML("folder", configured+", slurm.config: simple",
		"command: [cat, /etc/slurm/slurm.conf, /etc/slurm/own/own.conf], volumeMounts: [{name: own, mountPath: /etc/slurm/own}]", spec))
	n.podIn(corev1.PodSucceeded, "folder")
	expect.Contains(t, n.log("folder", "main"), "ClusterName=lab", "KillWait=5")
}

func TestCommandsAppearInAnotherImageAndTheJobEnds(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	const dir = "/usr/share/base-files"
	n.apply(podYAML("p", "slurm.role: accounting, slurm.commands-image: "+sandbox.Slurm2411.Image()+", slurm.commands-dir: "+dir,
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
	expect.Equal(t, "the message", ended.Message, "gave up after 3s waiting for slurm.conf: /etc/slurm/slurm.conf: the file does not exist")
}
