package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
)

// route is a way for a Pod to be admitted, chosen by its namespace.
type route struct {
	title, namespace string
	// plain Pods have no annotation.
	plain bool
}

var (
	noWebhook    = route{"No webhook", "none", false}
	fixedPatch   = route{"Fixed patch", "fixed", false}
	ourWebhook   = route{"slurmgate", "slurmgate", false}
	plainUnseen  = route{"no webhook", "none", true}
	plainMatched = route{"the match condition", "slurmgate", true}
	slurmRoutes  = []route{noWebhook, fixedPatch, ourWebhook, {"`Defaulter`", "defaulter", false}, {"Policy", "policy", false}}
	clientCounts = []int{1, 16, 64}
)

// throughput has a rate for each round, and every Pod's time.
type throughput struct{ perSecond, milliseconds samples }

// creator creates Pods over HTTP/1.1.
type creator struct {
	*bench
	core typedcorev1.CoreV1Interface
}

func (b *bench) creator() creator {
	config := must(clientcmd.BuildConfigFromFlags("", b.box.Kubeconfig))
	config.QPS, config.NextProtos = -1, []string{"http/1.1"}
	config.Wrap(func(transport http.RoundTripper) http.RoundTripper {
		if direct, ok := transport.(*http.Transport); ok {
			direct.MaxIdleConnsPerHost = clientCounts[len(clientCounts)-1]
		}
		return transport
	})
	return creator{b, must(typedcorev1.NewForConfig(config))}
}

func (c creator) create(r route, dryRun ...string) (*corev1.Pod, error) {
	pod := newWorker()
	if r.plain {
		pod.Annotations = nil
	}
	return c.core.Pods(r.namespace).Create(c.ctx, pod, metav1.CreateOptions{DryRun: dryRun})
}

func (c creator) measure(r route, clients int, into throughput) throughput {
	milliseconds, began := make(samples, max(100, 5*clients)), time.Now()
	inParallel(len(milliseconds), clients, func(i int) {
		sent := time.Now()
		must(c.create(r))
		milliseconds[i] = time.Since(sent).Seconds() * 1000
	})
	return throughput{append(into.perSecond, float64(len(milliseconds))/time.Since(began).Seconds()), append(into.milliseconds, milliseconds...)}
}

// allAgree returns an error unless every route but the first makes slurmgate's change.
func (c creator) allAgree() error {
	want, err := c.create(ourWebhook, metav1.DryRunAll)
	for _, r := range slurmRoutes {
		got, gotErr := c.create(r, metav1.DryRunAll)
		if err := errors.Join(err, gotErr); err != nil {
			return err
		}
		if diff := cmp.Diff(want.Spec, got.Spec) + cmp.Diff(want.Labels, got.Labels); (diff == "") == (r == noWebhook) {
			return fmt.Errorf("%s makes the wrong change: %s", r.title, diff)
		}
	}
	return nil
}

// calls returns how often the API server calls slurmgate for a hundred Pods.
func (c creator) calls(r route) string {
	soFar := func() float64 {
		return sum(c.kubectl("get --raw=/metrics"), "apiserver_admission_webhook_request_total{", `name="pods.slurmgate.io"`)
	}
	before := soFar()
	pods := len(c.measure(r, 1, throughput{}).milliseconds)
	return fmt.Sprint(soFar()-before, " for ", pods, " Pods")
}

// apiServer stores the typical Pod, which is not scheduled. Every way has the same match condition. In each round the ways take
// turns in a random order, with 100 Pods each, or five for each client. A webhook costs the API server about as much as the
// policy does, and adds its round trip. With 64 clients, the spread is wider than the differences between the ways.
func (b *bench) apiServer() []table {
	for _, r := range slurmRoutes {
		b.namespace(r.namespace)
	}
	defer b.register()()
	c := b.creator()
	check(b.box.Until(b.ctx, c.allAgree))
	b.stopControllers()
	calls := table{{"Calls of the webhook", ""}, {"With the annotation", c.calls(ourWebhook)}, {"Without", c.calls(plainMatched)}}

	routes, results := append([]route{plainUnseen, plainMatched}, slurmRoutes...), map[route]map[int]throughput{}
	for _, r := range routes {
		results[r] = map[int]throughput{}
		c.measure(r, clientCounts[len(clientCounts)-1], throughput{}) // To open the connections.
	}
	for range b.repeats(20) {
		for _, clients := range clientCounts {
			for _, i := range rand.Perm(len(routes)) {
				results[routes[i]][clients] = c.measure(routes[i], clients, results[routes[i]][clients])
			}
		}
		inParallel(len(slurmRoutes), len(slurmRoutes), func(i int) {
			check(c.core.Pods(slurmRoutes[i].namespace).DeleteCollection(c.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
		})
	}

	compare := func(heading string, base route, routes ...route) table {
		t := table{{"Clients", heading, "Pods a second: median (quartiles)", "Against " + map[route]string{fixedPatch: "the fixed patch", plainUnseen: "no webhook"}[base], "ms: p50", "p99"}}
		for _, clients := range clientCounts {
			for _, r := range routes {
				own, ratio := results[r][clients], "1"
				if r != base {
					ratio = own.perSecond.over(results[base][clients].perSecond).summary()
				}
				t.add(count(clients), r.title, own.perSecond.summary(), ratio, figure(own.milliseconds.median()), figure(own.milliseconds.quantile(0.99)))
			}
		}
		return t
	}
	return []table{compare("Slurm Pods, through", fixedPatch, slurmRoutes...), compare("Other Pods, past", plainUnseen, plainUnseen, plainMatched), calls}
}
