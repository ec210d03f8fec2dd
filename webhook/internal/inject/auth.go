package inject

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/sack"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

const (
	// authDir is the parent of keyDir, and what keeps the members of fsGroup from the key.
	authDir = scratchDir + "/auth"
	keyDir  = authDir + "/secret"
)

// socketDirs are where the roles' daemons sign for commands. The others' is sack.Dir.
var socketDirs = map[slurm.Role]string{slurm.Controller: sack.ControllerDir, slurm.Accounting: sack.AccountingDir}

// addAuth gives the key of auth/slurm to the container that runs a daemon, or else to
// a sackd sidecar, and that daemon's socket to all containers.
func addAuth(in *Input, plan *Plan) error {
	if in.Request.AuthSecret == "" {
		return nil
	}
	if err := letUserReadKey(in, plan); err != nil {
		return err
	}
	// Slurm refuses a key that "others" may read. Optional, so that the gate starts and says what is missing.
	secret := corev1.VolumeMount{MountPath: keyDir, ReadOnly: true, Name: plan.addVolume(in.Pod, "auth-secret", corev1.VolumeSource{
		Secret: &corev1.SecretVolumeSource{SecretName: in.Request.AuthSecret, Optional: new(true), DefaultMode: new(int32(0o400))},
	})}
	plan.GateTasks = append(plan.GateTasks, gateTask{"auth-secret", secret, annotations.AuthSecret})
	shareSocket(in, plan)

	daemon := keyHolder(in, plan)
	if daemon == nil {
		addSackd(in, plan, secret)
		return nil
	}
	mounts := []corev1.VolumeMount{secret}
	if hidesKey(in, plan) {
		parent := plan.addScratch(in.Pod, path.Base(authDir))
		plan.GateTasks = append(plan.GateTasks, gateTask{"restrict", parent, annotations.AuthSecret})
		mounts = []corev1.VolumeMount{parent, secret}
	}
	if i := slices.IndexFunc(daemon.Env, isKeyVariable); i >= 0 {
		return fmt.Errorf("%s: the container %s sets %s, for another key; remove one of them", annotations.AuthSecret, daemon.Name, daemon.Env[i].Name)
	}
	plan.Env[daemon.Name] = append(plan.Env[daemon.Name], keyVariables()...)
	return plan.addOwnMounts(daemon, annotations.AuthSecret, mounts...)
}

// keyVariables name both files, so that the Secret can change from one to the other.
func keyVariables() []corev1.EnvVar {
	return []corev1.EnvVar{{Name: sack.JWKSVariable, Value: path.Join(keyDir, sack.JWKSFile)}, {Name: sack.KeyVariable, Value: path.Join(keyDir, sack.KeyFile)}}
}

func isKeyVariable(v corev1.EnvVar) bool {
	return v.Name == sack.JWKSVariable || v.Name == sack.KeyVariable
}

// keyHolder returns the Pod's own container whose daemon reads the key, or nil.
func keyHolder(in *Input, plan *Plan) *corev1.Container {
	if role := in.Request.Role; role != slurm.Login && role != slurm.REST {
		return in.Main
	}
	containers := afterGate(in, plan)
	if i := slices.IndexFunc(containers, runsSackd); i >= 0 {
		return containers[i]
	}
	return nil
}

// shareSocket mounts the socket's directory, unless the Pod has its own. A daemon that is not root could not make it.
func shareSocket(in *Input, plan *Plan) {
	dir := cmp.Or(socketDirs[in.Request.Role], sack.Dir)
	var socket corev1.VolumeMount
	if own := podspec.MountAt(in.Main, dir); own != nil {
		socket = *own
	} else {
		// A memory volume has the sticky bit, so that no job can replace the socket.
		socket = corev1.VolumeMount{MountPath: dir, Name: plan.addVolume(in.Pod, "auth-socket", inMemory())}
	}
	for _, c := range afterGate(in, plan) {
		if podspec.MountAt(c, dir) == nil {
			plan.addMount(c, socket)
		}
	}
}

// isRoot reports whether a container runs as root, if its image names no other user.
func isRoot(in *Input, c *corev1.Container) bool {
	pod, own := cmp.Or(in.Pod.Spec.SecurityContext, &corev1.PodSecurityContext{}), cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
	if user := cmp.Or(own.RunAsUser, pod.RunAsUser); user != nil {
		return *user == 0
	}
	return !*cmp.Or(own.RunAsNonRoot, pod.RunAsNonRoot, new(false))
}

func hasFSGroup(in *Input) bool {
	return in.Pod.Spec.SecurityContext != nil && in.Pod.Spec.SecurityContext.FSGroup != nil
}

// hidesKey reports whether the key's mode does not keep users away: the kubelet lets fsGroup
// read every Secret, and a job or an SSH session may have that group. Only root starts those for other users.
func hidesKey(in *Input, plan *Plan) bool {
	holder, role := keyHolder(in, plan), in.Request.Role
	return (role == slurm.Worker || role == slurm.Login) && holder != nil && isRoot(in, holder) && (hasFSGroup(in) || plan.FSGroup != nil)
}

// letUserReadKey sees to an fsGroup, without which a Secret's private files are root's alone.
func letUserReadKey(in *Input, plan *Plan) error {
	c := cmp.Or(keyHolder(in, plan), in.Main)
	if hasFSGroup(in) || isRoot(in, c) && isRoot(in, in.Main) {
		return nil
	}
	for _, other := range in.Pod.Containers(0) {
		for _, mount := range other.VolumeMounts {
			// The kubelet would change the group of every file there.
			if source, _ := in.Pod.Volume(mount.Name); !podspec.IsProjection(source) && source.EmptyDir == nil && source.HostPath == nil && source.NFS == nil {
				return fmt.Errorf("%s: a user other than root can read the key only through the Pod's securityContext.fsGroup; set that, and mind that it may also become the group of the files in the volume %s",
					annotations.AuthSecret, mount.Name)
			}
		}
	}
	plan.FSGroup = new(int64(fallbackUser))
	return nil
}

// runGateAsKeyOwner makes the gate root where only root can read the key, or hide it.
func runGateAsKeyOwner(in *Input, plan *Plan) error {
	if in.Request.AuthSecret == "" || (hasFSGroup(in) || plan.FSGroup != nil) && !hidesKey(in, plan) {
		return nil
	}
	gate := &plan.Gate[slices.IndexFunc(plan.Gate, podspec.Named(api.GateName))]
	gate.SecurityContext.RunAsUser, gate.SecurityContext.RunAsNonRoot = new(int64(0)), new(false)
	return nil
}

// signs reports whether the Slurm container has a key of auth/slurm.
func signs(in *Input) bool { return in.Request.AuthSecret != "" || bringsOwnKey(in) }

// bringsOwnKey reports whether the Slurm container seems to have a key of auth/slurm without slurm.auth-secret.
func bringsOwnKey(in *Input) bool {
	isKey := func(file string) bool { return path.Base(file) == sack.JWKSFile || path.Base(file) == sack.KeyFile }
	return slices.ContainsFunc(in.Main.Env, isKeyVariable) || slices.ContainsFunc(in.Main.VolumeMounts, func(m corev1.VolumeMount) bool {
		source, _ := in.Pod.Volume(m.Name)
		hasSecret := source.Secret != nil || source.Projected != nil &&
			slices.ContainsFunc(source.Projected.Sources, func(p corev1.VolumeProjection) bool { return p.Secret != nil })
		return isKey(m.MountPath) || hasSecret && podspec.MountPath(m) == defaultConfigDir && in.Request.MungeSecret == ""
	})
}

func inMemory() corev1.VolumeSource {
	return corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}
}
