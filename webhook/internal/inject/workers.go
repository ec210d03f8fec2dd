package inject

import (
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

const (
	// serverProgram is slurmgate in its own image. It is a file there, so nothing can be mounted below scratchDir.
	serverProgram = "/slurmgate"
	copyDir       = "/slurmgate-bin"
	tokenDir      = "/var/run/secrets/kubernetes.io/serviceaccount" //nolint:gosec // It is a path.
	// workersMetricsPort is below Slurm's own, and so unlikely to be another container's.
	workersMetricsPort = 6816
)

// workersShare is enough for thousands of workers, and for squeue with 100,000 jobs, which takes 2 KiB for each.
var workersShare = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("200m"), corev1.ResourceMemory: resource.MustParse("512Mi")}

// addWorkerController adds the sidecar that runs slurmgate serve workers in the
// Slurm container's image, and the init container that brings that program.
func addWorkerController(in *Input, plan *Plan) error {
	if !annotations.IsOn(in.Request.ManageWorkers) {
		return nil
	}
	if err := needOwnImage(in, annotations.ManageWorkers); err != nil {
		return err
	}
	program, sidecar := slurmClient(in, plan, annotations.ManageWorkers)
	copier := copier(in, plan, annotations.ManageWorkers)

	sidecar.Name, sidecar.RestartPolicy = api.WorkersName, new(corev1.ContainerRestartPolicyAlways)
	sidecar.Command = []string{program, "supervise", api.SlurmgatePath, "serve", "workers", fmt.Sprint("--metrics-bind-address=:", workersMetricsPort)}
	if most := in.Request.MaxUnhealthy; most != nil {
		sidecar.Command = append(sidecar.Command, "--max-unhealthy="+most.String())
	}
	if signals := in.Request.HealthSignals; signals != "" {
		sidecar.Command = append(sidecar.Command, "--health-signals="+signals)
	}
	sidecar.Ports = []corev1.ContainerPort{{Name: api.WorkersName, ContainerPort: workersMetricsPort}}
	sidecar.Resources = sidecarResources(in, in.Config.WorkersResources, workersShare)
	// The Slurm container's KUBECONFIG would name another account.
	sidecar.Env = slices.DeleteFunc(sidecar.Env, func(v corev1.EnvVar) bool { return v.Name == "KUBECONFIG" })
	if podspec.MountAt(&sidecar, tokenDir) == nil {
		sidecar.VolumeMounts = append(sidecar.VolumeMounts, corev1.VolumeMount{Name: plan.addVolume(in.Pod, "token", tokenVolume()), MountPath: tokenDir, ReadOnly: true})
	}
	if err := followConfig(in, plan, &sidecar, &copier); err != nil {
		return err
	}
	plan.BeforeGate, plan.Last = append(plan.BeforeGate, copier), append(plan.Last, sidecar)
	return nil
}

func needOwnImage(in *Input, neededBy string) error {
	if in.Config.WorkersImage == "" {
		return fmt.Errorf("%s: the gate's image is not named slurmgate-gate, so that of slurmgate is not known; set workerController.image in slurmgate's configuration", neededBy)
	}
	return nil
}

// copier returns the init container that puts slurmgate at api.SlurmgatePath.
func copier(in *Input, plan *Plan, neededBy string) corev1.Container {
	_, bin := gateProgram(in, plan, neededBy)
	return corev1.Container{
		Name: api.CopyWorkersName, Image: in.Config.WorkersImage, ImagePullPolicy: in.Config.PullPolicy,
		Command:      []string{serverProgram, "prepare-workers", "--install=" + path.Join(copyDir, path.Base(api.SlurmgatePath))},
		VolumeMounts: []corev1.VolumeMount{{Name: bin.Name, MountPath: copyDir}},
	}
}

// tokenVolume is what Kubernetes mounts by default. With automountServiceAccountToken: false, only the worker controller's containers then have the token.
func tokenVolume() corev1.VolumeSource {
	return corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
		{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: corev1.ServiceAccountTokenKey}},
		{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: api.RootCA},
			Items:                []corev1.KeyToPath{{Key: corev1.ServiceAccountRootCAKey, Path: corev1.ServiceAccountRootCAKey}},
		}},
		{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{
			{Path: corev1.ServiceAccountNamespaceKey, FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.namespace"}},
		}}},
	}}}
}
