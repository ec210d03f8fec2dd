package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slurmgate/slurmgate/test/expect"
)

const webhookPods = "--selector=app.kubernetes.io/name=slurmgate-webhook"

func replicas(t *testing.T) []string {
	t.Helper()
	return strings.Fields(system(t).kubectl("get pods --output=jsonpath={.items[*].metadata.name} " + webhookPods))
}

// settle waits until the webhook has n ready replicas and no others.
func settle(t *testing.T, n int) {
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
			system(t).nudge(pod)
			return errors.New(pod + " has not noticed")
		})
	}
}

// underLoad creates Pods in a steady stream while disturb runs. Each must be injected.
func underLoad(t *testing.T, disturb func()) {
	t.Helper()
	n := newNamespace(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var clients errgroup.Group
	var admitted atomic.Int64
	for range 8 {
		clients.Go(func() error {
			for tick := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-tick {
				pod, err := n.dryRun(podYAML("p", worker, "", ""))
				if err != nil {
					return err
				}
				if len(pod.Spec.InitContainers) == 0 {
					return errors.New("a Pod was admitted without its gate")
				}
				admitted.Add(1)
			}
			return nil
		})
	}
	disturb()
	stop()
	expect.NoError(t, clients.Wait())
	t.Logf("%d Pods admitted", admitted.Load())
	if admitted.Load() == 0 {
		t.Error("there was no load")
	}
}

func TestWithTheWebhookDownOnlySlurmPodsWait(t *testing.T) {
	n := newNamespace(t)
	system(t).kubectl("scale deployment slurmgate-webhook --replicas=0")
	settle(t, 0)

	for name, annotations := range map[string]string{"bare": "", "other": "a: b", "blank": "slurm.role: ' '"} {
		n.apply(podYAML(name, annotations, "command: ['true']", "restartPolicy: Never"))
	}
	_, err := n.dryRun(podYAML("p", worker, "", ""))
	expect.ErrorContains(t, err, `failed calling webhook "pods.slurmgate.io"`)

	// Its own Pods are among those that do not need it.
	system(t).kubectl("scale deployment slurmgate-webhook --replicas=2")
	settle(t, 2)
	expect.NoError(t, box.WaitForWebhook(t.Context()))
}

func TestARenewalAndARolloutDropNoRequest(t *testing.T) {
	n, bundle := system(t), caBundle(t)
	underLoad(t, func() {
		certificates := func(pod string) int { return strings.Count(n.log(pod, "webhook"), "Updated current TLS certificate") }
		changeEveryReplica(t, certificates, func() {
			// This is what cmctl renew does.
			n.kubectl("patch certificate slurmgate-webhook --subresource=status --type=json --patch",
				`[{"op":"add","path":"/status/conditions/-","value":{"type":"Issuing","status":"True","reason":"ManuallyTriggered"}}]`)
		})
		// New replicas mean new connections, and so handshakes with the new certificate.
		n.kubectl("rollout restart deployment slurmgate-webhook")
		settle(t, 2)
	})
	expect.Equal(t, "the CA bundle", caBundle(t), bundle)
}
