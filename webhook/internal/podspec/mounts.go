package podspec

import (
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// MountPath returns where a mount is, in the one spelling that can be compared.
func MountPath(mount corev1.VolumeMount) string {
	if path.IsAbs(mount.MountPath) {
		return path.Clean(mount.MountPath) // Unlike Join, it seldom allocates.
	}
	return path.Join("/", mount.MountPath)
}

// Within reports whether a clean path is dir or lies below it.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(dir, "/"))
	return ok && (rest == "" || rest[0] == '/')
}

// MountAt returns the container's mount at exactly that path, or nil.
func MountAt(c *corev1.Container, path string) *corev1.VolumeMount {
	if mount := MountHolding(c, path); mount != nil && MountPath(*mount) == path {
		return mount
	}
	return nil
}

// MountHolding returns the mount through which the container sees a path, or nil.
func MountHolding(c *corev1.Container, path string) *corev1.VolumeMount {
	var deepest *corev1.VolumeMount
	for i, mount := range c.VolumeMounts {
		if Within(path, MountPath(mount)) && (deepest == nil || len(MountPath(mount)) > len(MountPath(*deepest))) {
			deepest = &c.VolumeMounts[i]
		}
	}
	return deepest
}

// MountsBelow returns the container's mounts inside a directory.
func MountsBelow(c *corev1.Container, dir string) (below []corev1.VolumeMount) {
	for _, mount := range c.VolumeMounts {
		if at := MountPath(mount); at != dir && Within(at, dir) {
			below = append(below, mount)
		}
	}
	return below
}

// IsProjection reports whether the kubelet fills a volume, so that no container can write to it.
func IsProjection(source corev1.VolumeSource) bool {
	return source.ConfigMap != nil || source.Secret != nil || source.Projected != nil || source.DownwardAPI != nil
}

// MayBeFile reports whether a mount may be a single file.
func (p *Pod) MayBeFile(mount corev1.VolumeMount) bool {
	source, _ := p.Volume(mount.Name)
	return mount.SubPath != "" || mount.SubPathExpr != "" || source.HostPath != nil
}
