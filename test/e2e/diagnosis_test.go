package e2e

import (
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

func TestTheFirstClusterAndItsUsualMistakes(t *testing.T) {
	t.Parallel()
	forSuites(t, func(t *testing.T, suite sandbox.Suite) {
		if suite.Auth() != sandbox.AuthSlurm {
			t.Skip("the page uses auth/slurm")
		}
		s := newSite(t, "first", suite, sandbox.H100Node)
		defer s.stop()
		s.take(
			step{"the page builds a cluster that runs a job", site.followThePage},
			step{"a wrong key, a missing image and a missing GPU", site.startFaultyPods},
			step{"a wrong targetPort", site.misdirectTheService},
			step{"a missing role, and a slurmctld that hangs", site.hinderTheController},
		)
	})
}

func (s site) followThePage() {
	page := expect.ReadFile(s.t, "../../docs/first-cluster.md")
	_, err := box.PrepareExampleIn(s.t.Context(), s.suite, s.name)
	expect.NoError(s.t, err)
	here := strings.NewReplacer("namespace: slurm}", "namespace: "+s.name+"}", ".slurm.svc", "."+s.name+".svc", "nodes.slurm", "nodes."+s.name, "localhost/slurm:trixie", s.suite.Image())
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(page, -1) {
		s.apply(here.Replace(block[1]))
	}
	s.podIs("worker-0", api.StateIdle)
	s.podIs("worker-1", api.StateIdle)
	s.podWhere("login-0", kube.IsReady)
	expect.Contains(s.t, s.slurm("srun --nodes=2 hostname"), "worker-0", "worker-1")
	s.explains("login-0", "Running")
}

func (s site) startFaultyPods() {
	image := "image: " + s.suite.Image()
	s.kubectl("create secret generic other", "--from-literal="+s.auth.File+"="+s.auth.NewKey())
	s.apply(podYAML("stranger", "slurm.role: login, slurm.config: slurm-conf, "+s.auth.Annotation+": other", image+", command: [sleep, inf]", ""))
	s.apply(podYAML("unpulled", bareWorker(s.auth), "image: 'localhost/absent:1', "+runSlurmd, ""))
	s.startBareWorker("blind", "", runSlurmd+", resources: {limits: {nvidia.com/gpu: 1}}")
	s.explains("stranger", "KeyRefused", "the same munge key or slurm.key")
	s.explains("blind", "GPUMissing", "the Pod was given 1 GPU of nvidia, and its container has 0")
	s.doctorSays("these workers are failing: " + s.name + "/unpulled (ImageNotPulled: ")
	s.kubectl("delete pod stranger unpulled blind --wait=false")
}

func (s site) misdirectTheService() {
	sendTo := func(port string) {
		s.kubectl("patch service controller --patch", `{"spec": {"ports": [{"port": 6817, "targetPort": `+port+`}]}}`)
	}
	sendTo("6818")
	s.explains("login-0", "SlurmUnreachable", "sends the port 6817 to the targetPort 6818")
	sendTo("6817")
}

func (s site) hinderTheController() {
	s.kubectl("delete rolebinding slurmgate-workers")
	// A container's first process cannot be stopped from within.
	s.kubectl("patch statefulset controller --patch", `{"spec": {"template": {"spec": {"shareProcessNamespace": true}}}}`)
	s.podWhere("controller-0", func(pod *corev1.Pod) bool { return pod.Spec.ShareProcessNamespace != nil })
	s.explains("controller-0", "MissingRole", "its worker controller lacks a role: ", "create rolebinding")
	s.signal("STOP", "controller-0", "slurm", "slurmctld?-D*")
	s.explains("login-0", "SlurmUnreachable", "it hangs, or is overloaded")
	s.signal("CONT", "controller-0", "slurm", "slurmctld?-D*")
}
