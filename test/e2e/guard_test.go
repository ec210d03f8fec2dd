package e2e

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/internal/agent/guard"
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

var plainPool = pool{
	name:      "plain",
	container: "resources: {requests: {cpu: 100m}, limits: {cpu: 2, memory: 600Mi}}, volumeMounts: [{name: shm, mountPath: /dev/shm}]",
	spec:      "volumes: [{name: shm, emptyDir: {medium: Memory}}]",
}

const plain = "plain-0"

func TestAPlainPodOnARealNode(t *testing.T) {
	onEachRelease(t, func(t *testing.T, suite sandbox.Suite) {
		s := vmSite(t, "plain", suite)
		defer s.stop()
		s.kubectl("label namespace " + s.name + " pod-security.kubernetes.io/enforce=baseline")
		s.startPool(plainPool)
		s.podIs(plain, api.StateIdle)
		s.take(
			step{"Slurm is told the limit less the reserve", func(s site) {
				s.eventually("2 492", "sinfo --noheader --partition=all --format=%2c%m --nodes="+plain)
				s.doctorSays(s.name + "/plain: the memory guard")
			}},
			step{"the guard rests on an idle worker", site.restIdle},
			step{"20 jobs that run past their memory end alone", site.endOffenders},
			step{"an interactive job is told why it ends", site.endInteractiveOffender},
			step{"of an array only the offender ends", site.endArrayTask},
			step{"the page cache does not count", func(s site) {
				s.runs(plain, "--mem=50", "dd if=/dev/zero of=big bs=1M count=900 && cat big > /dev/null && rm big")
			}},
			step{"Slurm follows a resize once the node is idle", site.followResize},
			step{"explain tells of a container that was killed all the same", site.explainMemoryKill},
		)
	})
}

// restIdle takes the kernel's count of the nanoseconds that each thread has run.
func (s site) restIdle() {
	const seconds = 30
	var own, all float64
	_, err := fmt.Sscan(s.inWorker(plain, fmt.Sprintf(`cd /proc/1/task; guard=$(dirname $(grep -l %s */comm))
used() { sum=0; for task; do read ran rest < $task/schedstat; sum=$((sum + ran)); done; echo $sum; }
own=$(used $guard) all=$(used *); sleep %d; echo $(($(used $guard) - own)) $(($(used *) - all))`, guard.ThreadName, seconds)), &own, &all)
	expect.NoError(s.t, err)
	const percent = seconds * 1e7
	if s.t.Logf("the guard takes %.3f%% of a core, and the whole agent %.2f%%", own/percent, all/percent); own == 0 || own/percent >= 0.5 {
		s.t.Error("the guard must run, and take under 0.5%")
	}
}

// offences each take far more than the worker has.
var offences = []string{
	`for i in $(seq 30); do perl -e '$_ = "x"; $_ x= 30 << 20; sleep' & done; wait`,
	"dd if=/dev/zero of=/dev/null bs=1500M count=1",
	`srun perl -e 'push @all, "x" x 1e6 while 1'`,
	"dd if=/dev/zero of=/dev/shm/big bs=1M count=1500",
	"for i in $(seq 60); do head -c 20M /dev/zero > /dev/shm/part-$i; done",
	"(setsid tail /dev/zero &); sleep 1000",
	"trap '' TERM; while :; do tail /dev/zero; done",
}

func (s site) endOffenders() {
	_, complete := s.startNeighbour(plain)
	for i := range 20 {
		id := s.submit(offender, plain, "--mem=50", offences[i%len(offences)])
		state, output := s.outcome(plain, id)
		s.t.Log(output)
		expect.Equal(s.t, "the state of job "+id, state, "CANCELLED")
		for _, text := range []string{output, s.slurm("scontrol show job " + id + " | grep AdminComment || true")} {
			expect.Contains(s.t, text, "slurmgate: out of memory", "ending job "+id+", which")
		}
		if s.t.Failed() {
			return
		}
	}
	complete(s)
	expect.Equal(s.t, "the container's restarts", s.restarts(plain), 0)
}

func (s site) endInteractiveOffender() {
	_, err := s.try("", inLogin+"runuser --user="+offender+" -- srun --chdir=/tmp --mem=50 --nodelist="+plain+" tail /dev/zero")
	expect.ErrorContains(s.t, err, "slurmgate: out of memory")
}

// endArrayTask has the last task offend, whose id is also the whole array's.
func (s site) endArrayTask() {
	id := s.submit(offender, plain, "--mem=50 --array=0-1", "[ $SLURM_ARRAY_TASK_ID = 0 ] || tail /dev/zero\nuntil [ -e /tmp/end-array ]; do sleep 1; done")
	s.eventually("CANCELLED", "squeue --noheader --states=all --format=%T --jobs="+id+"_1")
	s.inWorker(plain, "touch /tmp/end-array")
	s.eventually("COMPLETED", "squeue --noheader --states=all --format=%T --jobs="+id+"_0")
}

func (s site) followResize() {
	_, complete := s.startNeighbour(plain)
	s.kubectl("patch pod "+plain+" --subresource=resize", `--patch={"spec": {"containers": [{"name": "slurm", "resources": {"limits": {"cpu": "3", "memory": "800Mi"}}}]}}`)
	s.podIs(plain, api.StateDraining)
	complete(s)
	s.eventually("3 688 idle", "sinfo --noheader --partition=all --format=%2c%4m%t --nodes="+plain)
	s.runs(plain, "--mem=650 --cpus-per-task=3", "true")
	expect.Equal(s.t, "the container's restarts", s.restarts(plain), 0)
}

func (s site) explainMemoryKill() {
	id, _ := s.startNeighbour(plain)
	s.onMachine(signalScript("STOP", "*/slurmgate-gate?agent*"))
	_, _ = s.try("", "exec "+plain+" --container=slurm -- tail /dev/zero") // It ends with the container.
	s.explains(plain, "KilledForMemory", "its container was killed for lack of memory at 20", "which ended job "+id+"\n")
	s.eventually("3 688 idle", "sinfo --noheader --partition=all --format=%2c%4m%t --nodes="+plain)
}

// TestTheGuardsPaceOnARealNode reports how close the fastest jobs come to the limit. It asserts only that dd is caught.
func TestTheGuardsPaceOnARealNode(t *testing.T) {
	needVM(t)
	s := vmSite(t, "pace", mainSuite)
	defer s.stop()
	s.startPool(plainPool)
	s.podIs(plain, api.StateIdle)
	left := regexp.MustCompile(`has only (\d+) of`)
	// Each takes $1 MiB. fallocate does not even fill its pages, and refuses more than /dev/shm has. Two processes need not overlap.
	for way, tooMuch := range map[string]string{
		"dd if=/dev/zero of=/dev/null bs=$1M count=1 status=none":                                        "1200",
		"for i in 1 2; do dd if=/dev/zero of=/dev/null bs=$(($1 / 2))M count=1 status=none & done; wait": "1200",
		"fallocate -l $1M /dev/shm/$SLURM_JOB_ID && rm /dev/shm/$SLURM_JOB_ID":                           "590",
	} {
		script := "take() { " + way + "; }\n"
		seconds, err := strconv.ParseFloat(s.runs(plain, "--mem=450 --cpus-per-task=2", script+"take 400; TIMEFORMAT=%R; time take 400"), 64)
		expect.NoError(t, err)
		var rooms []string
		for range 5 {
			state, output := s.outcome(plain, s.submit(offender, plain, "--mem=50 --cpus-per-task=2", script+"take "+tooMuch))
			if match := left.FindStringSubmatch(output); match != nil {
				state = match[1]
			} else if strings.Contains(way, "dd") {
				t.Errorf("%s was not caught: %s", way, state)
			}
			rooms = append(rooms, state)
			s.podWhere(plain, kube.IsReady)
		}
		t.Logf("%.0f MiB/s; of a margin of 54 MiB, these were left: %s; %s", 400/seconds, strings.Join(rooms, ", "), way)
	}
}
