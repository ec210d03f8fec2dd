package reconfigure

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// copyVolume begins the name of the volume into which the gate copies the configuration.
const copyVolume = "slurmgate-config-copy"

// trimPod keeps the ConfigMaps of a Pod, how its containers mount them, and whether it runs.
func trimPod(pod *corev1.Pod) {
	spec, kept := corev1.PodSpec{NodeName: pod.Spec.NodeName}, map[string]bool{}
	for _, volume := range pod.Spec.Volumes {
		if len(projectionsOf(volume)) > 0 || strings.HasPrefix(volume.Name, copyVolume) {
			spec.Volumes, kept[volume.Name] = append(spec.Volumes, volume), true
		}
	}
	trim := func(c corev1.Container) corev1.Container {
		trimmed := corev1.Container{Name: c.Name, VolumeMounts: slices.Clone(slices.DeleteFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return !kept[m.Name] }))}
		if runsLauncher(c) {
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
	for _, c := range pod.Status.ContainerStatuses {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{Name: c.Name, State: corev1.ContainerState{Running: c.State.Running}})
	}
	meta := kube.Identity(pod)
	meta.DeletionTimestamp, meta.Labels, meta.Annotations = pod.DeletionTimestamp, only(pod.Labels, string(labels.Role)), only(pod.Annotations, gres.GPUsVariable.Annotation)
	pod.ObjectMeta, pod.Spec, pod.Status = meta, spec, status
}

func only(all map[string]string, key string) map[string]string {
	maps.DeleteFunc(all, func(other, _ string) bool { return other != key })
	return all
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
	// runs is set if a container does. One that starts later reads the files anew.
	runs bool
	// launchedAt is when run-slurmd started its slurmd; zero if it has not.
	launchedAt time.Time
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
	ours := map[string]bool{}
	for _, volume := range pod.Spec.Volumes {
		if slices.ContainsFunc(projectionsOf(volume), func(p corev1.ConfigMapProjection) bool { return slices.Contains(configMaps, p.Name) }) {
			ours[volume.Name] = true
		}
	}
	started := map[string]time.Time{}
	for _, status := range pod.Status.ContainerStatuses {
		if running := status.State.Running; running != nil {
			started[status.Name] = running.StartedAt.Time
		}
	}
	m := member{Pod: pod, mounts: len(ours) > 0, runs: len(started) > 0}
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
	for _, c := range pod.Spec.Containers {
		if runsLauncher(c) && !m.frozen {
			m.launchedAt = started[c.Name]
		}
	}
	return m
}

func (m member) role() slurm.Role { return slurm.Role(m.Labels[string(labels.Role)]) }

func (m member) mayHaveGPUs() bool {
	return m.Annotations[gres.GPUsVariable.Annotation] != api.FormatGPUs(nil)
}

func (m member) launchedBefore(t time.Time) bool {
	return !m.launchedAt.IsZero() && !m.launchedAt.After(t)
}

// hasLinks reports whether its slurmd reads run-slurmd's directory of links, with a gres.conf of its own.
func (m member) hasLinks(rec *record) bool {
	return !m.launchedAt.IsZero() && (m.mayHaveGPUs() || rec.GPULines != nil && !m.launchedBefore(*rec.GPULines))
}

func (m member) isConfigless() bool { return m.role() == slurm.Worker && !m.mounts }

// isRefreshed reports whether the kubelet keeps its volumes up to date. It stops doing so once a Pod is deleted.
func (m member) isRefreshed() bool { return m.mounts && m.DeletionTimestamp == nil }

// hasDaemon reports whether a reconfigure makes a daemon in the Pod read the ConfigMaps' files. Commands read them at each call.
func (m member) hasDaemon() bool {
	return m.isRefreshed() && m.runs && !m.frozen && (m.role() == slurm.Worker || m.role() == slurm.Controller)
}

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
func (f fleet) notUpdated(self string, rec *record, gresChanged bool) string {
	var parts []string
	named := map[string]bool{self: true}
	for _, kind := range []struct {
		why     string
		matches func(member) bool
	}{
		{"Terminating", func(m member) bool { return m.DeletionTimestamp != nil }},
		{"With a copy or a subPath, so restart them", func(m member) bool { return m.frozen }},
		{"With run-slurmd's copy of gres.conf, so restart them", func(m member) bool { return gresChanged && m.hasLinks(rec) }},
		{"Not ready, so they get the files once their Node answers", func(m member) bool { return !kube.IsReady(m.Pod) }},
	} {
		names := f.names(func(m member) bool { return m.mounts && m.runs && !named[m.Name] && kind.matches(m) })
		for _, name := range names {
			named[name] = true
		}
		if len(names) > 0 {
			parts = append(parts, kind.why+": "+some(names))
		}
	}
	return strings.Join(parts, ". ")
}

// some lists the first names, and counts the others.
func some(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
