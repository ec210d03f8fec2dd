package webhook

import (
	"fmt"
	"path"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
)

// mungeSocketDir is where every distribution's libmunge looks; /var/run is a link to /run.
const mungeSocketDir = "/run/munge"

// mungeContainer returns munged, if the Pod asks for it. As a native sidecar it
// starts before Slurm, stops after it, and lets a Job end.
func (in *injection) mungeContainer(g *gate) ([]corev1.Container, error) {
	if in.request.MungeSecret == "" {
		return nil, nil
	}
	// Optional, so that the gate starts and says what is missing.
	secret := corev1.VolumeMount{MountPath: path.Join(scratchDir, "munge-secret"), ReadOnly: true, Name: in.addVolume("munge-secret",
		corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: in.request.MungeSecret, Optional: new(true)}})}
	// Only a memory volume has the sticky bit that munged demands of these folders.
	inMemory := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}
	key := corev1.VolumeMount{Name: in.addVolume("munge-key", inMemory), MountPath: path.Join(scratchDir, "munge-key")}
	socket := corev1.VolumeMount{Name: in.addVolume("munge-socket", inMemory), MountPath: mungeSocketDir}
	g.chores = append(g.chores, chore{"munge-secret", secret, annotations.MungeSecret}, chore{"stage-munge-key", key, annotations.MungeSecret})

	for _, c := range in.followers(g) {
		for _, dir := range []string{mungeSocketDir, "/var" + mungeSocketDir} {
			if mountAt(c, dir) != nil || len(mountsBelow(c, dir)) > 0 {
				return nil, fmt.Errorf("%s: the container %s has a mount of its own in %s, for another munged; remove one of them", annotations.MungeSecret, c.Name, dir)
			}
		}
		in.addMount(c, socket)
	}
	return []corev1.Container{{
		Name:            api.MungeName,
		Image:           in.main.Image,
		ImagePullPolicy: in.main.ImagePullPolicy,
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
	}}, nil
}

// shareUser makes munged the gate's user, since it reads only a key of its own.
// Left open, the user would be each image's.
func (in *injection) shareUser(gate, munged *corev1.Container) {
	if pod := in.pod.Spec.SecurityContext; gate.SecurityContext.RunAsUser == nil && (pod == nil || pod.RunAsUser == nil) {
		gate.SecurityContext.RunAsUser = new(int64(fallbackUser))
	}
	user := gate.SecurityContext.RunAsUser
	if munged.SecurityContext.RunAsUser = user; user != nil {
		munged.SecurityContext.RunAsNonRoot = new(*user != 0)
	}
}
