package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// example is the example Slurm cluster on one release.
type example struct {
	namespace
	suite sandbox.Suite
}

func TestTheExample(t *testing.T) {
	t.Parallel()
	forSuites(t, func(t *testing.T, suite sandbox.Suite) {
		for _, step := range []struct {
			name string
			run  func(example)
		}{
			{"applied in the worst order", example.applyBackwards},
			{"a GPU job runs where its partition is", example.runGPUJob},
			{"two jobs share a worker", example.shareWorker},
			{"a job finds its other nodes by name", example.resolveWorkers},
			{"a Job with sackd or munged ends", example.runKubernetesJob},
			{"a worker that died during a job comes back on other hardware", example.replaceDeadWorker},
			{"a drain outlives its Pod", example.keepDrain},
			{"a new controller knows the workers", example.restartController},
			{"more workers all become idle", example.scaleUp},
		} {
			if !t.Run(step.name, func(t *testing.T) { step.run(example{namespace{t, suite.Namespace()}, suite}) }) {
				return
			}
		}
	})
}

const inLogin = "exec login-0 --container=slurm -- "

// eventually waits until a command in the login Pod prints want.
func (e example) eventually(want, command string) {
	e.t.Helper()
	expect.Eventually(e.t, "{"+want+"}", func() string {
		output, err := e.try("", inLogin+command)
		return fmt.Sprint("{", output, "} ", err)
	})
}

// startWorker starts the bare Pod "early", whose Slurm container is named main.
func (e example) startWorker(annotations, command string) {
	e.t.Helper()
	manifest := podYAML("early", bareWorker(e.suite.Auth())+annotations, "image: "+e.suite.Image()+", command: "+command, "")
	e.apply(strings.Replace(manifest, "terminationGracePeriodSeconds: 0", "terminationGracePeriodSeconds: 30", 1))
}

const slurmd = "[slurmd, -D, -Z, --conf, $(SLURMGATE_NODE_CONF)]"

func (e example) applyBackwards() {
	dir, err := box.PrepareExample(e.t.Context(), e.suite)
	expect.NoError(e.t, err)
	e.awaitAccount()
	// Without GPUs its Gres is still one that Slurm takes.
	e.startWorker("slurm.gpu: h100, slurm.drain-timeout: '0', slurm.manage-node: 'false'", "[slurmd, -D, -Z, --conf, 'Gres=$(SLURMGATE_GRES) Feature=$(SLURMGATE_FEATURES)']")
	e.gateSays("early", "waiting for slurm.conf: /etc/slurm/slurm.conf: the file does not exist")
	for document := range strings.SplitSeq(e.kubectl("kustomize "+dir), "\n---\n") {
		if strings.Contains(document, "\nkind: ConfigMap\n") {
			e.apply(document)
		}
	}
	e.gateSays("early", "waiting for the controller: controller:6817 does not resolve")
	expect.Equal(e.t, "the node", e.podIn(corev1.PodPending, "early").Spec.NodeName, sandbox.H100Node)

	e.kubectl("apply --kustomize=" + dir)
	e.gateSays("early", "the controller controller:6817 is serving")
	e.eventually("idle=3", "sinfo --noheader --partition=all --nodes=early,worker-0,gpu-worker-0 --format=%t=%D")
	// A job that outlasts its start-up needs the controller to find the login Pod.
	expect.Contains(e.t, e.kubectl(inLogin+"srun --nodes=3 sh -c", "sleep 0.5; echo on $(hostname)"), "on early", "on worker-0", "on gpu-worker-0")
	for _, pod := range []string{"early", "gpu-worker-0"} {
		status := e.podIn(corev1.PodRunning, pod).Status
		for _, container := range append(status.InitContainerStatuses, status.ContainerStatuses...) {
			expect.Equal(e.t, "restarts of "+container.Name, container.RestartCount, 0)
		}
	}
}

const h100Features = "nvidia,h100,cuda-12,cuda-11,nvme,ssd,lustre,infiniband,on-prem"

func (e example) runGPUJob() {
	expect.Equal(e.t, "the job's output", e.kubectl(inLogin+"srun -p gpu -C h100 --gres=gpu:1 hostname"), "gpu-worker-0")
	pod := e.podIn(corev1.PodRunning, "gpu-worker-0")
	expect.Equal(e.t, "its node", pod.Spec.NodeName, sandbox.H100Node)
	expect.Equal(e.t, "its selector", fmt.Sprint(pod.Spec.NodeSelector), "map[partition.slurmgate.io/gpu:true slurmgate.io/detected:true]")
	e.eventually(h100Features+"/gpu:h100:1/1/907", "sinfo --noheader --partition=gpu --nodes=gpu-worker-0 --format=%f/%G/%c/%m")
	expect.Equal(e.t, "the gate has warnings", strings.Contains(e.log("gpu-worker-0", "init-slurm"), "warning"), false)
	expect.Equal(e.t, "the partition's nodes", e.kubectl("get nodes --selector=demo.partition.slurmgate.io/gpu --output=name"), "node/"+sandbox.H100Node)
}

func (e example) shareWorker() {
	for range 2 {
		e.kubectl(inLogin+"sbatch --job-name=half --nodelist=worker-0 --chdir=/tmp --wrap", "sleep 1000")
	}
	e.eventually("RUNNING/512M\nRUNNING/512M", "squeue --noheader --format=%T/%m")
	e.kubectl(inLogin + "scancel --name=half")
	e.eventually("", "squeue --noheader")
}

func (e example) resolveWorkers() {
	found := e.kubectl(inLogin+"srun --nodelist=worker-0,gpu-worker-0 sh -c", "getent hosts $(scontrol show hostnames)")
	for _, name := range []string{"worker-0", "gpu-worker-0"} {
		expect.Equal(e.t, "the nodes that found "+name, strings.Count(found, e.podIn(corev1.PodRunning, name).Status.PodIP+" "), 2)
	}
}

func (e example) runKubernetesJob() {
	e.apply(`apiVersion: batch/v1
kind: Job
metadata: {name: ping}
spec:
  backoffLimit: 0
  template:
    metadata: {annotations: {slurm.role: login, slurm.config: slurm-conf, ` + e.suite.Auth().String() + `}}
    spec:
      restartPolicy: Never
      securityContext: {runAsUser: 65534, fsGroup: 4321}
      containers: [{name: main, image: "` + e.suite.Image() + `", command: [sinfo]}]`)
	e.kubectl("wait --for=condition=Complete --timeout=3m job/ping")
	expect.Contains(e.t, e.kubectl("logs job/ping --container=main"), "gpu-worker-0")
}

// replaceDeadWorker uses the Pod "early", which has no agent to mark it down as it goes.
func (e example) replaceDeadWorker() {
	const jobs = "squeue --noheader --sort=j --format=%j:%T:%N"
	e.kubectl(inLogin+"sbatch --job-name=batch --nodelist=early --mem=1 --chdir=/tmp --wrap", "sleep 1000")
	e.kubectl(inLogin+"sh -c", "srun --job-name=wide --nodelist=early,worker-0 --mem=1 sleep 1000 >/dev/null 2>&1 &")
	e.eventually("batch:RUNNING:early\nwide:RUNNING:early,worker-0", jobs)
	// The held job keeps the worker controller from removing the record.
	e.kubectl(inLogin+"sbatch --hold --job-name=batch --exclude=early --wrap", "true")
	e.kubectl("delete pod early --grace-period=1")

	e.startWorker("slurm.gpu: jetson-orin", slurmd)
	e.eventually("idle/nvidia,jetson-orin,cuda-11,edge", "sinfo --noheader --partition=all --nodes=early --format=%t/%f")
	e.eventually("gpu-worker-0", "sinfo --noheader --partition=gpu --format=%N")
	e.eventually("batch:PENDING:\nbatch:PENDING:", jobs)
	e.kubectl(inLogin + "scancel --name=batch")
	expect.Equal(e.t, "a job there", e.kubectl(inLogin+"srun -C jetson-orin hostname"), "early")
	expect.Equal(e.t, "the controller's restarts", e.podIn(corev1.PodRunning, "controller-0").Status.ContainerStatuses[0].RestartCount, 0)
}

func (e example) keepDrain() {
	const state, reason = "sinfo --noheader --partition=all --nodes=early --format=%t/%E", `"fan" 2; State=IDLE`
	// Until the admin has drained it, only a job that names it keeps the worker controller from removing its record.
	e.kubectl(inLogin+"sbatch --hold --job-name=held --nodelist=early --wrap", "true")
	e.kubectl("delete pod early")
	// Whether or not a late answer of its slurmd has made it idle again, it takes no jobs.
	e.eventually("early/slurmgate: its Pod has stopped", "sinfo --noheader --partition=all --states=drained --format=%N/%E")
	e.kubectl(inLogin+"scontrol update NodeName=early State=DRAIN", `Reason="`+reason+`"`)
	e.kubectl(inLogin + "scancel --name=held")

	// Between the two workers comes one whose slurmd never starts.
	e.startWorker("slurm.gpu: 'false'", "[sh, -c, 'trap exit TERM; sleep 1000 & wait']")
	expect.Eventually(e.t, "waiting for slurmd to register", func() string { return e.log("early", "main") })
	e.podIn(corev1.PodRunning, "early")
	e.kubectl("delete pod early")

	e.startWorker("slurm.gpu: 'false'", slurmd)
	e.eventually("drain/"+reason+"/ssd,hdd,nfs,roce,on-prem", state+"/%f")
	e.kubectl(inLogin + "scontrol update NodeName=early State=RESUME")
	expect.Equal(e.t, "a job there", e.kubectl(inLogin+"srun --nodelist=early hostname"), "early")

	// Slurm deletes no node that is reserved, so one of another shape says why it takes no jobs yet.
	e.kubectl(inLogin + "scontrol create ReservationName=r Nodes=early Users=root StartTime=now Duration=60")
	e.eventually("resv/none", state)
	e.kubectl("delete pod early")
	e.startWorker("slurm.locality: edge", slurmd)
	expect.Eventually(e.t, "early is the only node of the reservation r", func() string { return e.log("early", "main") })
	e.kubectl(inLogin + "scontrol delete ReservationName=r")
	e.eventually("idle/none/edge", state+"/%f")
}

// restartController leaves a controller that knows the dynamic nodes only from its volume.
func (e example) restartController() {
	e.kubectl("delete pod controller-0")
	e.podIn(corev1.PodRunning, "controller-0")
	e.eventually("gpu-worker-0", "sinfo --noheader --partition=gpu --format=%N")
}

// scaleUp starts 60 workers under make soak. The example's MaxNodeCount is 64.
func (e example) scaleUp() {
	workers := expect.Soak(3, 60)
	e.kubectl("scale statefulset burst --replicas=0")
	e.kubectl(fmt.Sprintf("scale statefulset worker --replicas=%d", workers))
	e.kubectl(fmt.Sprintf("wait statefulset worker --timeout=20m --for=jsonpath={.status.readyReplicas}=%d", workers))
	nodes := fmt.Sprintf("worker-[0-%d]", workers-1)
	e.eventually(nodes, "sinfo --noheader --partition=all --states=idle --responding --format=%N --nodes="+nodes)
	hostnames := strings.Fields(e.kubectl(inLogin + "srun --nodelist=" + nodes + " hostname"))
	expect.Equal(e.t, "the tasks of a job on all workers", len(hostnames), workers)
}
