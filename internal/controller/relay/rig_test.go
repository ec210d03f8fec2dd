package relay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
)

const system, account = "slurmgate-system", "slurmgate-webhook"

// newServer starts an API server with the shipped roles and policy, and the Node n1.
func newServer(t *testing.T) *apiserver.Server {
	s := apiserver.New(t, apiserver.Options{})
	s.ApplyFiles(t, "manifests/base/namespace.yaml", "manifests/base/relay.yaml")
	s.Apply(t, "apiVersion: v1\nkind: Node\nmetadata: {name: n1, labels: {slurmgate.io/locality: edge}}")
	n := newNamespace(t, s, "policy")
	n.addPod("p")
	pods := kubernetes.NewForConfigOrDie(s.ServiceAccount(system, account)).CoreV1().Pods(n.name)
	expect.Eventually(t, "nothing but annotations", func() string {
		_, err := pods.Patch(t.Context(), "p", types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, "status")
		return fmt.Sprint(err)
	})
	return s
}

type namespace struct {
	*apiserver.Server
	t    *testing.T
	name string
}

func newNamespace(t *testing.T, s *apiserver.Server, name string) namespace {
	s.Apply(t, "apiVersion: v1\nkind: Namespace\nmetadata: {name: "+name+"}")
	return namespace{s, t, name}
}

func (n namespace) addPod(name string, changes ...func(*corev1.Pod)) {
	n.t.Helper()
	pod := newPod(n.t)
	pod.Namespace, pod.Name = n.name, name
	for _, change := range changes {
		change(pod)
	}
	expect.NoError(n.t, n.Client.Create(n.t.Context(), pod))
}

func (n namespace) patchPod(name, patch string, subresources ...string) {
	n.t.Helper()
	_, err := n.Clientset.CoreV1().Pods(n.name).Patch(n.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...)
	expect.NoError(n.t, err)
}

func (n namespace) annotation(pod, key string) string {
	n.t.Helper()
	got, err := n.Clientset.CoreV1().Pods(n.name).Get(n.t.Context(), pod, metav1.GetOptions{})
	expect.NoError(n.t, err)
	return got.Annotations[key]
}

func (n namespace) waitForAnnotation(pod, key, want string) {
	n.t.Helper()
	expect.EventuallyEqual(n.t, pod+"'s "+key, func() string { return n.annotation(pod, key) }, want)
}

const gresAnnotation = "slurmgate.io/gres"

func (n namespace) waitForFacts(pod string) {
	n.t.Helper()
	n.waitForAnnotation(pod, gresAnnotation, "gpu:1")
}

// waitForNudge waits for the first nudge of a digest other than before, and returns the digest.
func (n namespace) waitForNudge(pod, before string) (digest string) {
	n.t.Helper()
	expect.EventuallyEqual(n.t, pod+" is nudged", func() (stamped bool) {
		digest, _, stamped = strings.Cut(n.annotation(pod, nudgeAnnotation), " ")
		return stamped && digest != before
	}, true)
	return digest
}

// replica is one running relay.
type replica struct {
	t       *testing.T
	metrics *prometheus.Registry
	log     expect.Buffer
	stop    func()
	// patches counts requests to patch a Pod, and leaseReads those to read the Lease.
	patches, leaseReads atomic.Int64
	// claimReads counts the requests to resource.k8s.io.
	claimReads atomic.Int64
	// offline makes every new request fail.
	offline atomic.Bool
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func start(t *testing.T, config *rest.Config, o Options) *replica {
	r := &replica{t: t, metrics: prometheus.NewRegistry()}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			switch {
			case r.offline.Load():
				return nil, errors.New("the API server is unreachable")
			case strings.Contains(request.URL.Path, "/resource.k8s.io/"):
				r.claimReads.Add(1)
			case request.Method == http.MethodPatch:
				r.patches.Add(1)
			case request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/leases/"):
				r.leaseReads.Add(1)
			}
			return next.RoundTrip(request)
		})
	})
	o.Metrics, o.Log = r.metrics, logr.FromSlogHandler(slog.NewTextHandler(&r.log, nil))
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := Run(ctx, config, o); err != nil || ctx.Err() == nil {
			t.Errorf("the relay ended by itself, with the error %v", err)
		}
	})
	r.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(r.stop)
	return r
}

// waitForMetric waits for the sum of a gauge, or the count of a histogram.
func (r *replica) waitForMetric(name string, want float64) {
	r.t.Helper()
	expect.EventuallyEqual(r.t, name, func() (sum float64) {
		families, err := r.metrics.Gather()
		expect.NoError(r.t, err)
		for _, family := range families {
			for _, metric := range family.GetMetric() {
				if family.GetName() == name {
					sum += metric.GetGauge().GetValue() + float64(metric.GetHistogram().GetSampleCount())
				}
			}
		}
		return sum
	}, want)
}
