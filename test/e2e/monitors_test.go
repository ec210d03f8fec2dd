package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// TestTheMonitorsSignals runs alone, because every worker controller follows these. The monitors do not run here, so it writes what they would.
func TestTheMonitorsSignals(t *testing.T) {
	s := newSite(t, "monitors", mainSuite, sandbox.H100Node)
	s.annotations, s.edits = recoversSoon, []string{managesWorkers, managesWorkers + "\n        slurm.max-unhealthy: '2'"}
	defer s.start(1).stop()
	s.startBareWorker("gpu", recoversSoon, "command: [slurmd, -D, -Z], resources: {limits: {nvidia.com/gpu: 1}}")
	s.podIs("gpu", api.StateIdle)
	s.take(
		step{"each monitor's signal drains", site.drainForEachMonitor},
		step{"only the jobs that end before the maintenance start", site.announceMaintenance},
		step{"a spot notice signals the jobs, and ends none", site.giveSpotNotice},
		step{"an elastic worker wakes on a healthy Node", site.wakeBesideFault},
		step{"a condition on every Node drains no more than the cap", site.breakTheMonitor},
	)
}

const (
	spotTaint        = "aws-node-termination-handler/spot-itn"
	maintenanceLabel = "cloud.google.com/scheduled-maintenance-time"
)

func (s site) drainForEachMonitor() {
	const machine = sandbox.H100Node
	condition := func(kind, bad, reason, message string) (set, unset func()) {
		good := map[string]string{"True": "False", "False": "True"}[bad]
		return func() { s.setCondition(machine, kind, bad, reason, message) }, func() { s.setCondition(machine, kind, good, "Healthy", "") }
	}
	command := func(verb, key, value string) (set, unset func()) {
		return func() { s.kubectl(verb + " node " + machine + " " + key + "=" + value) }, func() { s.kubectl(verb + " node " + machine + " " + key + "-") }
	}
	var slowest time.Duration
	drains := func(workers string) func(set, unset func()) {
		return func(set, unset func()) {
			start := time.Now()
			set()
			s.eventually(workers, "sinfo --noheader --partition=all --states=drain --format=%N")
			slowest = max(slowest, time.Since(start))
			s.t.Log(time.Since(start).Round(10*time.Millisecond), s.slurm("sinfo --noheader --partition=all --nodes=gpu --format=%E"))
			unset()
			s.eventually("idle", "sinfo --noheader --partition=all --format=%t")
		}
	}
	both, gpu := drains("gpu,worker-0"), drains("gpu")
	both(condition("DiskPressure", "True", "KubeletHasDiskPressure", "kubelet has disk pressure"))
	both(condition("KernelDeadlock", "True", "DockerHung", "task dockerd:812 blocked for more than 120 seconds."))
	both(condition("NetworkingReady", "False", "InterfaceNotUp", "Interface eth0 is not up"))
	both(condition("IBLinkFlapping", "True", "IBLinkFlapping", "mlx5_0 has flapped"))
	gpu(condition("AcceleratedHardwareReady", "False", "NvidiaXID79Error", "detected XID-79 on the instance"))
	gpu(condition("GpuMemWatch", "True", "GpuMemWatchIsNotHealthy", "ErrorCode:DCGM_FR_VOLATILE_DBE_DETECTED GPU:3 Recommended Action=RESTART_VM;"))
	gpu(condition("XidCriticalError", "True", `{"79":true}`, "1b0c9e52-6f3d-4c55-9d0e-2f1a7c3b8e41"))
	gpu(condition("GPUMissing", "True", "GPUMissing", "Expected 8 GPUs, found 7"))
	gpu(command("taint", "amd-gpu-unhealthy", "AMDGPUProblem:NoSchedule"))
	gpu(command("label", "metricsexporter.amd.com.gpu.0.state", "unhealthy"))
	s.t.Log("from a signal until sinfo showed the drain, at most:", slowest.Round(10*time.Millisecond))
}

func (s site) jobIs(id, state string) {
	s.t.Helper()
	s.eventually(state, "squeue --noheader --states=all --format=%T --jobs="+id)
}

func (s site) announceMaintenance() {
	j := s.startBatchJob("worker-0")
	s.kubectl(fmt.Sprint("label node ", sandbox.H100Node, " ", maintenanceLabel, "=", time.Now().Add(30*time.Minute).Unix()))
	withdraw := func() { s.kubectl("label node " + sandbox.H100Node + " " + maintenanceLabel + "-") }
	defer withdraw()
	s.hasReservations(2)
	long := s.slurm("sbatch --parsable --chdir=/tmp --nodelist=worker-0 --time=60 --wrap true")
	s.jobIs(s.slurm("sbatch --parsable --chdir=/tmp --nodelist=worker-0 --time=10 --wrap true"), "COMPLETED")
	s.jobIs(long, "PENDING")
	s.shows(`worker-0 .* notice \(Scheduled\): ` + maintenanceLabel + ": maintenance starts at 20")
	j.complete()

	// A new shape needs a new record, which must get a reservation again.
	s.slurm("scontrol hold " + long)
	old := s.podIs("worker-0", api.StateIdle)
	s.kubectl("set resources statefulset worker --limits=memory=1Gi")
	s.replaced(old, api.StateIdle)
	s.hasReservations(2)
	s.slurm("scontrol release " + long)
	s.jobIs(s.slurm("sbatch --parsable --chdir=/tmp --nodelist=worker-0 --time=10 --wrap true"), "COMPLETED")
	s.jobIs(long, "PENDING")

	withdraw()
	s.jobIs(long, "COMPLETED")
	s.hasReservations(0)
}

func (s site) hasReservations(n int) {
	s.t.Helper()
	expect.EventuallyEqual(s.t, "the reservations", func() int { return strings.Count(s.slurm("scontrol show reservations"), "Flags=MAINT") }, n)
}

func (s site) giveSpotNotice() {
	submit := func(header, signal string) string {
		id := s.slurm("sbatch --parsable --chdir=/tmp --nodelist=gpu --oversubscribe <<'END'\n#!/bin/sh\n" + header + "\ntrap 'echo saved; exit' " + signal + "\necho begun\nwhile :; do sleep 0.2; done\nEND")
		expect.Eventually(s.t, "begun", func() string { return s.shell("gpu", "cat /tmp/slurm-"+id+".out || true") })
		return id
	}
	unaware, saving := s.startBatchJob("worker-0"), []string{submit("#SBATCH --signal=B:USR1@60", "USR1"), submit("", "URG")}
	s.kubectl("taint node " + sandbox.H100Node + " " + spotTaint + "=event:NoSchedule")
	defer s.kubectl("taint node " + sandbox.H100Node + " " + spotTaint + "-")
	for _, id := range saving {
		s.jobIs(id, "COMPLETED")
		expect.Contains(s.t, s.shell("gpu", "cat /tmp/slurm-"+id+".out"), "saved", "the machine of gpu is about to go")
	}
	s.hasEvent("worker-0", "JobWarned", "Job "+unaware.id)
	s.nodeIs("worker-0", "drng/slurmgate: its machine is about to go : "+spotTaint+" (taint): event")
	unaware.complete()
}

func (s site) wakeBesideFault() {
	s.setCondition(sandbox.CPUNode, "KernelDeadlock", "True", "DockerHung", "")
	defer s.removeCondition(sandbox.CPUNode, "KernelDeadlock")
	s.apply(strings.Replace(s.elasticYAML("picky", "", ""), "spec: {containers:", "spec: {"+affinityTo(sandbox.CPUNode+", "+sandbox.JetsonNode)+", containers:", 1))
	s.podIs("picky-0", api.StateAsleep)
	j := s.startBatchJob("picky-0")
	pod := s.podIs("picky-0", api.StateBusy)
	expect.Equal(s.t, "its Node", pod.Spec.NodeName, sandbox.JetsonNode)
	expect.Contains(s.t, pod.Spec.Affinity.String(), "Key:metadata.name,Operator:NotIn,Values:["+sandbox.CPUNode+"]")
	j.complete()
	s.kubectl("delete statefulset picky --cascade=foreground")
}

func (s site) breakTheMonitor() {
	s.kubectl("scale statefulset worker --replicas=4")
	const workers = " --partition=all --nodes=gpu,worker-[0-3]"
	s.eventually("5 idle", "sinfo --noheader --format=%2D%t"+workers)
	for _, node := range sandbox.Nodes {
		s.setCondition(node, "KernelReady", "False", "MonitorBroke", "")
		defer s.removeCondition(node, "KernelReady")
	}
	expect.EventuallyMetric(s.t, s.workerMetrics, "slurmgate_workers_unhealthy_over_cap", 3)
	s.eventually("2", "sinfo --noheader --states=drain --format=%D"+workers)
	s.explains("worker-3", "Running", "OverCap", "kubectl cordon")
	s.kubectl("annotate node " + sandbox.H100Node + " slurmgate.io/ignore-health=KernelReady")
	defer s.kubectl("annotate node " + sandbox.H100Node + " slurmgate.io/ignore-health-")
	s.eventually("5 idle", "sinfo --noheader --format=%2D%t"+workers)
}
