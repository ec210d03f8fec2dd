package inject

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// followConfig has the worker controller apply edits of slurm.conf, which its container must see.
func followConfig(in *Input, plan *Plan, sidecar *corev1.Container) error {
	if !annotations.IsOn(in.Request.Reconfigure) {
		return nil
	}
	file := plan.Config.file
	if file == "" {
		return fmt.Errorf("%s: this Pod mounts no slurm.conf; name its ConfigMap in %s", annotations.Reconfigure, annotations.Config)
	}
	if mount := podspec.MountHolding(sidecar, file); mount == nil || mount.SubPath+mount.SubPathExpr != "" || !isConfigMapVolume(in, plan, mount.Name) {
		return fmt.Errorf("%s: no edit would reach the slurm.conf of the container %s; mount its ConfigMap as a directory, without a subPath and with no single file mounted inside",
			annotations.Reconfigure, in.Main.Name)
	}
	sidecar.Command = append(sidecar.Command, "--reconfigure="+file, "--pod=$("+api.PodVariable+")")
	isName := func(v corev1.EnvVar) bool { return v.Name == api.PodVariable }
	sidecar.Env = append(slices.DeleteFunc(sidecar.Env, isName), podVariables[slices.IndexFunc(podVariables, isName)])
	return nil
}

func isConfigMapVolume(in *Input, plan *Plan, volume string) bool {
	return slices.ContainsFunc(slices.Concat(in.Pod.Spec.Volumes, plan.Volumes), func(v corev1.Volume) bool {
		isConfigMap := func(source corev1.VolumeProjection) bool { return source.ConfigMap != nil }
		return v.Name == volume && (v.ConfigMap != nil || v.Projected != nil && slices.ContainsFunc(v.Projected.Sources, isConfigMap))
	})
}
