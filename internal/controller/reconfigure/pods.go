package reconfigure

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/text"
)

// copyVolume begins the name of the volume into which the gate copies the configuration.
const copyVolume = "slurmgate-config-copy"

// trimPod keeps the ConfigMaps of a Pod, how its containers mount them, and how its Slurm container is. Only a run-slurmd without the agent keeps its command.
func trimPod(pod *corev1.Pod) {
	spec, kept := corev1.PodSpec{NodeName: pod.Spec.NodeName}, map[string]bool{}
	for _, volume := range pod.Spec.Volumes {
		if len(kube.ConfigMapsOf(volume.VolumeSource)) > 0 || strings.HasPrefix(volume.Name, copyVolume) {
			spec.Volumes, kept[volume.Name] = append(spec.Volumes, volume), true
		}
	}
	trim := func(c corev1.Container) corev1.Container {
		trimmed := corev1.Container{Name: c.Name, Image: c.Image, VolumeMounts: slices.Clone(slices.DeleteFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return !kept[m.Name] }))}
		if runsLauncher(c) && !hasAgent(c) {
			trimmed.Command = []string{api.RunSlurmdPath}
		}
		return trimmed
	}
	for _, c := range pod.Spec.InitContainers {
		if c.Name == api.WorkersName {
			spec.InitContainers = append(spec.InitContainers, trim(c))
		}
	}
	for _, c := range pod.Spec.Containers {
		spec.Containers = append(spec.Containers, trim(c))
	}
	status := corev1.PodStatus{Phase: pod.Status.Phase}
	if kube.IsReady(pod) {
		status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	if len(pod.Spec.Containers) > 0 {
		main := slurmStatus(pod)
		status.ContainerStatuses = []corev1.ContainerStatus{{Name: main.Name, State: corev1.ContainerState{Running: main.State.Running}}}
		if pod.Labels[string(labels.Role)] == string(slurm.Controller) {
			status.ContainerStatuses[0].State, status.ContainerStatuses[0].LastTerminationState = main.State, main.LastTerminationState
		}
	}
	meta := kube.Identity(pod)
	meta.DeletionTimestamp, meta.Labels = pod.DeletionTimestamp, map[string]string{string(labels.Role): pod.Labels[string(labels.Role)]}
	pod.ObjectMeta, pod.Spec, pod.Status = meta, spec, status
}

// slurmStatus returns that of the Slurm container. Beside a worker controller, that is the first with the same image.
func slurmStatus(pod *corev1.Pod) corev1.ContainerStatus {
	if i := slices.IndexFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == api.WorkersName }); i >= 0 && pod.Annotations[annotations.Container] == "" {
		narrowed := *pod
		narrowed.Spec.Containers = slices.DeleteFunc(slices.Clone(pod.Spec.Containers), func(c corev1.Container) bool { return c.Image != pod.Spec.InitContainers[i].Image })
		if len(narrowed.Spec.Containers) > 0 {
			pod = &narrowed
		}
	}
	return kube.SlurmStatus(pod)
}

func hasAgent(c corev1.Container) bool {
	hook := cmp.Or(cmp.Or(c.Lifecycle, &corev1.Lifecycle{}).PostStart, &corev1.LifecycleHandler{}).Exec
	return len(c.Command) > 1 && c.Command[1] == api.AgentCommand || hook != nil && slices.Contains(hook.Command, api.AttachCommand)
}

func runsLauncher(c corev1.Container) bool {
	return slices.ContainsFunc(slices.Concat(c.Command, c.Args), func(word string) bool { return strings.Contains(word, api.RunSlurmdPath) })
}

func isSubPath(m corev1.VolumeMount) bool { return m.SubPath != "" || m.SubPathExpr != "" }

// member is a Slurm Pod that has a Node, and has not ended.
type member struct {
	*corev1.Pod
	// mounts is set if it has one of the ConfigMaps, and frozen if a container then has a copy or a subPath, which no edit reaches.
	mounts, frozen bool
	// mountsSource is set if it has a source, and not its copy.
	mountsSource bool
	// runs is set if its Slurm container does, since started. One that starts later reads the files anew.
	runs    bool
	started time.Time
	// hasFixedLinks is set if run-slurmd has made a directory of links, which no agent keeps current.
	hasFixedLinks bool
}

type fleet []member

func fleetOf(pods []corev1.Pod, configMaps []string) (all fleet) {
	for i := range pods {
		if pod := &pods[i]; pod.Spec.NodeName != "" && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			all = append(all, memberOf(pod, configMaps))
		}
	}
	return all
}

func memberOf(pod *corev1.Pod, configMaps []string) member {
	m, ours := member{Pod: pod}, map[string]bool{}
	for _, volume := range pod.Spec.Volumes {
		for _, p := range kube.ConfigMapsOf(volume.VolumeSource) {
			if source, isCopy := api.SourceName(p.Name); slices.Contains(configMaps, source) {
				ours[volume.Name], m.mounts, m.mountsSource = true, true, m.mountsSource || !isCopy
			}
		}
	}
	for _, status := range pod.Status.ContainerStatuses {
		if running := status.State.Running; running != nil {
			m.runs, m.started = true, running.StartedAt.Time
		}
	}
	if !m.mounts {
		return m
	}
	// A ConfigMap that only init containers mount is copied by one of them.
	m.frozen = true
	for _, c := range pod.Spec.Containers {
		m.frozen = m.frozen && !slices.ContainsFunc(c.VolumeMounts, func(mount corev1.VolumeMount) bool { return ours[mount.Name] })
	}
	for _, c := range pod.Spec.Containers {
		m.frozen = m.frozen || slices.ContainsFunc(c.VolumeMounts, func(mount corev1.VolumeMount) bool {
			return ours[mount.Name] && isSubPath(mount) || strings.HasPrefix(mount.Name, copyVolume)
		})
	}
	m.hasFixedLinks = m.runs && !m.frozen && slices.ContainsFunc(pod.Spec.Containers, runsLauncher)
	return m
}

func (m member) role() slurm.Role { return slurm.Role(m.Labels[string(labels.Role)]) }

func (m member) isWorker() bool { return m.role() == slurm.Worker }

func (m member) isConfigless() bool { return m.isWorker() && !m.mounts }

// isRefreshed reports whether the kubelet keeps its volumes up to date. It stops doing so once a Pod is deleted.
func (m member) isRefreshed() bool { return m.mounts && m.DeletionTimestamp == nil }

func (f fleet) names(matches func(member) bool) (names []string) {
	for _, m := range f {
		if matches(m) {
			names = append(names, m.Name)
		}
	}
	slices.Sort(names)
	return names
}

// notUpdated says which running Pods may lack the new files, and why; empty if none does.
func (f fleet) notUpdated(self string, gresChanged bool) string {
	var parts []string
	named := map[string]bool{self: true}
	for _, kind := range []struct {
		why     string
		matches func(member) bool
	}{
		{"Terminating", func(m member) bool { return m.DeletionTimestamp != nil }},
		{"With a copy or a subPath, so restart them", func(m member) bool { return m.frozen }},
		{"With run-slurmd's copy of gres.conf, so restart them", func(m member) bool { return gresChanged && m.hasFixedLinks }},
		{"Not ready, so they get the files once their Node answers", func(m member) bool { return !kube.IsReady(m.Pod) }},
	} {
		names := f.names(func(m member) bool { return m.mounts && m.runs && !named[m.Name] && kind.matches(m) })
		for _, name := range names {
			named[name] = true
		}
		if len(names) > 0 {
			parts = append(parts, kind.why+": "+text.Some(names))
		}
	}
	return strings.Join(parts, ". ")
}
