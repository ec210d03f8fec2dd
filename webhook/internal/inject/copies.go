package inject

import (
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// mountCopies has the Pod mount the accepted copy of each ConfigMap in slurm.conf's directory, below it or around it.
func mountCopies(in *Input, plan *Plan) error {
	if !in.Copies || plan.Config.file == "" {
		return nil
	}
	volumes := map[string]corev1.VolumeSource{}
	for _, volume := range slices.Concat(in.Pod.Spec.Volumes, plan.Volumes) {
		volumes[volume.Name] = volume.VolumeSource
	}
	for _, mount := range configMounts(in, plan) {
		for _, source := range kube.ConfigMapsOf(volumes[mount.Name]) {
			switch accepted, hasCopy := api.AcceptedName(source.Name); {
			case !hasCopy || source.Name == "" || source.Name == api.RootCA || plan.Copies[source.Name] != "":
			case len(plan.Copies) == api.MaxCopies:
				plan.warn("more than %d ConfigMaps lie beside slurm.conf, so edits of %.80s reach the Pod unchecked; merge some", api.MaxCopies, source.Name)
			default:
				plan.Copies[source.Name] = accepted
			}
		}
		delete(volumes, mount.Name) // It may be mounted thousands of times.
	}
	for _, volume := range plan.Volumes {
		if source := volume.ConfigMap; source != nil && plan.Copies[source.Name] != "" {
			source.Name = plan.Copies[source.Name]
		}
	}
	return nil
}

// configMounts returns the gate's mounts of the configuration, and then the Slurm container's, which the worker controller has too.
func configMounts(in *Input, plan *Plan) []corev1.VolumeMount {
	mounts, dir := slices.Clone(plan.Config.mounts), path.Dir(plan.Config.file)
	for _, mount := range in.Main.VolumeMounts {
		if at := podspec.MountPath(mount); podspec.Within(at, dir) || podspec.Within(dir, at) {
			mounts = append(mounts, mount)
		}
	}
	return mounts
}
