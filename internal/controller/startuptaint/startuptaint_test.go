package startuptaint_test

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/slurmgate/slurmgate/internal/controller/startuptaint"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/pools/config"
	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
)

func shippedRoles(t *testing.T) string {
	helm := exec.CommandContext(t.Context(), "sh", "-c",
		`"$(scripts/tool helm)" template manifests/chart --namespace=default --show-only=templates/pools/rbac.yaml '--set=pools.enabled=true,pools.nodes={0:1:a}'`)
	helm.Dir = "../../.."
	roles, err := helm.Output()
	expect.NoError(t, err)
	return string(roles)
}

func setGPU(t *testing.T, s *apiserver.Server, name, gpu string) {
	s.Apply(t, fmt.Sprintf("apiVersion: v1\nkind: Node\nmetadata: {name: %s, labels: {gpu: %s}}", name, gpu))
}

func TestTheTaintStaysUntilTheCheckPasses(t *testing.T) {
	s := apiserver.New(t, apiserver.Options{})
	s.Apply(t, shippedRoles(t))
	for name, gpu := range map[string]string{"right": "a100", "wrong": "v100", "gone": "t4"} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"gpu": gpu}}}
		for _, key := range []string{"first", config.StartupTaint, "last"} {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
		}
		expect.NoError(t, s.Client.Create(t.Context(), node))
	}
	account, nodes := s.ServiceAccount("default", "slurmgate-pools"), s.Clientset.CoreV1().Nodes()
	expect.Eventually(t, "may change nothing of a Node", func() string {
		_, err := kubernetes.NewForConfigOrDie(account).CoreV1().Nodes().Patch(t.Context(), "right", types.MergePatchType,
			[]byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		return fmt.Sprint(err)
	})

	var checks atomic.Int64
	clock, metrics := clocktesting.NewFakeClock(time.Now()), prometheus.NewRegistry()
	mgr, err := kube.NewManager(account, manager.Options{Logger: logr.Discard()})
	expect.NoError(t, err)
	nodeCache, err := startuptaint.AddCache(mgr)
	expect.NoError(t, err)
	expect.NoError(t, startuptaint.SetupWithManager(mgr, startuptaint.Options{Nodes: nodeCache, LabelTimeout: time.Hour, Clock: clock, Metrics: metrics, Check: func(node *corev1.Node) error {
		checks.Add(1)
		if gpu := node.Labels["gpu"]; gpu != "a100" {
			return fmt.Errorf("it has a %s", gpu)
		}
		return nil
	}}))
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(ctx) }()
	defer func() {
		stop()
		expect.NoError(t, <-stopped)
	}()

	taintsOf := func(name string) func() string {
		return func() string {
			node, err := nodes.Get(t.Context(), name, metav1.GetOptions{})
			expect.NoError(t, err)
			var keys []string
			for _, taint := range node.Spec.Taints {
				if taint.Key != corev1.TaintNodeNotReady {
					keys = append(keys, taint.Key)
				}
			}
			return strings.Join(keys, " ")
		}
	}
	starting := func() float64 {
		families, err := metrics.Gather()
		expect.NoError(t, err)
		return families[0].GetMetric()[0].GetGauge().GetValue()
	}
	events := func() string {
		all, err := s.Clientset.CoreV1().Events("default").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=LabelsDiffer"})
		expect.NoError(t, err)
		var lines []string
		for _, event := range all.Items {
			lines = append(lines, fmt.Sprintln(event.InvolvedObject.Kind, event.InvolvedObject.Name, event.Type, event.Message))
		}
		slices.Sort(lines)
		return strings.Join(lines, "")
	}
	checkedAgain := func() {
		enough := checks.Load() + 2
		expect.EventuallyEqual(t, "it is checked again", func() bool { return checks.Load() >= enough }, true)
	}

	expect.EventuallyEqual(t, "the right Node's taints", taintsOf("right"), "first last")
	expect.EventuallyEqual(t, "Nodes that are starting", starting, 2)
	expect.NoError(t, nodes.Delete(t.Context(), "gone", metav1.DeleteOptions{}))
	expect.EventuallyEqual(t, "Nodes that are starting", starting, 1)
	checkedAgain()
	expect.Equal(t, "Events before the timeout", events(), "")

	const because = "Node wrong Warning The node keeps its startup taint, because it has a "
	clock.Step(2 * time.Hour)
	expect.EventuallyEqual(t, "Events", events, because+"v100\n")
	checkedAgain()
	setGPU(t, s, "wrong", "l4")
	expect.EventuallyEqual(t, "Events", events, because+"l4\n"+because+"v100\n")
	expect.Equal(t, "the wrong Node's taints", taintsOf("wrong")(), "first "+config.StartupTaint+" last")

	setGPU(t, s, "wrong", "a100")
	expect.EventuallyEqual(t, "the fixed Node's taints", taintsOf("wrong"), "first last")
	expect.EventuallyEqual(t, "Nodes that are starting", starting, 0)
}
