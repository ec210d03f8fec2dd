package inject

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// followConfig has the worker controller apply edits of slurm.conf, unless the Pod turns that off or no edit could reach it.
// The copier may publish an edit that waits for a restart of slurmctld, so it gets the same flags and the token.
func followConfig(in *Input, plan *Plan, sidecar, copier *corev1.Container) error {
	if wanted := in.Request.Reconfigure; wanted != nil && !*wanted {
		return nil
	}
	if err := checkFollowable(in, plan, sidecar); err != nil && annotations.IsOn(in.Request.Reconfigure) {
		return err
	} else if err != nil {
		return nil //nolint:nilerr // A default is never the reason to deny a Pod.
	}
	isName := func(v corev1.EnvVar) bool { return v.Name == api.PodVariable }
	for _, c := range []*corev1.Container{sidecar, copier} {
		c.Command = append(c.Command, api.ReconfigureFlag+plan.Config.file, "--pod=$("+api.PodVariable+")")
		c.Env = append(slices.DeleteFunc(c.Env, isName), podVariables[slices.IndexFunc(podVariables, isName)])
	}
	copier.VolumeMounts = append(copier.VolumeMounts, *podspec.MountAt(sidecar, tokenDir))

	// The end of slurmctld's log then says, in the Pod's status, why it died of an edit.
	change := plan.Changes[in.Main.Name]
	change.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	plan.Changes[in.Main.Name] = change
	return nil
}

// checkFollowable returns an error unless the sidecar sees slurm.conf change with its ConfigMap.
func checkFollowable(in *Input, plan *Plan, sidecar *corev1.Container) error {
	file := plan.Config.file
	if file == "" {
		return fmt.Errorf("%s: this Pod mounts no slurm.conf; name its ConfigMap in %s", annotations.Reconfigure, annotations.Config)
	}
	if mount := podspec.MountHolding(sidecar, file); mount == nil || mount.SubPath+mount.SubPathExpr != "" || !isConfigMapVolume(in, plan, mount.Name) {
		return fmt.Errorf("%s: no edit would reach the slurm.conf of the container %s; mount its ConfigMap as a directory, without a subPath and with no single file mounted inside",
			annotations.Reconfigure, in.Main.Name)
	}
	return nil
}

func isConfigMapVolume(in *Input, plan *Plan, volume string) bool {
	return slices.ContainsFunc(slices.Concat(in.Pod.Spec.Volumes, plan.Volumes), func(v corev1.Volume) bool {
		return v.Name == volume && len(kube.ConfigMapsOf(v.VolumeSource)) > 0
	})
}
