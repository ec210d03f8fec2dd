package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// newChartSite returns a namespace for the chart, with volumes for the release "slurm".
func newChartSite(t *testing.T, name string, suite sandbox.Suite, claims ...string) site {
	if suite == sandbox.Slurm2205 {
		t.Skip("the chart needs auth/slurm")
	}
	s := newSite(t, name, suite, sandbox.CPUNode)
	expect.NoError(t, box.PrepareChart(t.Context(), s.name, append(claims, "state-controller-0")...))
	s.awaitAccount()
	return s
}

// helm runs a command with files of values, of which later ones win.
func (s site) helm(command string, values ...string) string {
	s.t.Helper()
	args := strings.Fields(command + " --namespace=" + s.name)
	for _, content := range values {
		file := filepath.Join(s.t.TempDir(), "values.yaml")
		expect.WriteFile(s.t, file, content)
		// Helm splits at commas, and the directory has the test's name.
		args = append(args, `--values="`+file+`"`)
	}
	output, err := box.Helm(s.t.Context(), args...)
	expect.NoError(s.t, err)
	return output
}

const (
	installChart = "upgrade --install slurm " + sandbox.ChartDir
	// fastQueue is siteConf for the chart.
	fastQueue = `slurmConf: "SchedulerParameters=sched_interval=2,batch_sched_delay=1\nMinJobAge=7200\nDefMemPerNode=1"`
)

func TestTheChartFromAnImageAlone(t *testing.T) {
	t.Parallel()
	s := newChartSite(t, "chart", mainSuite)
	defer s.stop()
	image := "image: " + s.suite.Image()
	s.helm(installChart, image)
	s.take(
		step{"helm test runs a job", func(s site) {
			expect.Contains(s.t, s.helm("test slurm --logs --timeout=4m"), "Succeeded", "\nworker-0")
			s.kubectl("get configmap/slurm-conf pod/controller-0 pod/login-0")
		}},
		step{"an upgrade keeps the key, and adds a pool", func(s site) {
			key := s.kubectl("get secret slurm-auth --output=jsonpath={.data}")
			s.helm(installChart, image, fastQueue, "pools: {worker: {}, second: {}}")
			expect.Equal(s.t, "the key", s.kubectl("get secret slurm-auth --output=jsonpath={.data}"), key)
			s.eventually("second-0", "sinfo --noheader --partition=second --format=%N")
		}},
		step{"all find each other by their bare names", site.findEachOther},
		step{"an evicted login Pod waits for its srun", func(s site) { s.evictLoginUnder("worker-0") }},
	)
}

func (s site) findEachOther() {
	// No StatefulSet names this worker, and none has a Service.
	s.apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: loose}, spec: {selector: {matchLabels: {app: loose}}, template: {
  metadata: {labels: {app: loose}, annotations: {` + bareWorker(s.auth) + `}},
  spec: {containers: [{name: slurm, image: "` + s.suite.Image() + `", command: [` + api.RunSlurmdPath + `], resources: {requests: {memory: 64Mi}}}]}}}}`)
	s.kubectl("rollout status deployment loose")
	pods := []string{"controller-0", "login-0", "worker-0", "second-0", s.kubectl("get pods --selector=app=loose --output=jsonpath={.items[0].metadata.name}")}
	var want []string
	for _, pod := range pods {
		want = append(want, s.podWhere(pod, kube.IsReady).Status.PodIP)
	}
	for _, pod := range pods {
		expect.Equal(s.t, "the addresses that "+pod+" finds", s.inWorker(pod, "echo $(getent hosts "+strings.Join(pods, " ")+" | cut -d' ' -f1)"), strings.Join(want, " "))
	}
	s.kubectl("delete deployment loose --wait=false")
	s.doctorSays("find each other by name")
}

func (s site) evict(pod string) {
	s.t.Helper()
	_, err := s.try(fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, pod),
		"create --filename=- --raw=/api/v1/namespaces/"+s.name+"/pods/"+pod+"/eviction")
	expect.NoError(s.t, err)
}

func (s site) evictLoginUnder(worker string) {
	old, j := s.podWhere("login-0", kube.IsReady), s.startInteractiveJob(worker)
	s.evict("login-0")
	s.explains("login-0", "Terminating", "waits for srun of user 0")
	expect.Contains(s.t, s.slurm("cat /etc/nologin"), "login-0 is shutting down")
	s.inWorker(worker, "touch /tmp/end-"+j.id)
	next := s.podWhere("login-0", func(pod *corev1.Pod) bool { return pod.UID != old.UID && kube.IsReady(pod) })
	<-j.ended // The Pod may end before kubectl has srun's exit code.
	s.eventually("COMPLETED", "squeue --noheader --states=all --format=%T --jobs="+j.id)
	// With no srun it goes at once, although its grace period is a year.
	s.evict("login-0")
	s.podWhere("login-0", func(pod *corev1.Pod) bool { return pod.UID != next.UID && kube.IsReady(pod) })
}

// TestTheChartFromTheArchive installs it a second time, in the same namespace, as a GitOps tool would.
func TestTheChartFromTheArchive(t *testing.T) {
	t.Parallel()
	s := newChartSite(t, "archive", mainSuite, "state-lab-controller-0")
	defer s.stop()
	dir := t.TempDir()
	unpack := exec.CommandContext(t.Context(), "sh", "-ec", `make -C ../.. dist DIST="$0" VERSION=test; tar -C "$0" --strip-components=1 -xf "$0"/*.tar.gz`, dir)
	if output, err := unpack.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	chart, image := dir+"/slurm-chart", "image: "+s.suite.Image()
	s.helm("install slurm "+chart, image)
	rendered := s.helm("template lab --skip-tests "+chart, image)
	expect.Equal(t, "a second rendering", s.helm("template lab --skip-tests "+chart, image), rendered)
	s.apply(rendered)
	defer s.kubectl("delete clusterrolebinding lab-slurmgate-workers-nodes." + s.name)
	for _, prefix := range []string{"", "lab-"} {
		s.podIs(prefix+"worker-0", api.StateIdle)
		s.podWhere(prefix+"login-0", kube.IsReady)
		expect.Equal(t, "the nodes of "+prefix+"login-0", s.inWorker(prefix+"login-0", "srun hostname; sinfo --noheader --partition=all --format=%N"), prefix+"worker-0\n"+prefix+"worker-0")
	}
	s.helm("uninstall slurm")
	s.kubectl("get persistentvolumeclaim/state-controller-0 secret/slurm-auth")
}
