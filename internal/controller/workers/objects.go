package workers

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// removalTaints are put on a Node that is about to be removed: by the Cluster Autoscaler, by Karpenter from and before 1.0, and by GKE.
var removalTaints = []string{"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption", "cloud.google.com/impending-node-termination"}

// isLeaving reports whether a Node is cordoned or about to be removed.
func isLeaving(node *corev1.Node) bool {
	return node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return slices.Contains(removalTaints, t.Key) })
}

// The caches keep only what the controller reads.

func trimNode(node *corev1.Node) {
	*node = corev1.Node{ObjectMeta: kube.Identity(node), Spec: corev1.NodeSpec{Unschedulable: isLeaving(node)}}
}

func trimStatefulSet(set *appsv1.StatefulSet) {
	set.ManagedFields, set.Annotations, set.Spec.VolumeClaimTemplates, set.Spec.Template.Spec = nil, nil, nil, corev1.PodSpec{}
}

func trimPod(pod *corev1.Pod) {
	pod.ManagedFields = nil
	elastic := elasticContainer(pod)
	maps.DeleteFunc(pod.Labels, func(key, _ string) bool {
		return key != string(labels.Role) && key != string(labels.State) && key != appsv1.StatefulSetRevisionLabel
	})
	maps.DeleteFunc(pod.Annotations, func(key, _ string) bool {
		_, isMark := busyMarks[key]
		return !isMark && key != replacedAnnotation && key != api.ReportAnnotation && key != annotations.DrainTimeout &&
			(elastic == nil || !strings.HasPrefix(key, annotations.Prefix))
	})
	spec := corev1.PodSpec{NodeName: pod.Spec.NodeName, Hostname: pod.Spec.Hostname, HostNetwork: pod.Spec.HostNetwork}
	if hasAgent(pod) {
		spec.Containers = []corev1.Container{{Env: []corev1.EnvVar{{Name: api.UIDVariable}}}}
	}
	if elastic != nil {
		// These make its node's shape. Of the command line, only --conf does.
		spec.SchedulingGates, spec.NodeSelector, spec.Resources = pod.Spec.SchedulingGates, pod.Spec.NodeSelector, pod.Spec.Resources
		spec.Affinity = &corev1.Affinity{NodeAffinity: cmp.Or(pod.Spec.Affinity, &corev1.Affinity{}).NodeAffinity}
		spec.Containers = append(spec.Containers, corev1.Container{
			Env: []corev1.EnvVar{{Name: api.ElasticVariable}}, Resources: elastic.Resources,
			Args: []string{"--conf", slurm.Slurmd.Options(slices.Concat(elastic.Command, elastic.Args))["--conf"]},
		})
	}
	status := corev1.PodStatus{Phase: pod.Status.Phase, PodIP: pod.Status.PodIP, StartTime: pod.Status.StartTime}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady || c.Type == api.TakesJobs {
			status.Conditions = append(status.Conditions, c)
		}
	}
	for _, c := range pod.Status.ContainerStatuses {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{RestartCount: c.RestartCount, State: corev1.ContainerState{Running: c.State.Running}})
	}
	pod.Spec, pod.Status = spec, status
}

// hasAgent reports whether the Pod claims its record by itself.
func hasAgent(pod *corev1.Pod) bool {
	isUID := func(v corev1.EnvVar) bool { return v.Name == api.UIDVariable }
	has := func(c corev1.Container) bool { return slices.ContainsFunc(c.Env, isUID) }
	return slices.ContainsFunc(pod.Spec.Containers, has) || slices.ContainsFunc(pod.Spec.InitContainers, has)
}

// drainsItself reports whether deleting the Pod waits for its jobs.
func drainsItself(pod *corev1.Pod) bool {
	return hasAgent(pod) && strings.TrimSpace(pod.Annotations[annotations.DrainTimeout]) != ""
}

func hasCrashed(c corev1.ContainerStatus) bool { return c.RestartCount > 0 && c.State.Running == nil }

func isCrashing(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, hasCrashed)
}

// mayRunSlurmd goes by the containers: a Pod is Pending, or crashes, also if only a container beside slurmd fails.
func mayRunSlurmd(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
