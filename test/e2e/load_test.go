package e2e

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/test/expect"
)

// tally is what became of a stream of Pods.
type tally struct {
	mu sync.Mutex
	// failed got no verdict. wrong got the wrong one, or the wrong containers.
	right, failed, wrong int
	firstError           string
}

func (c *tally) count(counter *int, message string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if *counter++; c.firstError == "" {
		c.firstError = message
	}
}

func (c *tally) rightSoFar() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.right
}

// stream has a Pod to inject, one to deny and one to leave alone.
var stream = []struct{ annotations, gate, denial string }{
	{worker, "init-slurm", ""}, {worker, "init-slurm", ""}, {worker + ", slurm.cuda: x", "", "is not a version"}, {"", "", ""},
}

func (c *tally) judge(pod *corev1.Pod, err error, gate, denial string) {
	switch {
	case err != nil && denial != "" && strings.Contains(err.Error(), denial):
		c.count(&c.right, "")
	case err != nil && strings.Contains(err.Error(), "denied the request"):
		c.count(&c.wrong, err.Error())
	case err != nil:
		c.count(&c.failed, err.Error())
	case denial != "" || len(pod.Spec.InitContainers) != len(strings.Fields(gate)):
		c.count(&c.wrong, "admitted: "+pod.String())
	default:
		c.count(&c.right, "")
	}
}

// underLoad creates Pods in a steady stream, before, while and after disturb
// runs. They pass all of admission, and are not stored. None may get a wrong verdict.
func (n namespace) underLoad(disturb func()) *tally {
	n.t.Helper()
	ctx, stop := context.WithCancel(n.t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	c := &tally{}
	for i := range 8 {
		kind := stream[i%len(stream)]
		clients.Go(func() {
			for tick := time.Tick(40 * time.Millisecond); ctx.Err() == nil; <-tick {
				pod, err := n.dryRun(podYAML("p", kind.annotations, "", ""))
				c.judge(pod, err, kind.gate, kind.denial)
			}
		})
	}
	flow := func() {
		enough := c.rightSoFar() + 100
		n.until(func() error { return unless(c.rightSoFar() >= enough, "the stream has stopped") })
	}
	flow()
	disturb()
	flow()
	stop()
	clients.Wait()
	n.t.Logf("%d right, %d failed, %d wrong", c.right, c.failed, c.wrong)
	expect.Equal(n.t, "wrong admissions; the first error is "+c.firstError, c.wrong, 0)
	return c
}

// unharmed is underLoad where no request may fail either.
func (n namespace) unharmed(disturb func()) {
	n.t.Helper()
	c := n.underLoad(disturb)
	expect.Equal(n.t, "failed requests; the first is "+c.firstError, c.failed, 0)
}

// rounds runs a test once, and under make soak several times.
func rounds(t *testing.T, name string, test func(n namespace)) {
	t.Helper()
	for range expect.Soak(1, 4) {
		t.Run(name, func(t *testing.T) { test(newNamespace(t)) })
	}
}
