package webhook

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/webhook/internal/patch"
)

// scratchDir holds, in the injected containers, the mounts that need no particular path.
const scratchDir = "/slurmgate"

// ownContainers returns the Pod's containers, and its init containers from a position on.
func (in *injection) ownContainers(firstInit int) []*corev1.Container {
	var all []*corev1.Container
	for _, list := range [][]corev1.Container{in.pod.Spec.Containers, in.pod.Spec.InitContainers[firstInit:]} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

// followers returns the Pod's own containers that start after the gate, but for a mesh's.
func (in *injection) followers(g *gate) []*corev1.Container {
	return slices.DeleteFunc(in.ownContainers(g.position), func(c *corev1.Container) bool { return c != in.main && isMeshProxy(c) })
}

// volume returns a volume of the Pod and its position. A StatefulSet's template
// may mount one that is not there, which then has no source and position -1.
func (in *injection) volume(name string) (corev1.VolumeSource, int) {
	i := slices.IndexFunc(in.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == name })
	if i < 0 {
		return corev1.VolumeSource{}, i
	}
	return in.pod.Spec.Volumes[i].VolumeSource, i
}

// addVolume gives the Pod a volume, and returns a name for it that was free.
func (in *injection) addVolume(purpose string, source corev1.VolumeSource) string {
	name := "slurmgate-" + purpose
	for n := 2; ; n++ {
		if _, i := in.volume(name); i < 0 {
			in.volumes = append(in.volumes, corev1.Volume{Name: name, VolumeSource: source})
			return name
		}
		name = fmt.Sprintf("slurmgate-%s-%d", purpose, n)
	}
}

// addScratch gives the Pod an empty volume, and returns its mount for an injected container.
func (in *injection) addScratch(purpose string) corev1.VolumeMount {
	name := in.addVolume(purpose, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	return corev1.VolumeMount{Name: name, MountPath: path.Join(scratchDir, purpose)}
}

// addMount gives one of the Pod's own containers a mount.
func (in *injection) addMount(c *corev1.Container, mount corev1.VolumeMount) {
	if in.mounts == nil {
		in.mounts = map[*corev1.Container][]corev1.VolumeMount{}
	}
	in.mounts[c] = append(in.mounts[c], mount)
}

func (in *injection) patchMounts(list patch.Path, containers []corev1.Container) {
	for i := range containers {
		c := &containers[i]
		patch.Append(&in.patch, list.Index(i).Key("volumeMounts"), c.VolumeMounts, in.mounts[c]...)
	}
}

// mountPath returns where a mount is, in the one spelling that can be compared.
func mountPath(mount corev1.VolumeMount) string {
	if path.IsAbs(mount.MountPath) {
		return path.Clean(mount.MountPath) // Unlike Join, it seldom allocates.
	}
	return path.Join("/", mount.MountPath)
}

// within reports whether a clean path is dir or lies below it.
func within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(dir, "/"))
	return ok && (rest == "" || rest[0] == '/')
}

// mountAt returns the container's mount at exactly that path, or nil.
func mountAt(c *corev1.Container, path string) *corev1.VolumeMount {
	if mount := mountHolding(c, path); mount != nil && mountPath(*mount) == path {
		return mount
	}
	return nil
}

// mountHolding returns the mount through which the container sees a path, or nil.
func mountHolding(c *corev1.Container, path string) *corev1.VolumeMount {
	var deepest *corev1.VolumeMount
	for i, mount := range c.VolumeMounts {
		if within(path, mountPath(mount)) && (deepest == nil || len(mountPath(mount)) > len(mountPath(*deepest))) {
			deepest = &c.VolumeMounts[i]
		}
	}
	return deepest
}

// mountsBelow returns the container's mounts inside a folder.
func mountsBelow(c *corev1.Container, dir string) (below []corev1.VolumeMount) {
	for _, mount := range c.VolumeMounts {
		if at := mountPath(mount); at != dir && within(at, dir) {
			below = append(below, mount)
		}
	}
	return below
}

// isProjection reports whether the kubelet fills a volume, so that no container can write to it.
func isProjection(source corev1.VolumeSource) bool {
	return source.ConfigMap != nil || source.Secret != nil || source.Projected != nil || source.DownwardAPI != nil
}
