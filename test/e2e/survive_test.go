package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

const webhookPods = "--selector=app.kubernetes.io/name=slurmgate-webhook"

func replicas(t *testing.T) []string {
	t.Helper()
	return strings.Fields(system(t).kubectl("get pods --output=jsonpath={.items[*].metadata.name} " + webhookPods))
}

// waitForReplicas waits until the webhook has n ready replicas and no others.
func waitForReplicas(t *testing.T, n int) {
	t.Helper()
	system(t).kubectl("rollout status deployment slurmgate-webhook --timeout=5m")
	system(t).until(func() error {
		if pods := replicas(t); len(pods) != n {
			return fmt.Errorf("the replicas are %q", pods)
		}
		return nil
	})
}

// changeEveryReplica changes something that the webhook mounts, and waits until count has risen for each replica.
func changeEveryReplica(t *testing.T, count func(pod string) int, change func()) {
	t.Helper()
	before := map[string]int{}
	for _, pod := range replicas(t) {
		before[pod] = count(pod)
	}
	change()
	for pod := range before {
		system(t).until(func() error {
			if count(pod) > before[pod] {
				return nil
			}
			system(t).refreshVolumes(pod)
			return errors.New(pod + " has not noticed")
		})
	}
}

func TestWithTheWebhookDownOnlySlurmPodsWait(t *testing.T) {
	n := newNamespace(t)
	system(t).kubectl("scale deployment slurmgate-webhook --replicas=0")
	waitForReplicas(t, 0)

	for name, annotations := range map[string]string{"bare": "", "other": "a: b", "blank": "slurm.role: ' '"} {
		n.apply(podYAML(name, annotations, "command: ['true']", "restartPolicy: Never"))
	}
	_, err := n.dryRun(podYAML("p", worker, "", ""))
	expect.ErrorContains(t, err, `failed calling webhook "pods.slurmgate.io"`)
	n.apply(workloadYAML("StatefulSet", "unchecked", "", worker))
	n.explains("sts/unchecked", "WebhookDown", "slurmgate doctor")
	doctorFinds(t, "replicas", "injection", "relay")
	n.kubectl("delete statefulset unchecked")

	// Its own Pods are among those that do not need it.
	system(t).kubectl("scale deployment slurmgate-webhook --replicas=2")
	waitForReplicas(t, 2)
	expect.NoError(t, box.WaitForWebhook(t.Context()))
}

// logged counts a text in a replica's log.
func logged(t *testing.T, text string) func(pod string) int {
	return func(pod string) int { return strings.Count(system(t).log(pod, "webhook"), text) }
}

// renew does what cmctl renew does, and waits for cert-manager.
func renew(t *testing.T, certificate string) {
	t.Helper()
	n, revision := system(t), "get certificate "+certificate+" --output=jsonpath={.status.revision}"
	before := n.kubectl(revision)
	n.kubectl("patch certificate "+certificate+" --subresource=status --type=json --patch",
		`[{"op":"add","path":"/status/conditions/-","value":{"type":"Issuing","status":"True","reason":"ManuallyTriggered"}}]`)
	n.until(func() error { return unless(n.kubectl(revision) != before, "it is not renewed") })
}

func TestSurvivesWithNoFailedRequest(t *testing.T) {
	rounds(t, "renewals of the CA and the certificate, and the deletion of a replica", func(n namespace) {
		t := n.t
		n.unharmed(func() {
			bundle := caBundle(t)
			renew(t, "slurmgate-ca")
			changeEveryReplica(t, logged(t, "loaded a serving certificate"), func() { renew(t, "slurmgate-webhook") })
			n.until(func() error { return unless(caBundle(t) != bundle, "the new CA is not injected") })
			system(t).kubectl("delete pod " + replicas(t)[0])
			waitForReplicas(t, 2)
		})
	})
	rounds(t, "a broken configuration and a broken template", func(n namespace) {
		t := n.t
		n.unharmed(func() {
			for _, step := range [][2]string{
				{"imgae: x", "keeping the last good"},
				{"templates: {default: {containers: '{{ end }}'}}", "keeping the last good"},
				{"version: 1", "reloaded the configuration"},
			} {
				changeEveryReplica(t, logged(t, step[1]), func() {
					system(t).kubectl("patch configmap slurmgate-config --patch", `{"data":{"config.yaml":"`+step[0]+`"}}`)
				})
			}
		})
	})
}

// kill sends SIGKILL to the program of one of slurmgate's Pods. The sandbox's nodes share one process namespace.
func (n namespace) kill(pod string) {
	n.t.Helper()
	const find = `for p in /proc/[0-9]*; do grep -qs "^/slurmgate" $p/cmdline && grep -qs HOSTNAME=%s $p/environ && kill -KILL ${p#/proc/} && exit; done; exit 1`
	restarts := func(pod *corev1.Pod) int32 { return pod.Status.ContainerStatuses[0].RestartCount }
	before := restarts(system(n.t).podIn(corev1.PodRunning, pod))
	n.apply(podYAML("kill", "", fmt.Sprintf("command: [sh, -c, '"+find+"'], securityContext: {capabilities: {add: [SYS_PTRACE]}}", pod), "hostPID: true\nrestartPolicy: Never"))
	ended := system(n.t).podWhere(pod, func(pod *corev1.Pod) bool { return restarts(pod) > before }).Status.ContainerStatuses[0].LastTerminationState
	expect.Equal(n.t, "the exit code", ended.Terminated.ExitCode, 128+9)
}

// recovered waits until everything works again: admission, the relay and both sources.
func (n namespace) recovered() {
	n.t.Helper()
	doctorFinds(n.t)
	n.until(func() error {
		_, err := n.try(podYAML("proof", "slurm.role: accounting", printFacts, "restartPolicy: Never"), "apply --filename=-")
		return err
	})
	system(n.t).setConfig("slurmgate-nodes", "config: 'cpu-server: {labels: {recovered: "+n.name+"}}'")
	waitForMarks(n.t, "recovered", "cpu-server slurmgate.io/recovered="+n.name)
	system(n.t).kubectl("delete configmap slurmgate-nodes")
	n.podIn(corev1.PodSucceeded, "proof")
	expect.Contains(n.t, n.log("proof", "main"), "Feature=")
	waitForFixtureLabels(n.t)
}

// Requests may fail during these outages, and afterwards admission, the relay and both sources must work again by themselves.
// An open connection outlives its certificate, so it is only luck if no request fails while the certificate is expired.
func TestSurvivesAndRecoversByItself(t *testing.T) {
	survives := func(name string, disturb func(namespace)) {
		rounds(t, name, func(n namespace) {
			n.underLoad(func() {
				disturb(n)
				n.recovered()
			})
		})
	}
	survives("kill -9 of a replica", func(n namespace) { n.kill(replicas(n.t)[0]) })
	survives("an API server restart", func(n namespace) {
		expect.NoError(n.t, errors.Join(box.Kill(n.t.Context(), sandbox.APIServer), box.Restart(n.t.Context(), sandbox.APIServer)))
	})
	survives("NFD's master down", func(n namespace) {
		nfd := namespace{n.t, "node-feature-discovery"}
		nfd.kubectl("scale deployment nfd-master --replicas=0")
		doctorFinds(n.t, "nfd")
		waitForFixtureLabels(n.t)
		nfd.kubectl("scale deployment nfd-master --replicas=1")
	})
	survives("an expired certificate", func(n namespace) {
		t := n.t
		expect.NoError(t, box.Kill(t.Context(), sandbox.CertManager))
		certificate, key, err := cert.GenerateSelfSignedCertKeyWithOptions(cert.SelfSignedCertKeyOptions{Host: "expired", MaxAge: time.Minute})
		expect.NoError(t, err)
		changeEveryReplica(t, logged(t, "the serving certificate expired at"), func() {
			system(t).kubectl("patch secret slurmgate-webhook-tls --patch", fmt.Sprintf(`{"stringData":{"tls.crt":%q,"tls.key":%q}}`, certificate, key))
		})
		// Connections that are open go on working, so a trial Pod may still get through.
		expect.Eventually(t, "0 of the webhook's 2 Pods are ready", func() string {
			output, _ := n.slurmgate("doctor")
			return output
		})
		changeEveryReplica(t, logged(t, "loaded a serving certificate"), func() { expect.NoError(t, box.Restart(t.Context(), sandbox.CertManager)) })
	})
	survives("everything down, and a cold start", func(n namespace) {
		ctx := n.t.Context()
		first := []sandbox.Daemon{sandbox.ControllerManager, sandbox.Scheduler, sandbox.CertManager, sandbox.CoreDNS}
		expect.NoError(n.t, box.Kill(ctx, first...))
		for _, name := range []string{"slurmgate-system", "node-feature-discovery"} {
			namespace{n.t, name}.kubectl("delete pods --all --grace-period=1")
		}
		last := []sandbox.Daemon{sandbox.APIServer}
		for _, node := range sandbox.Nodes {
			last = append(last, sandbox.Kubelet(node))
		}
		expect.NoError(n.t, errors.Join(box.Kill(ctx, last...), box.Restart(ctx, append(last, first...)...)))
	})
}
