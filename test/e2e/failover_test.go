package e2e

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

const (
	// failoverPools has a worker that sleeps. The controllers get the two Nodes that a test can cordon.
	failoverPools = "pools: {worker: {replicas: 2}, burst: {elastic: true, partition: SuspendTime=3}}"
	// chartTimeout is the chart's SlurmctldTimeout.
	chartTimeout = 15 * time.Second
)

// TestJobsSurviveFailovers runs alone, because it cordons Nodes and takes times.
func TestJobsSurviveFailovers(t *testing.T) {
	s := newChartSite(t, "failover", mainSuite)
	s.machines = []string{sandbox.CPUNode, sandbox.JetsonNode}
	defer s.stop()
	values := []string{"image: " + s.suite.Image(), fastQueue, failoverPools, "login: {" + onH100 + "}",
		"pools: {worker: {" + onH100 + "}, burst: {" + onH100 + "}}", "controller: {backup: true, podSpec: {" + affinityTo(strings.Join(s.machines, ", ")) + "}}"}
	s.helm(installChart, values...)
	s.podIs("worker-0", api.StateIdle)
	s.podIs("worker-1", api.StateIdle)
	s.primaryIsActive()
	batch := s.startBatchJob("worker-0")
	var steps []step
	for range expect.Soak(1, 3) {
		steps = append(steps,
			step{"deleting the primary hands over", func(s site) {
				interactive := s.startInteractiveJob("worker-1")
				s.expectOutage(chartTimeout, func() {
					s.kubectl("delete pod controller-0")
					s.primaryIsActive()
				})
				interactive.complete()
			}},
			step{"the backup takes over from a primary that is killed", func(s site) {
				s.expectOutage(3*chartTimeout, s.killPrimary)
			}},
			step{"the primary takes control back", func(s site) {
				s.expectOutage(chartTimeout, func() {
					s.kubectl("uncordon " + strings.Join(s.machines, " "))
					s.primaryIsActive()
				})
			}},
			step{"an evicted login Pod waits for its srun", func(s site) { s.evictLoginUnder("worker-1") }},
		)
	}
	s.take(append(steps,
		step{"a standby that hangs keeps no worker from waking", func(s site) {
			s.signal("STOP", "controller-1", "slurm", slurmctldProcess)
			expect.Equal(s.t, "the job", s.slurm("srun --partition=burst hostname"), "burst-0")
			s.leaseIsIn("controller-0")
			s.doctorSays("the backup controller-1 does not answer")
			s.signal("CONT", "controller-1", "slurm", slurmctldProcess)
		}},
		step{"the standby gets a new key, and an edit", func(s site) {
			s.rotateChartKey()
			values = append(values, strings.Replace(fastQueue, "7200", "7201", 1))
			starts := strings.Count(s.log("controller-1", "slurm"), "starting the standby again")
			s.helm(installChart, values...)
			expect.EventuallyEqual(s.t, "the standby's restarts", func() int { return strings.Count(s.log("controller-1", "slurm"), "starting the standby again") }, starts+1)
			s.primaryIsActive()
			s.killPrimary()
			expect.Contains(s.t, s.slurm("scontrol show config | grep MinJobAge"), "7201")
		}},
		step{"without the primary, workers start and wake, and edits apply", func(s site) {
			s.doctorSays("the primary controller-0 does not answer, and the backup controller-1 is active")
			s.leaseIsIn("controller-1")
			old := s.podIs("worker-1", api.StateIdle)
			s.kubectl("delete pod worker-1 --wait=false")
			s.replaced(old, api.StateIdle)
			expect.Equal(s.t, "the job", s.slurm("srun --partition=burst hostname"), "burst-0")
			s.helm(installChart, append(values, strings.Replace(fastQueue, "7200", "7202", 1))...)
			expect.Eventually(s.t, "7202", func() string { return fmt.Sprint(s.try("", inLogin+"scontrol show config")) })
		}},
		step{"a worker starts while the primary's Node is silent", site.startBesideSilentPrimary},
		step{"the first job has lived through it all", func(s site) {
			s.kubectl("uncordon " + strings.Join(s.machines, " "))
			s.primaryIsActive()
			batch.site = s
			batch.complete()
			expect.Equal(s.t, "the jobs that did not complete", s.slurm("squeue --noheader --states=all --format=%T | grep -v COMPLET || true"), "")
		}},
	)...)
}

const (
	onH100           = "podSpec: {nodeSelector: {kubernetes.io/hostname: " + sandbox.H100Node + "}}"
	slurmctldProcess = "slurmctld?-D*|/usr/sbin/slurmctld*"
)

func (s site) primaryIsActive() {
	s.t.Helper()
	s.podWhere("controller-0", func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && kube.IsReady(pod) })
	s.logs("controller-0", "slurm", "Running as primary controller")
	s.doctorSays("the primary controller-0 is active, and the backup controller-1 stands by")
	s.leaseIsIn("controller-0")
}

func (s site) leaseIsIn(pod string) {
	s.t.Helper()
	expect.Eventually(s.t, pod+"_", func() string { return s.kubectl("get leases --output=jsonpath={.items[*].spec.holderIdentity}") })
}

// killPrimary gives it no time to hand over, and no Node to come back on. It returns once the backup serves.
func (s site) killPrimary() {
	s.t.Helper()
	s.kubectl("cordon " + strings.Join(s.machines, " "))
	// slurmctld saves its jobs every 5 s, and what came later dies with it.
	mark := fmt.Sprint("saved-", namespaces.Add(1))
	s.slurm("scontrol update JobId=1 Comment=" + mark)
	s.until(func() error {
		_, err := s.try("", "exec controller-0 --container=slurm -- grep -q "+mark+" /var/lib/slurm/slurmctld/job_state")
		return err
	})
	takeovers := strings.Count(s.log("controller-1", "slurm"), "taking over")
	s.signal("STOP", "controller-0", "slurm", slurmctldProcess)
	s.kubectl("delete pod controller-0 --grace-period=1")
	expect.EventuallyEqual(s.t, "the takeovers", func() int { return strings.Count(s.log("controller-1", "slurm"), "taking over") }, takeovers+1)
	s.eventually("all", "sinfo --noheader --partition=all --format=%R")
}

// askOften starts an sinfo every half second, and prints when each one that succeeds has ended.
const askOften = `rm -f /tmp/enough; until [ -e /tmp/enough ]; do (timeout 60 sinfo >/dev/null 2>&1 && date +%s.%N) & sleep 0.5; done; wait`

// expectOutage logs the longest time in which no sinfo was answered. The limit only tells whether one of Slurm's timeouts has run out.
func (s site) expectOutage(limit time.Duration, disturb func()) {
	s.t.Helper()
	var answers expect.Buffer
	asking := box.Command(context.WithoutCancel(s.t.Context()), append(strings.Fields("--namespace="+s.name+" "+inLogin+"sh -c"), askOften)...)
	asking.Stdout = &answers
	expect.NoError(s.t, asking.Start())
	expect.Eventually(s.t, "\n", answers.String)
	disturb()
	count := strings.Count(answers.String(), "\n")
	expect.EventuallyEqual(s.t, "whether sinfo still answers", func() bool { return strings.Count(answers.String(), "\n") > count }, true)
	s.slurm("touch /tmp/enough")
	expect.NoError(s.t, asking.Wait())
	var last, longest float64
	for line := range strings.FieldsSeq(answers.String()) {
		at, err := strconv.ParseFloat(line, 64)
		expect.NoError(s.t, err)
		if last != 0 {
			longest = max(longest, at-last)
		}
		last = at
	}
	if s.t.Logf("sinfo had no answer for %.1f s", longest); longest > limit.Seconds() {
		s.t.Errorf("that is over %v", limit)
	}
}

// rotateChartKey takes the three steps of docs/auth.md.
func (s site) rotateChartKey() {
	inList := func(jwks string) string { return jwks[strings.Index(jwks, "[")+1 : strings.LastIndex(jwks, "]")] }
	old, next := inList(s.inWorker("worker-0", "cat /slurmgate/auth/secret/slurm.jwks")), inList(s.auth.NewKey())
	for _, keys := range []string{old + ", " + next, next + ", " + old, next} {
		jwks := `{"keys": [` + keys + `]}`
		restarts := strings.Count(s.log("controller-1", "slurm"), "starting the standby again")
		s.kubectl("patch secret slurm-auth --patch", fmt.Sprintf(`{"stringData": {"slurm.jwks": %q}}`, jwks))
		for _, holder := range []string{"controller-0 -c slurm", "controller-1 -c slurm", "worker-0 -c slurm", "worker-1 -c slurm", "login-0 -c sackd"} {
			expect.EventuallyEqual(s.t, "the keys of "+holder, func() string {
				s.refreshVolumes(strings.Fields(holder)[0])
				return s.kubectl("exec " + holder + " -- cat /slurmgate/auth/secret/slurm.jwks")
			}, jwks)
		}
		expect.EventuallyEqual(s.t, "the standby's restarts", func() int { return strings.Count(s.log("controller-1", "slurm"), "starting the standby again") }, restarts+1)
		s.until(func() error { _, err := s.try("", inLogin+"scontrol reconfigure"); return err })
	}
}

// startBesideSilentPrimary has the primary's Service lead to an address in the sandbox's network that no host has.
func (s site) startBesideSilentPrimary() {
	s.apply(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: silent, labels: {kubernetes.io/service-name: controller}},
  addressType: IPv4, ports: [{name: slurmctld, port: 6817}], endpoints: [{addresses: [10.99.0.250]}]}`)
	old := s.podIs("worker-1", api.StateIdle)
	s.kubectl("delete pod worker-1 --wait=false")
	s.replaced(old, api.StateIdle)
	s.kubectl("delete endpointslice silent")
}
