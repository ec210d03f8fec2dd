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
	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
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
	// shapes counts the rollouts that have changed the workers' features.
	shapes int
	edits  edits
	// cgroupConf is the good one.
	cgroupConf string
	// outages is odd while slurmctld's Pod is being replaced. sinfos counts the calls outside those times.
	outages atomic.Int64
	sinfos  int
}

// TestJobsSurviveRandomMaintenance takes 240 actions under make soak. RAPID_SEED chooses them.
func TestJobsSurviveRandomMaintenance(t *testing.T) {
	seed, _ := strconv.ParseUint(os.Getenv("RAPID_SEED"), 10, 64) // Zero is a seed too.
	s := newSite(t, "churn", mainSuite, sandbox.CPUNode, sandbox.JetsonNode)
	s.sleepers, s.edits = 2, []string{"slurm.role: worker", "slurm.role: worker\n        slurm.recovery-time: 5s"}
	c := &churn{site: s.start(4), random: rand.New(rand.NewPCG(seed, 0)), replicas: 4}
	defer c.stop()
	defer func() {
		if t.Failed() {
			c.describe()
		}
	}()
	c.edits.original, c.cgroupConf = c.slurmConf(), c.kubectl("get configmap slurm-conf --output", `jsonpath={.data.cgroup\.conf}`)+"\n"
	c.writeConf()
	c.awaitLastEdit()
	ctx, stopJobs := context.WithCancel(t.Context())
	var streams sync.WaitGroup
	defer streams.Wait()
	defer stopJobs()
	streams.Go(func() { c.submitBatchJobs(ctx) })
	streams.Go(func() { c.runInteractiveJobs(ctx) })
	streams.Go(func() { c.askSinfo(ctx) })

	actions := map[string]func(){
		"delete a Pod": c.deletePod, "drain a Node": c.drainMachine, "cordon a Node": c.cordon, "roll out": c.rollOut, "scale": c.scale,
		"restart slurmctld": c.restartSlurmctld, "kill the worker controller": c.crashWorkerController, "an admin's drain or resume": c.holdOrRelease,
		"roll out another shape": c.reshape, "kill a slurmd": c.crashSlurmd,
		"a good edit": c.editWell, "a bad edit": c.editBadly, "rename a partition that has a job": c.renameBusyPartition,
		"a fault that flaps": c.flap, "notices": c.giveNotices,
	}
	// Each round has every action once, in a new order.
	names, counts := slices.Sorted(maps.Keys(actions)), map[string]int{}
	for range expect.Soak(1, 16) {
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
	c.writeConf()
	c.awaitLastEdit()
	stopJobs()
	streams.Wait()
	c.checkTheEnd()
	t.Logf("%v; %d batch jobs, %d interactive ones, %d drains by an admin, %d calls of sinfo", counts, c.submitted.Load(), c.interactive.Load(), c.holds, c.sinfos)
}

// submitBatchJobs keeps a few jobs waiting. Half of them could be requeued. They have the flags that users give, and their
// Comment says where they may run. The elastic workers get only a tenth, so that they keep waking and falling asleep.
func (c *churn) submitBatchJobs(ctx context.Context) {
	for ticks := time.Tick(time.Second); ctx.Err() == nil; <-ticks {
		// Jobs for the worker that the admin has drained wait for long.
		pending, err := c.try("", inLogin+"squeue --noheader --states=PENDING --format=%A/%n")
		if err != nil || strings.Count(pending+"\n", "/\n") > 2 || len(strings.Fields(pending)) > 30 {
			continue
		}
		script := "last=1;"
		for range 3 {
			n := c.submitted.Add(1)
			// These three workers are never scaled away.
			node := fmt.Sprint("worker-", n/7%3)
			flags := []string{
				"--exclude=burst-[0-1] --nodes=2 --comment=worker", "--nodelist=" + node + " --comment=" + node, "--exclude=burst-[0-1]," + node + " --comment=not-" + node,
				"--exclude=burst-[0-1] --export=NONE --comment=worker", "--exclude=burst-[0-1] --array=1-2 --export=A=1 --comment=worker",
				"--exclude=burst-[0-1]," + node + " --dependency=afterany:$last --comment=not-" + node, "--nodelist=" + node + " --begin=now+20 --comment=" + node,
			}[n%7]
			if n%10 == 0 {
				flags = "--partition=burst --comment=burst"
			}
			script += fmt.Sprintf("id=$(sbatch --parsable --chdir=/tmp %s --%srequeue --wrap 'srun /bin/sleep %d') && last=$id && echo Submitted;", flags, []string{"", "no-"}[n/10%2^n%2], 2+n%5)
		}
		if output, _ := c.try("", inLogin+"sh -c", script+"true"); strings.Count(output, "Submitted") < 3 {
			c.submitted.Add(int64(strings.Count(output, "Submitted") - 3)) // slurmctld was down, or a node had no record just then.
		}
	}
}

// mayRun reports whether a job's Comment allows its nodes.
func mayRun(comment, nodes string) bool {
	list, err := hostlist.Parse(nodes)
	excluded, excludes := strings.CutPrefix(comment, "not-")
	if excludes {
		comment = "worker"
	}
	return err == nil && list.Len() > 0 && !slices.ContainsFunc(slices.Collect(list.All()), func(node string) bool {
		return !strings.HasPrefix(node, comment) || excludes && node == excluded
	})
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

// reshape gives the workers another feature, and so new records.
func (c *churn) reshape() {
	c.shapes++
	c.kubectl("patch statefulset worker --type=json --patch", fmt.Sprintf(`[{"op":"add","path":"/spec/template/spec/containers/0/args","value":["--conf","Feature=shape%d"]}]`, c.shapes))
}

func (c *churn) setPartition(state string) {
	c.until(func() error {
		_, err := c.try("", inLogin+"scontrol update PartitionName=all State="+state)
		return err
	})
}

// crashSlurmd tries until it finds a worker whose slurmd runs, and has launched all its jobs. A crash loses a launch that is under way, on a machine too.
func (c *churn) crashSlurmd() {
	// A reconfigure would open the partition again, and the job of a rename runs in another.
	c.until(func() error {
		status, _ := c.slurmgate("status --config")
		return unless(!strings.Contains(status, "waits") || strings.Contains(status, string(api.ConfigInvalid)), status)
	})
	c.setPartition("DOWN")
	defer c.setPartition("UP")
	c.until(func() error {
		_, err := c.try("", "exec "+c.anyWorker()+" --container=slurm -- sh -ec", `
			jobs=$(squeue --noheader --states=RUNNING --nodelist=$(hostname) | wc -l)
			test $jobs = $(cat /proc/[0-9]*/comm | grep -cx sleep)
			`+signalScript("KILL", slurmdProcess))
		return err
	})
}

func (c *churn) scale() {
	c.replicas = []int{3, 4, 5}[(c.replicas-3+1+c.random.IntN(2))%3]
	c.kubectl(fmt.Sprint("scale statefulset worker --replicas=", c.replicas))
}

// restartSlurmctld waits until each running job has its step. An srun that starts while slurmctld is away fails, on a machine too.
// Edits stay as they are, so the restart may fall into one.
func (c *churn) restartSlurmctld() {
	c.setPartition("DOWN")
	defer c.setPartition("UP")
	c.until(func() error {
		_, err := c.try("", inLogin+"sh -ec", `for job in $(squeue --noheader --states=RUNNING --format=%A); do scontrol show step $job.0 | grep -q State=RUNNING; done`)
		return err
	})
	c.outages.Add(1)
	defer c.outages.Add(1)
	c.kubectl("delete pod controller-0")
	c.podWhere("controller-0", kube.IsReady)
	c.eventually("all", "sinfo --noheader --partition=all --format=%R")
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
	for line := range strings.Lines(c.slurm("squeue --noheader --states=all --Format='JobID:0|,Name:0|,State:0|,RestartCnt:0|,Comment:0|,NodeList:0'")) {
		job := strings.Split(strings.TrimSpace(line), "|")
		name, state, restarts, comment, nodes := job[1], job[2], job[3], job[4], job[5]
		if name != "interactive" {
			batch++
		} else if comment = "worker"; nodes == "" {
			continue // srun cancels a job that is still waiting as slurmctld goes.
		}
		if state != "COMPLETED" || restarts != "0" {
			c.t.Errorf("a job was lost or requeued: %s", line)
		} else if !mayRun(comment, nodes) {
			c.t.Errorf("a job ran where it must not: %s", line)
		}
	}
	if submitted := int(c.submitted.Load()); batch < submitted {
		c.t.Errorf("Slurm knows %d of %d batch jobs", batch, submitted)
	}
	c.allSleep("burst-[0-1]")
	c.hasReservations(0)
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
