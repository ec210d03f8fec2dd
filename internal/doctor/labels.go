package doctor

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/slurmgate/slurmgate/internal/installation"
	"github.com/slurmgate/slurmgate/internal/labels"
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

// runningOn returns the node of each running Pod. NFD's Pods work for seconds before they are ready.
func runningOn(pods []corev1.Pod) map[string]bool {
	nodes := map[string]bool{}
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Running != nil }) {
			nodes[pod.Spec.NodeName] = true
		}
	}
	return nodes
}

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

func judgeNodes(nodes []corev1.Node, sources, workers map[string]bool, showSources string) Result {
	var noSource, noWorker, notLabelled, unserved []string
	for _, node := range nodes {
		switch _, labelled := node.Labels[string(labels.Detected)]; {
		case !workers[node.Name] && !labelled && len(node.Spec.Taints) > 0:
			unserved = append(unserved, node.Name)
		case !workers[node.Name]:
			noWorker = append(noWorker, node.Name)
		case !sources[node.Name]:
			noSource = append(noSource, node.Name)
		case !labelled:
			notLabelled = append(notLabelled, node.Name)
		}
	}
	const startWorker = "see that NFD's worker DaemonSet tolerates those nodes' taints, and runs there"
	switch {
	case len(noSource) > 0:
		return failed("the node source does not run on "+some(noSource)+", so labels there are stale, and expire within an hour", showSources+", and read the logs of those")
	case len(noWorker) > 0 || len(unserved) == len(nodes):
		return failed("no nfd-worker runs on "+some(append(noWorker, unserved...))+", so labels there are stale or missing", startWorker)
	case len(notLabelled) > 0:
		return failed(string(labels.Detected)+" has not arrived on "+some(notLabelled), "wait a minute; then see that nfd-worker has its local source on, and that nfd-master allows slurmgate.io")
	case len(unserved) > 0:
		// As a control plane's nodes usually are.
		return Result{Status: Warning, Message: "NFD leaves out the tainted nodes " + some(unserved), Fix: "if Slurm is to run there, " + startWorker}
	}
	return ok("all %d nodes have fresh labels", len(nodes))
}

func (e examination) clusterSource(ctx context.Context) (Result, error) {
	pods, err := e.Pods(ctx, installation.ClusterSource)
	message := fmt.Sprintf("%d of its %d Pods are ready", len(readyOn(pods)), len(pods))
	if len(readyOn(pods)) == 0 {
		return failed(message+", so the labels of partitions and of the node config are stale", e.lookAt(installation.ClusterSource)), err
	}
	return ok("%s", message), err
}
