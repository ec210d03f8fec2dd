package podspec

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Projection is one source of the files that the kubelet writes into a volume.
type Projection struct {
	// Items is empty where each key becomes a file of its name.
	Items  []corev1.KeyToPath
	Secret bool
}

// Projections returns the ConfigMaps and Secrets of a volume, and its items of the downward API.
func Projections(source corev1.VolumeSource) (all []Projection) {
	fields := func(files []corev1.DownwardAPIVolumeFile) {
		for _, file := range files {
			all = append(all, Projection{Items: []corev1.KeyToPath{{Path: file.Path, Mode: file.Mode}}})
		}
	}
	switch {
	case source.ConfigMap != nil:
		return []Projection{{Items: source.ConfigMap.Items}}
	case source.Secret != nil:
		return []Projection{{Items: source.Secret.Items, Secret: true}}
	case source.DownwardAPI != nil:
		fields(source.DownwardAPI.Items)
	case source.Projected != nil:
		for _, part := range source.Projected.Sources {
			switch {
			case part.ConfigMap != nil:
				all = append(all, Projection{Items: part.ConfigMap.Items})
			case part.Secret != nil:
				all = append(all, Projection{Items: part.Secret.Items, Secret: true})
			case part.DownwardAPI != nil:
				fields(part.DownwardAPI.Items)
			}
		}
	}
	return all
}

// IsReadOnly reports whether a volume is read-only however it is mounted.
func IsReadOnly(source corev1.VolumeSource) bool {
	return IsProjection(source) || source.Image != nil || source.NFS != nil && source.NFS.ReadOnly ||
		source.PersistentVolumeClaim != nil && source.PersistentVolumeClaim.ReadOnly ||
		source.CSI != nil && source.CSI.ReadOnly != nil && *source.CSI.ReadOnly
}

// Presence is what a Pod's spec tells of whether a mount has a file.
type Presence int

// From the least likely to the most.
const (
	// Absent is for a volume whose items are other files.
	Absent Presence = iota
	// InSecret is for a file that can only be a key of a Secret.
	InSecret
	// Unknown is for a whole ConfigMap, and for any volume that the kubelet does not fill.
	Unknown
	// Listed is for a file that an item or a subPath names.
	Listed
)

// Holds tells whether a mount has a file that lies at or below it.
func (p *Pod) Holds(mount corev1.VolumeMount, file string) Presence {
	source, _ := p.Volume(mount.Name)
	presence := Unknown
	if IsProjection(source) && mount.SubPathExpr == "" {
		presence = Absent
		name := path.Join("/", mount.SubPath, strings.TrimPrefix(file, MountPath(mount)))
		for _, projection := range Projections(source) {
			switch {
			case slices.ContainsFunc(projection.Items, func(item corev1.KeyToPath) bool { return path.Join("/", item.Path) == name }):
				return Listed
			case len(projection.Items) > 0 || path.Dir(name) != "/":
			case projection.Secret:
				presence = max(presence, InSecret)
			default:
				presence = Unknown
			}
		}
	}
	if presence != Absent && MountPath(mount) == file {
		return Listed
	}
	return presence
}
