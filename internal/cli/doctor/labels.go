package doctor

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/installation"
	"github.com/slurmgate/slurmgate/internal/text"
)

// nfdPods returns the Pods of one of NFD's parts, as its kustomize base, its chart and the GPU Operator label them.
func (e examination) nfdPods(ctx context.Context, part string) (pods []corev1.Pod, err error) {
	for _, selector := range []string{"app=nfd-" + part, "app.kubernetes.io/name=node-feature-discovery,role=" + part} {
		list, err := e.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return nil, err
		}
		pods = append(pods, list.Items...)
	}
	return pods, nil
}

// ages has, by node, for how long a Pod has been running there. NFD's Pods work for seconds before they are ready.
type ages map[string]time.Duration

func runningOn(pods []corev1.Pod) ages {
	nodes := ages{}
	for _, pod := range pods {
		for _, status := range pod.Status.ContainerStatuses {
			if running := status.State.Running; running != nil && pod.DeletionTimestamp == nil {
				nodes[pod.Spec.NodeName] = time.Since(running.StartedAt.Time)
			}
		}
	}
	return nodes
}

// labelTime is how long a new source's labels may take: NFD before 0.19 looks once a minute.
const labelTime = 90 * time.Second

func (e examination) nfd(ctx context.Context) (Result, error) {
	if _, err := e.Client.Discovery().ServerResourcesForGroupVersion(nfd.SchemeGroupVersion.String()); apierrors.IsNotFound(err) {
		return failed("Node Feature Discovery is not installed", "install it; without its labels, workers stay Pending"), nil
	}
	masters, err := e.nfdPods(ctx, "master")
	if len(runningOn(masters)) == 0 {
		return failed("no nfd-master runs, so no label changes", "kubectl get deployments -A | grep -e nfd -e node-feature, and start it"), err
	}
	return ok("its master runs in the namespace %s", masters[0].Namespace), err
}

// nodeLabels checks both links on each node, since labels outlast either's failure.
func (e examination) nodeLabels(ctx context.Context) (Result, error) {
	nodes, err := e.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: corev1.LabelOSStable + "!=windows"})
	if err != nil {
		return Result{}, err
	}
	sources, err := e.Pods(ctx, installation.Source)
	if err != nil {
		return Result{}, err
	}
	workers, err := e.nfdPods(ctx, "worker")
	return judgeNodes(nodes.Items, runningOn(sources), runningOn(workers), e.command("get pods -o wide -l app.kubernetes.io/name="+installation.Source)), err
}

func judgeNodes(nodes []corev1.Node, sources, workers ages, showSources string) Result {
	var noSource, noWorker, notLabelled, pending, unserved []string
	for _, node := range nodes {
		sourceAge, hasSource := sources[node.Name]
		workerAge, hasWorker := workers[node.Name]
		switch _, labelled := node.Labels[string(labels.Detected)]; {
		case !hasWorker && !labelled && len(node.Spec.Taints) > 0:
			unserved = append(unserved, node.Name)
		case !hasWorker:
			noWorker = append(noWorker, node.Name)
		case !hasSource:
			noSource = append(noSource, node.Name)
		case !labelled && min(sourceAge, workerAge) < labelTime:
			pending = append(pending, node.Name)
		case !labelled:
			notLabelled = append(notLabelled, node.Name)
		}
	}
	const startWorker = "see that NFD's worker DaemonSet tolerates those nodes' taints, and runs there"
	switch {
	case len(noSource) > 0:
		return failed("the node source does not run on "+text.Some(noSource)+", so labels there are stale, and expire within an hour", showSources+", and read the logs of those")
	case len(noWorker) > 0 || len(unserved) == len(nodes):
		return failed("no nfd-worker runs on "+text.Some(append(noWorker, unserved...))+", so labels there are stale or missing", startWorker)
	case len(notLabelled) > 0:
		return failed(string(labels.Detected)+" has not arrived on "+text.Some(notLabelled), "see that nfd-worker has its local source on, and that nfd-master allows slurmgate.io")
	case len(pending) > 0:
		return Result{Status: Warning, Message: "the first labels are on their way to " + text.Some(pending), Fix: "look again in a minute"}
	case len(unserved) > 0:
		// As a control plane's nodes usually are.
		return Result{Status: Warning, Message: "NFD leaves out the tainted nodes " + text.Some(unserved), Fix: "if Slurm is to run there, " + startWorker}
	}
	return ok("all %d nodes have fresh labels", len(nodes))
}
