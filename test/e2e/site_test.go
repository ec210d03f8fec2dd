package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// site is a copy of the example for a test that cordons Nodes. Its controller and its login Pod stay on a Node that is not.
type site struct {
	example
	auth sandbox.Auth
	// machines are the Nodes of its workers.
	machines []string
	// files are more lines for the data of its ConfigMap.
	files string
	// parameters are its SlurmctldParameters.
	parameters string
	// sleepers is the size of the StatefulSet burst, whose workers sleep after 3 s.
	sleepers int
	// annotations are more lines for the Pod template of the StatefulSet worker.
	annotations string
	// edits are pairs of an old and a new text in its manifests.
	edits []string
}

// siteConf keeps the jobs that have ended, and starts those that wait sooner than Slurm would.
const siteConf = `MaxNodeCount=64
    SchedulerParameters=sched_interval=2,batch_sched_delay=1
    MinJobAge=7200`

func newSite(t *testing.T, name string, suite sandbox.Suite, machines ...string) site {
	return site{example: example{namespace{t, name + "-" + string(suite)}, suite}, auth: suite.Auth(), machines: machines}
}

// start adds lines to slurm.conf.
func (s site) start(workers int, lines ...string) site {
	dir, err := box.PrepareExampleWith(s.t.Context(), s.suite, s.auth, s.name)
	expect.NoError(s.t, err)
	if s.parameters != "" {
		lines = append(lines, "SlurmctldParameters="+s.parameters)
	}
	conf := strings.Join(append([]string{siteConf}, lines...), "\n    ")
	const spec = "    spec:\n      automountServiceAccountToken: false\n"
	for document := range strings.SplitSeq(s.kubectl("kustomize "+dir), "\n---\n") {
		on := sandbox.H100Node
		switch {
		case strings.Contains(document, "name: gpu-worker\n"):
			continue
		case strings.Contains(document, "slurm.elastic"):
			on = strings.Join(s.machines, ", ")
			document = regexp.MustCompile(`replicas: \d`).ReplaceAllString(document, fmt.Sprint("replicas: ", s.sleepers))
			document = strings.ReplaceAll(document, "        app: burst\n", "        app: burst\n        site: "+s.name+"\n")
		case strings.Contains(document, "slurm.role: worker"):
			on = strings.Join(s.machines, ", ")
			document = strings.NewReplacer("replicas: 1", fmt.Sprint("replicas: ", workers), `slurm.gpu: "false"`, s.annotations,
				"        app: worker\n", "        app: worker\n        site: "+s.name+"\n", "25%", `"2"`).Replace(document)
		}
		document = strings.NewReplacer(s.edits...).Replace(document)
		s.apply(strings.NewReplacer("MaxNodeCount=64", conf, "DefMemPerCPU=512", "DefMemPerNode=1", "SuspendTime=60", "SuspendTime=3",
			"\n  slurm.conf:", "\n"+s.files+"  slurm.conf:", spec, spec+"      "+affinityTo(on)+"\n").Replace(document))
	}
	for i := range workers {
		s.podIs(fmt.Sprint("worker-", i), api.StateIdle)
	}
	for i := range s.sleepers {
		s.podIs(fmt.Sprint("burst-", i), api.StateAsleep)
	}
	s.podWhere("login-0", kube.IsReady)
	return s
}

func affinityTo(machines string) string {
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: " +
		"[{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [" + machines + "]}]}]}}}"
}

// stop leaves nothing behind. It does not wait for the workers to drain.
func (s site) stop() {
	s.kubectl("uncordon " + strings.Join(s.machines, " "))
	s.kubectl("delete statefulsets --all --cascade=orphan")
	s.kubectl("delete pods --all --grace-period=1 --wait=false")
	s.kubectl("delete --wait=false --ignore-not-found namespace/" + s.name + " clusterrolebinding/slurmgate-workers-nodes." + s.name)
}

// step is a part of a test that builds on the parts before it.
type step struct {
	name string
	run  func(site)
}

// take stops at the first step that fails, and then logs what the site looks like.
func (s site) take(steps ...step) {
	for _, each := range steps {
		if !s.t.Run(each.name, func(t *testing.T) { each.run(s.in(t)) }) {
			s.describe()
			return
		}
	}
}

func (s site) describe() {
	slurmSays, _ := s.try("", inLogin+"sh -c", "scontrol show nodes; scontrol show reservations; squeue --states=all --long")
	s.t.Log(s.kubectl("get pods --output=wide --show-labels"), "\n", slurmSays, s.log("controller-0", api.WorkersName), s.log("controller-0", "slurm"))
	logs, _ := s.try("", "logs --selector=slurmgate.io/role=worker --all-containers --prefix --ignore-errors --tail=60")
	s.t.Log(logs)
}

// slurm runs a script in the login Pod.
func (s site) slurm(script string) string {
	s.t.Helper()
	return s.kubectl(inLogin+"sh -ec", script)
}

func (s site) in(t *testing.T) site {
	s.t = t
	return s
}

// podIs waits until a Pod has a state. One that takes jobs must be ready too.
func (s site) podIs(name string, state api.WorkerState) *corev1.Pod {
	s.t.Helper()
	return s.podWhere(name, func(pod *corev1.Pod) bool {
		return pod.Labels[string(labels.State)] == string(state) && (!state.TakesJobs() || kube.IsReady(pod))
	})
}

// replaced waits until a Pod's name has another Pod, in a state.
func (s site) replaced(old *corev1.Pod, state api.WorkerState) *corev1.Pod {
	s.t.Helper()
	s.podWhere(old.Name, func(pod *corev1.Pod) bool { return pod.UID != old.UID })
	return s.podIs(old.Name, state)
}

// nodeIs waits until sinfo shows a node as STATE/REASON.
func (s site) nodeIs(node, want string) {
	s.t.Helper()
	s.eventually(want, "sinfo --noheader --partition=all --format=%t/%E --nodes="+node)
}

func (s site) hasEvent(object, reason string, texts ...string) {
	s.t.Helper()
	events := func() string {
		return s.kubectl("get events --output=custom-columns=:.reason,:.message --field-selector=involvedObject.name=" + object + ",reason=" + reason)
	}
	expect.Eventually(s.t, reason, events)
	expect.Contains(s.t, events(), texts...)
}

// job is one that cannot be requeued, and that runs until it is told to end.
type job struct {
	site
	id, name string
	// ended has the result of an interactive job's srun.
	ended chan error
}

// jobScript waits for a file, so that ending the job takes a new step on its nodes.
const jobScript = `until [ -e /tmp/end-$SLURM_JOB_ID ]; do sleep 0.2; done`

func (s site) startBatchJob(nodes string) job {
	s.t.Helper()
	j := job{site: s, name: fmt.Sprint("batch-", namespaces.Add(1))}
	s.kubectl(inLogin+"sbatch --no-requeue --time=60 --chdir=/tmp --job-name="+j.name+" --nodelist="+nodes+" --wrap", "srun sh -c '"+jobScript+"'")
	return j.running()
}

func (s site) startInteractiveJob(nodes string) job {
	s.t.Helper()
	j := job{site: s, name: fmt.Sprint("interactive-", namespaces.Add(1)), ended: make(chan error, 1)}
	go func() {
		_, err := s.try("", inLogin+"srun --job-name="+j.name+" --nodelist="+nodes+" sh -c", jobScript)
		j.ended <- err
	}()
	return j.running()
}

func (j job) running() job {
	j.t.Helper()
	j.eventually("RUNNING", "squeue --noheader --format=%T --name="+j.name)
	j.id = j.kubectl(inLogin + "squeue --noheader --format=%A --name=" + j.name)
	j.eventually(j.id+".0", "squeue --noheader --steps="+j.id+".0 --format=%i")
	return j
}

// complete ends the job, which must have lived until now.
func (j job) complete() {
	j.t.Helper()
	j.eventually("RUNNING", "squeue --noheader --states=all --format=%T --jobs="+j.id)
	// The job's end may cut this step short.
	_, err := j.try("", inLogin+"srun --overlap --jobid="+j.id+" touch /tmp/end-"+j.id)
	// After a restart, slurmctld 22.05 no longer tells new steps the addresses of a job's dynamic nodes.
	if j.suite == sandbox.Slurm2205 && err != nil {
		for pod := range strings.FieldsSeq(j.kubectl("get pods --output=name", "--selector=slurmgate.io/state in (busy,draining)")) {
			_, _ = j.try("", "exec "+pod+" --container=slurm -- touch /tmp/end-"+j.id)
		}
	}
	j.eventually("COMPLETED", "squeue --noheader --states=all --format=%T --jobs="+j.id)
	if j.ended != nil {
		expect.NoError(j.t, <-j.ended)
	}
}

func bareWorker(auth sandbox.Auth) string {
	return "slurm.role: worker, slurm.config: slurm-conf, " + auth.String() + ", "
}

// startBareWorker starts a Pod of its own on the site's first Node. container is the inside of a flow mapping.
func (s site) startBareWorker(name, annotations, container string) {
	s.t.Helper()
	s.startBareWorkerWith(name, annotations, container, affinityTo(s.machines[0]))
}

// startBareWorkerWith takes lines for the Pod's spec.
func (s site) startBareWorkerWith(name, annotations, container, spec string) {
	s.t.Helper()
	manifest := podYAML(name, bareWorker(s.auth)+annotations,
		"image: "+s.suite.Image()+", "+container, spec)
	s.apply(strings.Replace(manifest, "terminationGracePeriodSeconds: 0", "terminationGracePeriodSeconds: 30", 1))
}

func (s site) logs(pod, container, want string) {
	s.t.Helper()
	expect.Eventually(s.t, want, func() string { return s.log(pod, container) })
}

func (s site) workerMetrics() string {
	return s.kubectl("get --raw=/api/v1/namespaces/" + s.name + "/pods/controller-0:6816/proxy/metrics")
}

// shows waits until slurmgate status has a row that matches a pattern.
func (s site) shows(row string) {
	s.t.Helper()
	s.until(func() error {
		table, _ := s.slurmgate("status")
		return unless(regexp.MustCompile("(?m)^"+row).MatchString(table), table)
	})
}

// doctorSays waits until doctor, for this namespace, prints a text.
func (s site) doctorSays(want string) {
	s.t.Helper()
	expect.Eventually(s.t, want, func() string {
		output, _ := s.slurmgate("doctor")
		return output
	})
}

// killWorkerController ends the program in the controller's sidecar, as a crash would.
func (s site) killWorkerController() error {
	_, err := s.try("", "exec controller-0 --container=slurm-workers -- sh -c", signalScript("KILL", "/slurmgate/bin/slurmgate?serve*"))
	return err
}

// slurmdProcess also matches a slurmd that has executed itself at a reconfigure.
const slurmdProcess = "slurmd?-D*|/usr/sbin/slurmd*"

// signalScript signals the processes whose command line matches a pattern of the shell's. It fails if there is none.
func signalScript(signal, pattern string) string {
	return `sent=; for p in /proc/[0-9]*; do case $(tr '\0' ' ' <$p/cmdline) in ` + pattern + `) kill -` + signal + ` ${p#/proc/} && sent=1;; esac; done 2>/dev/null; test -n "$sent"`
}

func (s site) signal(signal, pod, container, pattern string) {
	s.t.Helper()
	s.kubectl("exec "+pod+" --container="+container+" -- sh -c", signalScript(signal, pattern))
}

func (s site) kill(pod, container, pattern string) {
	s.t.Helper()
	s.signal("KILL", pod, container, pattern)
}
