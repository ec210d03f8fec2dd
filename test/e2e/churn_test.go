package e2e

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// churn is a site under random maintenance.
type churn struct {
	site
	random   *rand.Rand
	replicas int
	// held is the worker that the admin has drained, if any, and holds counts the drains.
	held  string
	holds int
	// submitted counts the batch jobs, and interactive those of srun.
	submitted, interactive atomic.Int64
}

// TestJobsSurviveRandomMaintenance takes 200 actions under make soak. RAPID_SEED chooses them.
func TestJobsSurviveRandomMaintenance(t *testing.T) {
	seed, _ := strconv.ParseUint(os.Getenv("RAPID_SEED"), 10, 64) // Zero is a seed too.
	s := newSite(t, "churn", mainSuite, sandbox.CPUNode, sandbox.JetsonNode)
	s.sleepers = 2
	c := &churn{site: s.start(4), random: rand.New(rand.NewPCG(seed, 0)), replicas: 4}
	defer c.stop()
	defer func() {
		if t.Failed() {
			t.Log(c.kubectl("get pods --show-labels"), "\n", c.kubectl(inLogin+"scontrol show nodes"), c.log("controller-0", api.WorkersName), c.log("controller-0", "slurm"))
		}
	}()
	ctx, stopJobs := context.WithCancel(t.Context())
	var streams sync.WaitGroup
	defer streams.Wait()
	defer stopJobs()
	streams.Go(func() { c.submitBatchJobs(ctx) })
	streams.Go(func() { c.runInteractiveJobs(ctx) })

	actions := map[string]func(){
		"delete a Pod": c.deletePod, "drain a Node": c.drainMachine, "cordon a Node": c.cordon, "roll out": c.rollOut, "scale": c.scale,
		"restart slurmctld": c.restartSlurmctld, "kill the worker controller": c.crashWorkerController, "an admin's drain or resume": c.holdOrRelease,
	}
	// Each round has every action once, in a new order.
	names, counts := slices.Sorted(maps.Keys(actions)), map[string]int{}
	for range expect.Soak(1, 25) {
		c.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		for _, name := range names {
			t.Log(time.Now().Format(time.TimeOnly), name)
			actions[name]()
			counts[name]++
			c.awaitAJob()
		}
	}
	c.kubectl("uncordon " + strings.Join(c.machines, " "))
	if c.held != "" {
		c.holdOrRelease()
	}
	stopJobs()
	streams.Wait()
	c.checkTheEnd()
	t.Logf("%v; %d batch jobs, %d interactive ones, %d drains by an admin", counts, c.submitted.Load(), c.interactive.Load(), c.holds)
}

// submitBatchJobs keeps a few jobs waiting. Half of them could be requeued, and a third take two nodes.
// The elastic workers get only a tenth, so that they keep waking and falling asleep.
func (c *churn) submitBatchJobs(ctx context.Context) {
	for ticks := time.Tick(time.Second); ctx.Err() == nil; <-ticks {
		pending, err := c.try("", inLogin+"squeue --noheader --states=PENDING --format=%A")
		if err != nil || len(strings.Fields(pending)) > 2 {
			continue
		}
		var script string
		for range 3 {
			n := c.submitted.Add(1)
			where := map[bool]string{true: "--partition=burst", false: "--exclude=burst-[0-1]"}[n%10 == 0]
			script += fmt.Sprintf("sbatch --chdir=/tmp %s --%srequeue --nodes=%d --wrap 'srun sleep %d';", where, []string{"", "no-"}[n/10%2^n%2], 1+n%3/2, 2+n%7)
		}
		if output, _ := c.try("", inLogin+"sh -c", script+"true"); strings.Count(output, "Submitted") < 3 {
			c.submitted.Add(int64(strings.Count(output, "Submitted") - 3)) // slurmctld was down.
		}
	}
}

// runInteractiveJobs counts the jobs that ran. Slurm's own record says whether one was lost: srun also fails while slurmctld is down.
func (c *churn) runInteractiveJobs(ctx context.Context) {
	for ticks := time.Tick(time.Second); ctx.Err() == nil; <-ticks {
		if _, err := c.try("", inLogin+"srun --job-name=interactive --exclude=burst-[0-1] sleep 3"); err == nil {
			c.interactive.Add(1)
		}
	}
}

// awaitAJob paces the actions by the work that gets done.
func (c *churn) awaitAJob() {
	completed := func() int {
		output, _ := c.try("", inLogin+"squeue --noheader --states=COMPLETED --format=%A")
		return len(strings.Fields(output))
	}
	var before int
	c.until(func() error {
		now := completed()
		if before == 0 {
			before = now
		}
		return unless(now > before, "no job completes")
	})
}

func (c *churn) anyWorker() string { return fmt.Sprint("worker-", c.random.IntN(c.replicas)) }

func (c *churn) deletePod() {
	c.kubectl(fmt.Sprint("delete pod --wait=false --ignore-not-found burst-", c.random.IntN(c.sleepers), " ", c.anyWorker()))
}

// cordonOne leaves the other Node for the workers.
func (c *churn) cordonOne() string {
	i := c.random.IntN(2)
	c.kubectl("uncordon " + c.machines[1-i])
	c.kubectl("cordon " + c.machines[i])
	return c.machines[i]
}

func (c *churn) cordon() {
	machine := c.cordonOne()
	for _, pod := range c.workerPods() {
		if pod.Spec.NodeName == machine {
			c.podWhere(pod.Name, func(now *corev1.Pod) bool {
				return now.UID != pod.UID || pod.DeletionTimestamp != nil || !api.WorkerState(now.Labels[string(labels.State)]).TakesJobs()
			})
			break
		}
	}
	c.kubectl("uncordon " + machine)
}

func (c *churn) drainMachine() {
	c.kubectl("drain " + c.cordonOne() + " --delete-emptydir-data --timeout=4m --pod-selector=site=" + c.name)
}

func (c *churn) rollOut() { c.kubectl("rollout restart statefulset worker burst") }

func (c *churn) scale() {
	c.replicas = []int{3, 4, 5}[(c.replicas-3+1+c.random.IntN(2))%3]
	c.kubectl(fmt.Sprint("scale statefulset worker --replicas=", c.replicas))
}

func (c *churn) restartSlurmctld() {
	c.kubectl("delete pod controller-0")
	c.podWhere("controller-0", kube.IsReady)
}

func (c *churn) crashWorkerController() { c.until(c.killWorkerController) }

// holdOrRelease is the admin. The drain must still be there when the admin comes back, a round later.
func (c *churn) holdOrRelease() {
	if c.held == "" {
		c.held, c.holds = fmt.Sprint("worker-", c.random.IntN(3)), c.holds+1
		c.onHeldWorker("scontrol update State=DRAIN Reason=fan NodeName=")
		return
	}
	expect.Equal(c.t, "the reason of "+c.held, c.onHeldWorker("sinfo --noheader --partition=all --format=%E --nodes="), "fan")
	c.onHeldWorker("scontrol update State=RESUME NodeName=")
	c.held = ""
}

// onHeldWorker runs a command while one Pod has the name. Between two there is no record.
func (c *churn) onHeldWorker(command string) (output string) {
	c.until(func() (err error) {
		before := c.podWhere(c.held, kube.IsReady)
		if output, err = c.try("", inLogin+command+c.held); err == nil && strings.HasPrefix(command, "sinfo") {
			return unless(c.podWhere(c.held, kube.IsReady).UID == before.UID, "the Pod was replaced")
		}
		return err
	})
	return output
}

func (c *churn) workerPods() []corev1.Pod {
	pods, err := c.pods().List(c.t.Context(), metav1.ListOptions{LabelSelector: "app=worker"})
	expect.NoError(c.t, err)
	return pods.Items
}

func (c *churn) checkTheEnd() {
	c.eventually("", "squeue --noheader")
	batch := 0
	for line := range strings.Lines(c.kubectl(inLogin + "squeue --noheader --states=all --Format=JobID:12,Name:14,State:14,RestartCnt:4,NodeList:30")) {
		job := strings.Fields(line)
		if job[1] != "interactive" {
			batch++
		}
		// srun cancels a job that is still waiting as slurmctld goes, and which never had a node.
		if neverRan := job[1] == "interactive" && len(job) == 4; job[2] != "COMPLETED" && !neverRan || job[3] != "0" {
			c.t.Errorf("a job was lost or requeued: %s", line)
		}
	}
	if submitted := int(c.submitted.Load()); batch < submitted {
		c.t.Errorf("Slurm knows %d of %d batch jobs", batch, submitted)
	}
	c.allSleep("burst-[0-1]")
	workers := fmt.Sprintf("worker-[0-%d]", c.replicas-1)
	c.eventually(workers+"/idle", "sinfo --noheader --partition=all --format=%N/%t --nodes=worker-[0-9]")
	c.until(func() error {
		pods, revision := c.workerPods(), c.kubectl("get statefulset worker --output=jsonpath={.status.updateRevision}")
		records := c.kubectl(inLogin + "scontrol show nodes")
		for _, pod := range pods {
			if pod.Labels[string(labels.State)] != string(api.StateIdle) || pod.Labels["controller-revision-hash"] != revision || !strings.Contains(records, "uid="+string(pod.UID)) {
				return fmt.Errorf("%s has the labels %v, and Slurm has:\n%s", pod.Name, pod.Labels, records)
			}
		}
		return unless(len(pods) == c.replicas, fmt.Sprint(len(pods), " Pods"))
	})
}
