package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/cli"
	"github.com/slurmgate/slurmgate/internal/cli/doctor"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// slurmgate returns all that a command printed, and its exit code.
func (n namespace) slurmgate(command string) (string, int) {
	var output strings.Builder
	args := append(strings.Fields("slurmgate "+command), "--kubeconfig", box.Kubeconfig, "-n", n.name)
	code := cli.Run(n.t.Context(), args, strings.NewReader(""), &output, &output)
	return output.String(), code
}

// explains waits until explain gives a reason, and each of the texts.
func (n namespace) explains(target, reason string, texts ...string) {
	n.t.Helper()
	wantCode := 1
	if reason == "Running" || reason == "Asleep" {
		wantCode = 0
	} else {
		texts = append(texts, "\n  fix: ")
	}
	n.until(func() error {
		output, code := n.slurmgate("explain " + target)
		for _, text := range append(texts, ": "+reason+": ") {
			if !strings.Contains(output, text) || code != wantCode {
				return fmt.Errorf("want %q and the exit code %d, got %d:\n%s", text, wantCode, code, output)
			}
		}
		return nil
	})
}

// doctorFinds waits until these checks fail, and no others.
func doctorFinds(t *testing.T, checks ...string) {
	t.Helper()
	n := namespace{t, "default"}
	n.until(func() error {
		output, code := n.slurmgate("doctor -o json")
		var results []doctor.Result
		if err := json.Unmarshal([]byte(output), &results); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		var failed []string
		for _, result := range results {
			if result.Status == doctor.Failed && result.Fix != "" {
				failed = append(failed, result.Check)
			}
		}
		return unless(fmt.Sprint(failed, code) == fmt.Sprint(checks, min(1, len(checks))), output)
	})
}

func TestExplainAPodThatIsNotInjectedOrNotScheduled(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	const role = "slurm.role: accounting, "
	cases := []struct{ annotations, container, reason, want string }{
		{"", "", "NotInjected", "it has no annotation slurm.role"},
		{"slurm.rol: worker", "", "NotInjected", `it has the annotation "slurm.rol"`},
		{role + "slurm.gpu: a100, slurm.storage: nvme", "", "Unschedulable", `slurm.gpu: "a100" rules out 3 of 3 nodes; the cluster has gpu.model=h100 (1), gpu.model=jetson-orin (1)`},
		{role + "slurm.cuda: '13'", "", "Unschedulable", "the cluster has cuda.version=11.4 (1), cuda.version=12.4 (1)"},
		{role + "slurm.network: efa", "", "Unschedulable", "the cluster has infiniband (1), roce (1)"},
		{role + "slurm.locality: edge, slurm.storage: nvme", "", "Unschedulable", "no node has them all"},
		{role + "slurm.partition: none/such", "", "Unschedulable", "among the cluster source's clusters"},
		{role + "slurm.gpu: 'true'", "resources: {requests: {cpu: 999}}", "Unschedulable", "2 of 3 nodes have the labels that it asks for, but the scheduler says"},
	}
	for i, c := range cases {
		name := fmt.Sprint("p", i)
		n.apply(podYAML(name, c.annotations, c.container, ""))
		n.explains(name, c.reason, c.want)
	}
	n.kubectl("annotate pod p0 slurm.role=accounting")
	n.explains("pod/p0", "NotInjected", "after its creation")
	n.kubectl("delete pod p0 p1 --wait=false")

	output, code := n.slurmgate("explain absent")
	expect.Contains(t, fmt.Sprint(code, " ", output), "1 error: there is no Pod absent")
}

func TestExplainAWorkload(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.apply(workloadYAML("Deployment", "misplaced", worker, ""))
	n.explains("deploy misplaced", "NotInjected", "is on the workload")
	pod := func() string { return n.kubectl("get pods --selector=app=misplaced --output=name") }
	expect.Eventually(t, "pod/", pod)
	n.explains(pod(), "NotInjected", "is on replicaset/misplaced-")

	// A ReplicaSet is not checked as it is applied, like any workload while the webhook is down.
	n.apply(workloadYAML("ReplicaSet", "typo", "", worker+", slurm.cuda: twelve"))
	n.explains("rs/typo", "Denied", `slurm.cuda: "twelve" is not a version`)
	n.explains("typo-0", "Denied", "replicaset/typo")

	n.apply(workloadYAML("StatefulSet", "fine", "", "slurm.role: accounting"))
	n.explains("statefulsets.apps/fine", "Running", "pod/fine-0")
	output, _ := n.slurmgate("explain fine -o json")
	expect.Contains(t, output, `"reason": "Running"`)
	var completions strings.Builder
	cli.Run(t.Context(), []string{"slurmgate", "__complete", "explain", "--kubeconfig", box.Kubeconfig, "-n", n.name, ""}, nil, &completions, &completions)
	expect.Contains(t, completions.String(), "fine-0\n")
}

func TestExplainFollowsAPodThroughItsGate(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.apply(podYAML("p", "slurm.role: worker, slurm.config: conf", "command: [sleep, inf]", ""))
	n.explains("p", "WaitingForConfig", "the ConfigMap conf does not exist", "create configmap conf")
	n.setConfig("conf", `slurm.conf: "`+minimal+`NodeName=\n"`)
	n.explains("p", "WaitingForConfig", "/etc/slurm/slurm.conf:3: NodeName= has no value")
	n.kubectl("create service clusterip ctld --tcp=6817")
	n.setConfig("conf", `slurm.conf: "`+minimal+`"`)
	n.explains("p", "NameNotResolving", `has no Service ctl (did you mean "ctld"?)`)
	n.setConfig("conf", `slurm.conf: "ClusterName=lab\nSlurmctldHost=ctl(ctld)"`)
	n.explains("p", "ControllerNotServing", "selects app=ctld, which no Pod has")
	n.apply(podYAML("ctld", "slurm.role: accounting, slurm.munge-secret: absent", "", ""))
	n.explains("p", "ControllerNotServing", "has no Pod that is ready", "slurmgate explain -n "+n.name+" ctld")
	n.explains("ctld", "WaitingForMungeKey", "create secret generic absent")
	n.kubectl("delete pods --all --wait=false")
}

func TestExplainAPodWhoseContainersFail(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	const never = "restartPolicy: Never"
	n.apply(podYAML("late", "slurm.role: accounting, slurm.wait-for: '127.0.0.1:1', slurm.timeout: 1s", "", never))
	n.apply(podYAML("exits", "slurm.role: accounting", "command: ['false']", never))
	n.apply(podYAML("unmounted", "slurm.role: accounting", "volumeMounts: [{name: v, mountPath: /v}]", "volumes: [{name: v, secret: {secretName: absent}}]"))
	// A Pod that comes with its gate is left as it is.
	n.apply(podYAML("unpulled", "slurm.role: accounting", "", "initContainers: [{name: init-slurm, image: 'localhost/absent:1'}]"))
	n.explains("late", "WaitingForDependency", "127.0.0.1:1 refuses", "time limit")
	n.explains("exits", "ContainerFailing", "the container main ended with the code 1")
	n.explains("unmounted", "VolumeNotMounted", `secret "absent" not found`)
	n.explains("unpulled", "ImageNotPulled", "localhost/absent:1", "make images")
	n.podIn(corev1.PodFailed, "late")
}

func TestNodesTakesTheWordsOfTheAnnotations(t *testing.T) {
	t.Parallel()
	n := system(t)
	for filters, want := range map[string]string{
		"":                                      "0 node/cpu-server node/dgx-h100 node/jetson-orin",
		"--gpu NVIDIA-H100 --cuda 12":           "0 node/" + sandbox.H100Node,
		"--gpu h100,jetson-orin --min-gpus 1":   "0 node/dgx-h100 node/jetson-orin",
		"--gpu false -l kubernetes.io/os=linux": "0 node/" + sandbox.CPUNode,
		"--gpu-memory 81G":                      "1 error: no node matches",
	} {
		output, code := n.slurmgate("nodes -o name " + filters)
		expect.Equal(t, filters, fmt.Sprint(code, " ", strings.Join(strings.Fields(output), " ")), want)
	}
	output, _ := n.slurmgate("nodes -o wide")
	expect.Contains(t, strings.Join(strings.Fields(output), " "), "NAME GPU COUNT MEMORY CUDA STORAGE NETWORK LOCALITY PARTITIONS DRIVER FEATURES",
		"cpu-server - - - - hdd,nfs,ssd roce on-prem", "dgx-h100 h100 8 80G 12.4 lustre,nvme,ssd infiniband on-prem", "550.144.03 "+h100Features)
	output, _ = n.slurmgate("nodes --locality edge -o json")
	expect.Contains(t, output, `"gpuModel": "jetson-orin"`, `"gpuCount": 1`)
	output, _ = n.slurmgate("doctor")
	expect.Equal(t, "a pipe gets colour", strings.Contains(output, "\x1b"), false)
}

func TestAWorkloadIsCheckedAsItIsApplied(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"} {
		const role = "slurm.role: accounting"
		for _, c := range []struct{ own, template, want string }{
			{"", role, "no error"},
			{"", role + ", slurm.cuda: twelve", `denied the request: slurm.cuda: "twelve" is not a version`},
			{role, "", "slurm.role is on the workload"},
			{"", "slurm.rol: worker", "without slurm.role nothing is injected"},
			{"", role + ", slurm.gpu: 'a100,t4', slurm.cuda: '12'", "no node has slurmgate.io/gpu.model in (a100,t4),slurmgate.io/cuda.code>11999"},
			{"", role + ", slurm.cuda: '12'", map[bool]string{true: "put that in its own template", false: "no error"}[kind == "DaemonSet"]},
		} {
			_, err := n.try(workloadYAML(kind, "w", c.own, c.template), "create --dry-run=server --warnings-as-errors --filename=-")
			expect.Contains(t, kind+": "+errorText(err), c.want)
		}
	}
}
