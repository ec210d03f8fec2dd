package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

func TestWhoseADrainIs(t *testing.T) {
	t.Parallel()
	for _, suite := range ownershipSuites {
		t.Run(string(suite), func(t *testing.T) {
			t.Parallel()
			s := newSite(t, "owner", suite, sandbox.CPUNode, sandbox.JetsonNode).start(0, "Epilog=/tmp/epilog", "SlurmdTimeout=10")
			defer s.stop()
			// The held job keeps the worker controller from removing the record between two Pods.
			s.replaceNode(sandbox.CPUNode, "RealMemory=200")
			s.podWhere("x", kube.IsReady)
			s.slurm("sbatch --hold --nodelist=x --wrap true")
			s.take(
				step{"an admin's drain and comment outlive invalid slurmds and new records, and no job slips in", site.keepAnAdminsDrain},
				step{"a failed epilog holds the worker on that machine only", site.failAnEpilog},
				step{"what Slurm said of a silent slurmd is lifted for the next", site.silenceSlurmd},
			)
		})
	}
}

// replaceNode gives the node x a new Pod, on a machine and with a --conf.
func (s site) replaceNode(machine, conf string) {
	s.t.Helper()
	s.kubectl("delete pod x --ignore-not-found")
	s.startBareWorkerWith("x", "", `command: [sh, -ec, "printf '#!/bin/sh\\ntest ! -e /tmp/sick' >/tmp/epilog; chmod +x /tmp/epilog; exec slurmd -DZ --conf '`+conf+`'"]`, affinityTo(machine))
}

func (s site) isHeld(reason api.HoldReason) {
	s.t.Helper()
	s.podWhere("x", func(pod *corev1.Pod) bool { return conditionOf(pod, api.Held).Reason == string(reason) })
}

func (s site) keepAnAdminsDrain() {
	s.slurm(`scontrol update NodeName=x State=DRAIN Reason='bad fan'; scontrol update NodeName=x Comment="$(printf 'rack 4\nask Ann')"`)
	id := s.slurm("sbatch --parsable --chdir=/tmp --nodelist=x --wrap true")
	s.isHeld(api.HeldByAdmin)

	// This slurmd is invalid, so Slurm replaces the reason.
	s.replaceNode(sandbox.CPUNode, "RealMemory=99999999")
	s.podIs("x", api.StateInvalid)
	for _, memory := range []string{"100", "100"} {
		s.replaceNode(sandbox.JetsonNode, "RealMemory="+memory)
		s.podWhere("x", kube.IsReady)
		s.eventually("drain/bad fan/"+memory, "sinfo --noheader --partition=all --nodes=x --format=%t/%E/%m")
	}
	s.isHeld(api.HeldByAdmin)
	expect.Contains(s.t, s.slurm("scontrol show node x"), "Comment=rack 4\nask Ann slurmgate: pod=")
	expect.Equal(s.t, "the job", s.slurm("squeue --noheader --states=all --format=%T --jobs="+id), "PENDING")
	s.slurm("scontrol update NodeName=x State=RESUME")
	s.eventually("COMPLETED", "squeue --noheader --states=all --format=%T --jobs="+id)
}

func (s site) failAnEpilog() {
	s.slurm("srun --nodelist=x touch /tmp/sick")
	s.isHeld(api.HeldForMachine)
	s.replaceNode(sandbox.JetsonNode, "RealMemory=100")
	s.podWhere("x", kube.IsReady)
	s.nodeIs("x", "drain/Epilog error")
	s.replaceNode(sandbox.CPUNode, "RealMemory=100")
	s.nodeIs("x", "idle/none")
}

func (s site) silenceSlurmd() {
	s.podIs("x", api.StateIdle)
	s.signal("STOP", "x", "main", slurmdProcess)
	s.isHeld(api.HeldForSlurmd)
	// With ReturnToService=2 Slurm lifts DOWN by itself, but not a drain.
	s.slurm("scontrol update NodeName=x State=DRAIN Reason='Not responding'")
	s.kill("x", "main", slurmdProcess)
	s.nodeIs("x", "idle/none")
}

func TestJobsAndReservationsKeepTheirNodes(t *testing.T) {
	t.Parallel()
	forSuites(t, func(t *testing.T, suite sandbox.Suite) {
		s := newSite(t, "names", suite, sandbox.JetsonNode).start(0)
		defer s.stop()
		s.startBareWorker("early", "", runSlurmd)
		s.podIs("early", api.StateIdle)
		s.kubectl("scale statefulset worker --replicas=3")
		for i := range 3 {
			s.podIs(fmt.Sprint("worker-", i), api.StateIdle)
		}
		s.take(
			step{"a worker of the same shape keeps its record, also in a reservation", site.replaceInAReservation},
			step{"workers of another shape get new records, and all that names them follows", site.reshapeAll},
			step{"a held job outlives a reconfigure while its node has no record", site.reconfigureWithoutARecord},
		)
	})
}

func (s site) replaceInAReservation() {
	s.slurm("scontrol create ReservationName=r Nodes=worker-0 Users=root StartTime=now Duration=60 Flags=MAINT")
	old := s.podIs("worker-0", api.StateIdle)
	s.kubectl("delete pod worker-0")
	s.replaced(old, api.StateIdle)
	expect.Equal(s.t, "a job in the reservation", s.slurm("srun --reservation=r hostname"), "worker-0")
	s.slurm("scontrol delete ReservationName=r")
}

// reconfigureWithoutARecord takes the agent's steps itself, since the agent leaves too short a moment to hit.
func (s site) reconfigureWithoutARecord() {
	ctx := s.t.Context()
	commands := scontrol.Cluster(func(_ context.Context, program string, args ...string) (string, error) {
		output, err := s.try("", inLogin+program, args...)
		return output + "\n", err
	})
	s.slurm("scontrol delete ReservationName=later")
	id := s.slurm("sbatch --parsable --time=1 --chdir=/tmp --begin=now+1day --nodelist=worker-2 --wrap true")
	settings, err := commands.Settings(ctx)
	expect.NoError(s.t, err)
	theJob := func() slurm.NamingJob {
		jobs, err := commands.NamingJobs(ctx, settings.Version)
		expect.NoError(s.t, err)
		expect.Equal(s.t, "the jobs that name a node", len(jobs), 1)
		return jobs[0]
	}
	expect.NoError(s.t, commands.Hold(ctx, theJob()))
	s.slurm("scontrol delete NodeName=worker-2; scontrol reconfigure")
	s.nodeIs("worker-2", "idle/none")
	expect.NoError(s.t, commands.Release(ctx, theJob(), settings.Version))
	s.slurm("scontrol update StartTime=now JobId=" + id)
	s.eventually("COMPLETED/worker-2/worker-2", "squeue --noheader --states=all --format=%T/%n/%N --jobs="+id)
}

func (s site) reshapeAll() {
	// That leaves a position before the workers' free, so that a new record gets another than the old one had.
	s.kubectl("delete pod early")
	s.eventually("worker-[0-2]", "sinfo --noheader --partition=all --format=%N")
	s.slurm(`scontrol create ReservationName=now Nodes=worker-[0-1] Users=root StartTime=now Duration=60 Flags=MAINT
		scontrol create ReservationName=later Nodes=worker-[1-2] Users=root StartTime=now+1day Duration=60`)
	gate := s.slurm("sbatch --parsable --hold --time=1 --chdir=/tmp --wrap true")
	want := map[string]string{}
	for i := range 3 {
		node, submit := fmt.Sprint("worker-", i), "sbatch --parsable --time=1 --chdir=/tmp --dependency=afterany:"+gate
		others := strings.Trim(strings.ReplaceAll(strings.Replace("worker-0,worker-1,worker-2", node, "", 1), ",,", ","), ",")
		want[s.slurm(submit+" --nodelist="+node+" --array=1-2%1 --wrap true")] = node + "\n" + node
		want[s.slurm(submit+" --exclude="+others+" --wrap true")] = node
	}
	var before []*corev1.Pod
	for i := range 3 {
		before = append(before, s.podIs(fmt.Sprint("worker-", i), api.StateIdle))
	}
	s.kubectl("patch statefulset worker --type=json --patch", `[{"op":"add","path":"/spec/template/spec/containers/0/args","value":["--conf","Feature=new"]},
		{"op":"replace","path":"/spec/template/metadata/annotations/slurm.max-unavailable","value":"3"}]`)
	for _, old := range before {
		s.replaced(old, api.StateIdle)
	}
	expect.Equal(s.t, "the new records", strings.Count(s.slurm("sinfo --noheader --Node --partition=all --format=%f"), "new"), 3)
	expect.Equal(s.t, "the active reservation", s.slurm("srun --reservation=now --nodes=2 hostname | sort"), "worker-0\nworker-1")
	s.slurm("scontrol delete ReservationName=now; scancel " + gate)
	for id, nodes := range want {
		s.eventually(nodes, "squeue --noheader --array --states=COMPLETED --format=%N --jobs="+id)
		expect.Equal(s.t, "job "+id+" is marked", strings.Contains(s.slurm("scontrol show job "+id), "slurmgate holds"), false)
	}
	s.slurm("scontrol update ReservationName=later StartTime=now")
	expect.Equal(s.t, "the later reservation", s.slurm("srun --reservation=later --time=1 --nodes=2 hostname | sort"), "worker-1\nworker-2")
}
