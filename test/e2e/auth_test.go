package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

const jwksPath = "/slurmgate/auth/secret/slurm.jwks"

func TestAuthSlurm(t *testing.T) {
	t.Parallel()
	forSuites(t, func(t *testing.T, suite sandbox.Suite) {
		if suite.Auth() != sandbox.AuthSlurm {
			explainMissingAuthSlurm(newNamespace(t), suite)
			return
		}
		s := newSite(t, "auth", suite, sandbox.H100Node).start(1)
		defer s.stop()
		t.Run("slurm.jwks is rotated under a job, and no Pod restarts", func(t *testing.T) { s.in(t).rotateKeys() })
		t.Run("a worker without sackd and munge hides its key, drains and comes back", func(t *testing.T) { s.in(t).runLeanWorker() })
	})
}

func (s site) rotateKeys() {
	entry := func(jwks string) string { return strings.TrimSuffix(strings.TrimPrefix(jwks, `{"keys": [`), "]}") }
	first := s.kubectl("exec controller-0 --container=slurm -- cat " + jwksPath)
	old, next := entry(first), strings.Replace(entry(s.auth.NewKey()), `"1"`, `"2"`, 1)
	before, j := s.containerIDs(), s.startInteractiveJob("worker-0")
	daemons := []struct{ pod, container, started string }{
		{"controller-0", "slurm", "Running as primary controller"}, {"worker-0", "slurm", "slurmd started on"}, {"login-0", api.SackdName, " running\n"},
	}
	for i, keys := range []string{old + "," + next, next + "," + old, next} {
		jwks := `{"keys": [` + keys + `]}`
		s.kubectl("patch secret "+s.auth.Secret+" --patch", fmt.Sprintf(`{"stringData": {"slurm.jwks": %q}}`, jwks))
		expect.Eventually(s.t, strings.Repeat(jwks, len(daemons)), func() (files string) {
			s.refreshVolumes("--all")
			for _, d := range daemons {
				files += s.kubectl("exec " + d.pod + " --container=" + d.container + " -- cat " + jwksPath)
			}
			return files
		})
		s.kubectl(inLogin + "scontrol reconfigure")
		for _, d := range daemons {
			s.until(func() error {
				log := s.log(d.pod, d.container)
				return unless(strings.Count(log, d.started) >= i+2, d.pod+" has not reloaded:\n"+log)
			})
		}
		expect.Equal(s.t, "a new step", s.kubectl(inLogin+"srun --overlap --jobid="+j.id+" hostname"), "worker-0")
	}
	j.complete()
	expect.Equal(s.t, "the containers", s.containerIDs(), before)

	s.kubectl("create secret generic retired", "--from-literal=slurm.jwks="+first)
	s.apply(podYAML("retired", "slurm.role: login, slurm.config: slurm-conf, slurm.auth-secret: retired", "image: "+s.suite.Image()+", command: [sinfo]", "restartPolicy: Never"))
	s.logs("controller-0", "slurm", "could not find kid=1")
	s.podIn(corev1.PodFailed, "retired")
}

// containerIDs changes when any container of the site's Pods restarts.
func (s site) containerIDs() string {
	return fmt.Sprint(slices.Sorted(strings.FieldsSeq(s.kubectl("get pods --output=jsonpath={..containerID}"))))
}

// runLeanWorker masks the programs that Slinky's slurmd image lacks. The Pod's fsGroup is the group of the user nobody.
func (s site) runLeanWorker() {
	var masks []string
	for _, program := range []string{"/usr/sbin/sackd", "/usr/sbin/munged", "/usr/bin/munge"} {
		masks = append(masks, "{name: nothing, mountPath: "+program+"}")
	}
	start := func(feature string) {
		s.apply(strings.Replace(podYAML("lean", bareWorker(s.auth),
			"image: "+s.suite.Image()+", command: [slurmd, -D, -Z, --conf, Feature="+feature+"], volumeMounts: ["+strings.Join(masks, ", ")+"]",
			"securityContext: {fsGroup: 65534}\nvolumes: [{name: nothing, hostPath: {path: /dev/null}}]"), "Seconds: 0", "Seconds: 30", 1))
		s.podWhere("lean", kube.IsReady)
		s.eventually("idle/"+feature, "sinfo --noheader --partition=all --nodes=lean --format=%t/%f")
	}
	start("first")
	expect.Equal(s.t, "the key's mode and group", s.kubectl("exec lean --container=main -- stat --dereference --format=%a/%g "+jwksPath), "440/65534")
	for _, node := range []string{"lean", "worker-0"} {
		output := s.kubectl(inLogin+"setpriv --reuid=65534 --regid=65534 --clear-groups srun --chdir=/tmp --nodelist="+node+" sh -c", "id -g; sinfo -h -p all -o %R; cat "+jwksPath+" 2>&1 || true")
		expect.Contains(s.t, output, "65534\nall\n", "Permission denied")
	}

	j := s.startBatchJob("lean")
	// A job that names the node keeps the worker controller from removing its record.
	s.kubectl(inLogin+"sbatch --hold --nodelist=lean --wrap", "true")
	s.kubectl("delete pod lean --wait=false")
	s.eventually("drng", "sinfo --noheader --partition=all --nodes=lean --format=%t")
	j.complete()
	s.kubectl("wait --for=delete --timeout=2m pod/lean")
	// The agent did that after slurmd, and with it its socket, had gone.
	s.logs("controller-0", "slurm", "node lean state set to DOWN")
	start("second")
	s.logs("lean", "main", "detach lean: the record has another shape")
}

func explainMissingAuthSlurm(n namespace, suite sandbox.Suite) {
	n.kubectl("create secret generic key --from-literal=slurm.key=" + strings.Repeat("k", 32))
	n.kubectl("create configmap conf", "--from-literal=slurm.conf=ClusterName=old\nSlurmctldHost=ctl\nStateSaveLocation=/tmp\nAuthType=auth/slurm\nCredType=cred/slurm\n")
	n.apply(podYAML("ctl", "slurm.role: controller, slurm.config: conf, slurm.auth-secret: key", "image: "+suite.Image()+", command: [slurmctld, -D]", ""))
	n.explains("ctl", "ContainerFailing", "Slurm 23.11", "slurm.munge-secret")
	n.kubectl("delete pod ctl")
}

func TestAnAuthSecretIsAwaitedInARestrictedNamespace(t *testing.T) {
	t.Parallel()
	n := newNamespace(t, "pod-security.kubernetes.io/enforce=restricted")
	n.apply(podYAML("p", "slurm.role: accounting, slurm.auth-secret: late",
		"command: [sh, -c, 'cat $SLURM_SACK_KEY && touch /run/slurmdbd/socket'], securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}",
		"restartPolicy: Never\nsecurityContext: {runAsNonRoot: true, runAsUser: 54321, seccompProfile: {type: RuntimeDefault}}"))
	n.explains("p", "WaitingForAuthKey", "its Secret does not exist", "create secret generic late")
	n.kubectl("create secret generic late --from-literal=slurm.key=the-key")
	expect.Eventually(t, "open after", func() string {
		n.refreshVolumes("p")
		return n.log("p", "init-slurm")
	})
	n.podIn(corev1.PodSucceeded, "p")
	expect.Equal(t, "the key", n.printed("p"), "the-key")
}

// Slurm 22.05 runs all the other tests with that overlay.
func TestTheMungeOverlayRunsOnASlurmThatHasAuthSlurm(t *testing.T) {
	t.Parallel()
	if !slices.Contains(suites, sandbox.Slurm2411) {
		t.Skip("it is for Slurm 24.11")
	}
	s := newSite(t, "munge", sandbox.Slurm2411, sandbox.H100Node)
	s.auth = sandbox.AuthMunge
	defer s.start(1).stop()
	expect.Contains(t, s.kubectl(inLogin+"scontrol show config"), "= auth/munge", "= cred/munge")
	expect.Equal(t, "the job's output", s.kubectl(inLogin+"srun hostname"), "worker-0")
}
