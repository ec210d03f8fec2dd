package workers

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// removalTaints are put on a Node that is about to be removed: by the Cluster Autoscaler, by Karpenter from and before 1.0, and by AKS.
var removalTaints = []string{"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption", "remediator.kubernetes.azure.com/unschedulable"}

// isLeaving reports whether a Node is cordoned or about to be removed.
func isLeaving(node *corev1.Node) bool {
	return node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return slices.Contains(removalTaints, t.Key) })
}

// modelSet returns a StatefulSet as package lifecycle needs it.
func modelSet(set *appsv1.StatefulSet) lifecycle.Set {
	s := lifecycle.Set{
		Name: set.Name, First: int(cmp.Or(set.Spec.Ordinals, &appsv1.StatefulSetOrdinals{}).Start), Replicas: int(*cmp.Or(set.Spec.Replicas, new(int32(1)))),
		OnDelete: set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType,
	}
	if set.Status.ObservedGeneration >= set.Generation {
		s.Revision = set.Status.UpdateRevision
	}
	limit := strings.TrimSpace(set.Spec.Template.Annotations[annotations.MaxUnavailable])
	if limit == "" && annotations.SaysYes(set.Spec.Template.Annotations[annotations.Elastic]) {
		limit = "1"
	}
	if maxUnavailable, err := annotations.ParseMaxUnavailable(limit); err == nil {
		budget, _ := intstr.GetScaledValueFromIntOrPercent(maxUnavailable, s.Replicas, false) // It has been parsed.
		s.Budget = max(1, budget)
	}
	return s
}

// The caches keep only what the controller reads.

func (r *reconciler) trimNode(node *corev1.Node) {
	leaving, meta, all := isLeaving(node), kube.Identity(node), node.Labels
	r.Signals.Trim(node)
	meta.Labels, meta.Annotations = noteUndetected(all, node.Labels), node.Annotations
	*node = corev1.Node{ObjectMeta: meta, Spec: corev1.NodeSpec{Unschedulable: leaving, Taints: node.Spec.Taints}, Status: node.Status}
}

func trimStatefulSet(set *appsv1.StatefulSet) {
	set.ManagedFields, set.Annotations, set.Spec.VolumeClaimTemplates, set.Spec.Template.Spec = nil, nil, nil, corev1.PodSpec{}
}

// drainHook stands for the hook of any Pod that has one.
var drainHook = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{api.DrainCommand}}}}

// only makes a new map, because deleting from one frees no memory.
func only(all map[string]string, wanted func(key string) bool) map[string]string {
	kept := map[string]string{}
	for key, value := range all {
		if wanted(key) {
			kept[key] = value
		}
	}
	return kept
}

func trimPod(pod *corev1.Pod) {
	whole, status, model := kube.SlurmContainer(pod), kube.SlurmStatus(pod), kube.WorkerPod(pod, pod.CreationTimestamp.Time)
	origin := originOf(pod)
	pod.ManagedFields = nil
	pod.Labels = only(pod.Labels, func(key string) bool {
		return key == string(labels.Role) || key == string(labels.State) || key == appsv1.StatefulSetRevisionLabel
	})
	pod.Annotations = only(pod.Annotations, func(key string) bool {
		_, isMark := busyMarks[key]
		return isMark || key == api.ReplacedAnnotation || key == api.ReportAnnotation || slices.Contains(healthKeys, key) || slices.Contains(fitKeys, key) ||
			model.Elastic && (strings.HasPrefix(key, annotations.Prefix) || slices.Contains(gres.ClaimAnnotations, key))
	})
	pod.Annotations[originKey] = string(origin)

	spec := corev1.PodSpec{NodeName: pod.Spec.NodeName, Hostname: pod.Spec.Hostname, HostNetwork: pod.Spec.HostNetwork}
	container := corev1.Container{Name: whole.Name}
	if model.HasAgent {
		container.Env = append(container.Env, corev1.EnvVar{Name: api.UIDVariable})
	}
	if model.Drains {
		container.Lifecycle = drainHook
	}
	if hasGPUs(whole) {
		container.Resources.Limits = whole.Resources.Limits
	}
	if model.Elastic {
		// These make its node's shape. Of the command line, only --conf does.
		spec.SchedulingGates, spec.NodeSelector, spec.Resources = pod.Spec.SchedulingGates, pod.Spec.NodeSelector, pod.Spec.Resources
		spec.Affinity = &corev1.Affinity{NodeAffinity: cmp.Or(pod.Spec.Affinity, &corev1.Affinity{}).NodeAffinity}
		container.Env, container.Resources = append(container.Env, corev1.EnvVar{Name: api.ElasticVariable}), whole.Resources
		if len(whole.Command) > 1 && whole.Command[1] == api.AgentCommand {
			container.Command = []string{api.Program, api.AgentCommand}
		}
		if kube.HasVariable(whole, api.GPUsVariable) {
			container.Env = append(container.Env, corev1.EnvVar{Name: api.GPUsVariable})
		}
		words := slices.Concat(whole.Command, whole.Args)
		if args, found := slurm.Slurmd.Arguments(words); found {
			words = args
		}
		container.Args = []string{"--conf", slurm.Slurmd.Options(words)["--conf"]}
	}
	spec.Containers = []corev1.Container{container}
	pod.Spec, pod.Status = spec, trimStatus(&pod.Status, status)
}

func trimStatus(whole *corev1.PodStatus, slurm corev1.ContainerStatus) corev1.PodStatus {
	trim := func(c corev1.ContainerStatus) corev1.ContainerStatus {
		return corev1.ContainerStatus{Name: c.Name, RestartCount: c.RestartCount, State: c.State, LastTerminationState: c.LastTerminationState}
	}
	status := corev1.PodStatus{Phase: whole.Phase, NominatedNodeName: whole.NominatedNodeName, PodIP: whole.PodIP, StartTime: whole.StartTime, ContainerStatuses: []corev1.ContainerStatus{trim(slurm)}}
	status.ContainerStatuses[0].AllocatedResourcesStatus = slurm.AllocatedResourcesStatus
	for _, c := range whole.Conditions {
		if c.Type == corev1.PodReady || slices.Contains(api.Conditions, api.Condition(c.Type)) {
			status.Conditions = append(status.Conditions, c)
		}
	}
	for _, c := range whole.InitContainerStatuses {
		if slurm.State.Running == nil {
			status.InitContainerStatuses = append(status.InitContainerStatuses, trim(c))
		}
	}
	return status
}
