package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// TestMaintenanceOnARealNode moves slurmgate itself and the site to the virtual machine, where their limits count. So it runs last.
func TestMaintenanceOnARealNode(t *testing.T) {
	needVM(t)
	const move = "--patch=spec: {template: {spec: {affinity: null, " + onVM + "}}}"
	for deployment := range strings.FieldsSeq(system(t).kubectl("get deployments --output=name")) {
		system(t).kubectl("patch "+deployment, move)
		system(t).kubectl("rollout status --timeout=10m " + deployment)
	}
	onEachRelease(t, func(t *testing.T, suite sandbox.Suite) {
		// The controller's state is on another Node, which does not matter before its first job.
		s := vmSite(t, "limits", suite)
		defer s.stop()
		for _, name := range []string{"controller", "login"} {
			old := s.podWhere(name+"-0", kube.IsReady)
			// A sidecar gets its limits only beside a container that has some.
			s.kubectl("patch statefulset "+name, strings.Replace(move, "affinity: null", "affinity: null, containers: [{name: slurm, resources: {requests: {cpu: 10m}, limits: {cpu: 1, memory: 512Mi}}}]", 1))
			s.podWhere(old.Name, func(pod *corev1.Pod) bool { return pod.UID != old.UID && kube.IsReady(pod) })
		}
		s.startPool(plainPool)
		worker := s.podIs(plain, api.StateIdle)
		s.take(
			step{"a cordon drains the worker", func(s site) {
				_, complete := s.startNeighbour(plain)
				s.kubectl("cordon " + sandbox.VMNode)
				s.podIs(plain, api.StateDraining)
				complete(s)
				s.kubectl("uncordon " + sandbox.VMNode)
				s.podIs(plain, api.StateIdle)
			}},
			step{"a rollout waits for the job", func(s site) {
				id, _ := s.startNeighbour(plain)
				s.kubectl("set env statefulset/plain REVISION=2")
				s.podIs(plain, api.StateDraining)
				worker = s.outlive(worker, id)
			}},
			step{"a deleted Pod waits for the job", func(s site) {
				id, _ := s.startNeighbour(plain)
				s.kubectl("delete pod --wait=false " + plain)
				s.nodeIs(plain, "drng/slurmgate: its Pod is terminating")
				s.outlive(worker, id)
			}},
			step{"our containers stay within their limits", site.checkLimits},
		)
	})
}

// outlive ends a neighbour, which must complete, and returns the Pod that then replaces its worker.
func (s site) outlive(worker *corev1.Pod, id string) *corev1.Pod {
	s.inWorker(worker.Name, "touch /tmp/end-"+id)
	s.eventually("COMPLETED", "squeue --noheader --states=all --format=%T --jobs="+id)
	return s.replaced(worker, api.StateIdle)
}

// checkLimits logs what each of our running containers holds, which is without the page cache.
func (s site) checkLimits() {
	checked := map[string]bool{}
	for _, name := range []string{s.name, system(s.t).name} {
		pods, err := box.Client.CoreV1().Pods(name).List(s.t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + sandbox.VMNode})
		expect.NoError(s.t, err)
		for _, pod := range pods.Items {
			for _, c := range append(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses...) {
				checked[c.Name] = true
				for _, ended := range []*corev1.ContainerStateTerminated{c.State.Terminated, c.LastTerminationState.Terminated} {
					if ended != nil && ended.Reason == "OOMKilled" {
						s.t.Errorf("%s of %s was killed for memory", c.Name, pod.Name)
					}
				}
				if c.State.Running == nil || c.Name == "slurm" {
					continue
				}
				_, id, _ := strings.Cut(c.ContainerID, "://")
				var held, limit, outOfMemory int
				_, err := fmt.Sscan(s.onMachine("cd $(find /sys/fs/cgroup -name '*"+id+".scope'); sed -n 's/^anon //p' memory.stat; cat memory.max; sed -n 's/^oom //p' memory.events"), &held, &limit, &outOfMemory)
				expect.NoError(s.t, err)
				s.t.Logf("%s of %s holds %d of %d MiB", c.Name, pod.Name, held>>20, limit>>20)
				expect.Equal(s.t, "how often "+c.Name+" ran out of memory", outOfMemory, 0)
			}
		}
	}
	for _, name := range []string{api.GateName, api.WorkersName, api.SackdName, "webhook", "source", "cluster-source"} {
		expect.Equal(s.t, name+" has run on the machine", checked[name], true)
	}
}
