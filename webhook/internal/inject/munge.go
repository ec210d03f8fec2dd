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

// mungeSocketDir is where every distribution's libmunge looks; /var/run is a link to /run.
const mungeSocketDir = "/run/munge"

// addMunged adds munged, if the Pod asks for it. As a native sidecar it
// starts before Slurm, stops after it, and lets a Job end.
func addMunged(in *Input, plan *Plan) error {
	if in.Request.MungeSecret == "" {
		return nil
	}
	// Optional, so that the gate starts and says what is missing.
	secret := corev1.VolumeMount{MountPath: path.Join(scratchDir, "munge-secret"), ReadOnly: true, Name: plan.addVolume(in.Pod, "munge-secret",
		corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: in.Request.MungeSecret, Optional: new(true)}})}
	// Only a memory volume has the sticky bit that munged demands of these directories.
	key := corev1.VolumeMount{Name: plan.addVolume(in.Pod, "munge-key", inMemory()), MountPath: path.Join(scratchDir, "munge-key")}
	socket := corev1.VolumeMount{Name: plan.addVolume(in.Pod, "munge-socket", inMemory()), MountPath: mungeSocketDir}
	plan.GateTasks = append(plan.GateTasks, gateTask{"munge-secret", secret, annotations.MungeSecret}, gateTask{"stage-munge-key", key, annotations.MungeSecret})

	for _, c := range afterGate(in, plan) {
		for _, dir := range []string{mungeSocketDir, "/var" + mungeSocketDir} {
			if podspec.MountAt(c, dir) != nil || len(podspec.MountsBelow(c, dir)) > 0 {
				return fmt.Errorf("%s: the container %s has a mount of its own in %s, for another munged; remove one of them", annotations.MungeSecret, c.Name, dir)
			}
		}
		plan.addMount(c, socket)
	}
	plan.AfterGate = append(plan.AfterGate, corev1.Container{
		Name:            api.MungeName,
		Resources:       mungeResources(in),
		Image:           in.Main.Image,
		ImagePullPolicy: in.Main.ImagePullPolicy,
		RestartPolicy:   new(corev1.ContainerRestartPolicyAlways),
		Command: []string{
			"munged", "--foreground", "--key-file=" + path.Join(key.MountPath, api.MungeKey),
			"--seed-file=" + path.Join(key.MountPath, "seed"), "--pid-file=" + path.Join(key.MountPath, "pid"),
		},
		// Slurm's daemons crash if they start first.
		StartupProbe: &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"munge", "--no-input", "--output=/dev/null"}}},
			PeriodSeconds: 1, TimeoutSeconds: 10, FailureThreshold: 60,
		},
		VolumeMounts:             []corev1.VolumeMount{key, socket},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	})
	return nil
}

// mungeResources lets munged beside slurmctld or slurmdbd use as much CPU as that daemon, up to one core. It checks each of their requests.
func mungeResources(in *Input) corev1.ResourceRequirements {
	resources := sidecarResources(in, in.Config.SidecarResources, sidecarShare)
	limit, limited := in.Main.Resources.Limits[corev1.ResourceCPU]
	if in.Request.Role.NeedsController() || !limited || !isUnset(in.Config.SidecarResources) || isUnset(resources) {
		return resources
	}
	// The ratio of request and limit is the daemon's, so the QoS class stays, and a LimitRange allows it.
	request := requestOf(*in.Main, corev1.ResourceCPU)
	if milli := limit.MilliValue(); milli > 1000 {
		request, limit = *resource.NewMilliQuantity((request.MilliValue()*1000+milli-1)/milli, resource.DecimalSI), resource.MustParse("1")
	}
	resources.Requests[corev1.ResourceCPU], resources.Limits[corev1.ResourceCPU] = request, limit
	return resources
}

// shareUserWithMunged makes munged the gate's user, since it reads only a key of its own.
// Left open, the user would be each image's.
func shareUserWithMunged(in *Input, plan *Plan) error {
	i := slices.IndexFunc(plan.AfterGate, podspec.Named(api.MungeName))
	if i < 0 {
		return nil
	}
	gate, munged := &plan.Gate[slices.IndexFunc(plan.Gate, podspec.Named(api.GateName))], &plan.AfterGate[i]
	if pod := in.Pod.Spec.SecurityContext; gate.SecurityContext.RunAsUser == nil && (pod == nil || pod.RunAsUser == nil) {
		gate.SecurityContext.RunAsUser = new(int64(fallbackUser))
	}
	user := gate.SecurityContext.RunAsUser
	munged.SecurityContext.RunAsUser = user
	if user != nil {
		munged.SecurityContext.RunAsNonRoot = new(*user != 0)
	}
	return nil
}
