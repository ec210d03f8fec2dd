package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

const (
	managesWorkers = `slurm.manage-workers: "true"`
	recoversSoon   = `slurm.recovery-time: "1"`
	sickReason     = "slurmgate: its machine is unhealthy : "
)

// TestHealth can run beside other tests, because its condition is one that only its own worker controller knows.
func TestHealth(t *testing.T) {
	t.Parallel()
	forSuites(t, func(t *testing.T, suite sandbox.Suite) {
		s := newSite(t, "health", suite, sandbox.CPUNode)
		s.annotations, s.edits = recoversSoon, []string{managesWorkers, managesWorkers + "\n        slurm.health-signals: " + s.name}
		s.files = "  check: |\n    #!/bin/sh\n    if rm /tmp/broken; then scontrol update NodeName=$SLURMD_NODENAME State=DRAIN Reason='[HC] no scratch disk'; fi\n"
		s.edits = append(s.edits, "- /slurmgate/bin/run-slurmd", "- sh\n        - -c\n        - install /etc/slurm/check /check; exec /slurmgate/bin/run-slurmd")
		defer s.start(1, "HealthCheckProgram=/check", "HealthCheckInterval=2").stop()
		s.take(
			step{"a fault drains, ends no job, and outlives the Pod", site.drainForFault},
			step{"a health check's drain shows on the Pod", site.failHealthCheck},
			step{"scontrol reboot replaces the Pod", site.reboot},
			step{"a worker notices its own devices", site.loseDevices},
		)
	})
}

// setCondition writes one as a monitor does.
func (n namespace) setCondition(node, kind, status, reason, message string) {
	n.t.Helper()
	n.kubectl("patch node "+node+" --subresource=status --patch", fmt.Sprintf(
		`{"status": {"conditions": [{"type": %q, "status": %q, "reason": %q, "message": %q, "lastTransitionTime": %q}]}}`, kind, status, reason, message, time.Now().UTC().Format(time.RFC3339)))
}

func (n namespace) removeCondition(node, kind string) {
	n.t.Helper()
	n.kubectl("patch node "+node+" --subresource=status --patch", fmt.Sprintf(`{"status": {"conditions": [{"type": %q, "$patch": "delete"}]}}`, kind))
}

// hasCondition waits until a condition of a Pod is True with a reason, and returns its message.
func (s site) hasCondition(name string, kind api.Condition, reason string) (message string) {
	s.t.Helper()
	s.podWhere(name, func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			message = c.Message
			return api.Condition(c.Type) == kind && c.Status == corev1.ConditionTrue && c.Reason == reason
		})
	})
	return message
}

func (s site) drainForFault() {
	const signal = ` (FanStopped): "fan 2" State=RESUME; $(true)`
	machine, j := s.machines[0], s.startBatchJob("worker-0")
	s.setCondition(machine, s.name, "True", "FanStopped", "\"fan 2\"\nState=RESUME; $(true)")
	defer s.removeCondition(machine, s.name)
	s.nodeIs("worker-0", "drng/"+sickReason+s.name+signal)
	s.shows("worker-0 +" + machine + ` +draining .* unhealthy \(NodeFault\) since 20\S+: ` + s.name)
	s.explains("worker-0", "WorkerDraining", "FanStopped", "kubectl annotate node "+machine+" slurmgate.io/ignore-health="+s.name)
	s.hasEvent("worker-0", "MachineUnhealthy", "FanStopped")
	expect.Contains(s.t, s.workerMetrics(), fmt.Sprintf(`unhealthy_since_timestamp_seconds{machine=%q,reason="NodeFault",signal=%q}`, machine, s.name))
	j.complete()

	waiting := s.slurm("sbatch --parsable --chdir=/tmp --nodelist=worker-0 --wrap true")
	old := s.podIs("worker-0", api.StateDrained)
	s.kubectl("delete pod worker-0 --wait=false")
	s.replaced(old, api.StateDrained)
	s.podWhere("worker-0", kube.IsReady)
	s.eventually("PENDING", "squeue --noheader --states=all --format=%T --jobs="+waiting)
	s.setCondition(machine, s.name, "False", "FanRuns", "")
	s.eventually("COMPLETED", "squeue --noheader --states=all --format=%T --jobs="+waiting)
}

func (s site) failHealthCheck() {
	s.kubectl("exec worker-0 --container=slurm -- touch /tmp/broken")
	expect.Equal(s.t, "the message", s.hasCondition("worker-0", api.SlurmDrain, "Admin"), "[HC] no scratch disk")
	s.hasEvent("worker-0", "DrainedInSlurm", s.machines[0], "[HC] no scratch disk")
	_, err := s.try("", "patch node "+s.machines[0]+" --dry-run=server --as=system:serviceaccount:"+s.name+":slurm-workers --patch", `{"spec": {"unschedulable": true}}`)
	expect.ErrorContains(s.t, err, "forbidden")
	s.slurm("scontrol update NodeName=worker-0 State=RESUME")
	s.kubectl("wait pod worker-0 --timeout=3m --for=condition=SlurmNodeStateDrain=False")
}

func (s site) reboot() {
	j, old := s.startBatchJob("worker-0"), s.podIs("worker-0", api.StateBusy)
	s.slurm("scontrol reboot ASAP worker-0")
	s.hasCondition("worker-0", api.Held, "Rebooting")
	s.explains("worker-0", "WorkerDraining", "scontrol cancel_reboot worker-0")
	j.complete()
	old = s.replaced(old, api.StateIdle)

	s.slurm("scontrol reboot nextstate=DOWN reason=firmware worker-0")
	old = s.replaced(old, api.StateDrained)
	s.podWhere("worker-0", kube.IsReady)
	s.eventually("firmware : reboot complete", "sinfo --noheader --partition=all --format=%E --nodes=worker-0")

	s.slurm("scontrol reboot nextstate=RESUME worker-0")
	s.replaced(old, api.StateIdle)
	expect.Equal(s.t, "a job there", s.slurm("srun --nodelist=worker-0 hostname"), "worker-0")
}

// loseDevices gives a worker files in place of a GPU of Intel's and of an InfiniBand card.
func (s site) loseDevices() {
	const (
		mounts = "volumeMounts: [{name: v, subPath: dri, mountPath: /dev/dri}, {name: v, subPath: ib, mountPath: /dev/infiniband}, {name: v, subPath: class, mountPath: /sys/class}]"
		card   = "/sys/class/drm/renderD128/device"
		port   = "/sys/class/infiniband/mlx5_0/ports/1"
		verbs  = "/sys/class/infiniband_verbs/uverbs0"
		mend   = "printf %012d 0 >" + card + "/config; echo 4: ACTIVE >" + port + "/state"
		script = "mkdir -p " + card + " " + port + " " + verbs + "; touch /dev/dri/renderD128 /dev/infiniband/uverbs0; echo 0x8086 >" + card + "/vendor; echo mlx5_0 >" + verbs + "/ibdev; " + mend
	)
	s.startBareWorkerWith("devices", recoversSoon, "command: [slurmd, -D, -Z], "+mounts,
		"volumes: [{name: v, emptyDir: {}}]\ninitContainers: [{name: plug, image: "+sandbox.BusyboxImage+", command: [sh, -ec, '"+script+"'], "+mounts+"}]")
	for lose, want := range map[string]string{
		"rm " + card + "/config":           "/dev/dri/renderD128: the GPU has fallen off the PCI bus",
		"echo 1: DOWN >" + port + "/state": "mlx5_0/1: the RDMA port is DOWN",
	} {
		s.nodeIs("devices", "idle/none")
		s.shell("devices", lose)
		s.nodeIs("devices", "drain/slurmgate: its Pod has lost a device : "+want)
		expect.EventuallyEqual(s.t, "the message", func() string { return s.hasCondition("devices", api.Unhealthy, "DeviceLost") }, want)
		s.shell("devices", mend)
	}
	s.nodeIs("devices", "idle/none")
}
