package inject

import (
	"cmp"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

const (
	defaultConfigDir  = "/etc/slurm"
	defaultConfigFile = defaultConfigDir + "/slurm.conf"
	// debianConfigFile is where Debian had it until Slurm 20.11.
	debianConfigFile = "/etc/slurm-llnl/slurm.conf"
	// sourceConfigFile is where a Slurm that was built with the default prefix has it.
	sourceConfigFile = "/usr/local/etc/slurm.conf"
)

// location is a place where a container may have its slurm.conf, in one of its mounts.
type location struct {
	container *corev1.Container
	file      string
	holder    corev1.VolumeMount
	volume    corev1.VolumeSource
	presence  podspec.Presence
	// byOption is set if the daemon's -f names the file.
	byOption bool
	// doubtful is set where the container may write the file itself, or read another.
	doubtful bool
}

// locations returns the mounts in which the Pod's containers may find slurm.conf, the likeliest first.
func locations(in *Input) (found []location) {
	// Holds costs as much as a volume has items, and all containers may share one.
	const most = 8
	add := func(c *corev1.Container, file string, complete func(*location)) {
		if holder := podspec.MountHolding(c, file); holder != nil && len(found) < most {
			l := location{container: c, file: file, holder: *holder, presence: in.Pod.Holds(*holder, file)}
			l.volume, _ = in.Pod.Volume(holder.Name)
			complete(&l)
			found = append(found, l)
		}
	}
	others := slices.DeleteFunc(in.Pod.Containers(len(in.Pod.Spec.InitContainers)), func(c *corev1.Container) bool { return c == in.Main })
	for _, c := range append([]*corev1.Container{in.Main}, others...) {
		option, variable := namedConfig(in, c)
		if option != "" {
			add(c, option, func(l *location) { l.byOption, l.doubtful = true, l.mayBeWrittenLate(in) })
		}
		// A plain path rules out the defaults. Any other source yields to them if its file is doubtful, as when they hold its template.
		written, _ := podspec.Written(c, confVariable)
		if variable != "" {
			add(c, variable, func(l *location) { l.doubtful = !path.IsAbs(written) && l.mayBeWrittenLate(in) })
		}
		if path.IsAbs(written) {
			continue
		}
		add(c, defaultConfigFile, func(*location) {})
		add(c, debianConfigFile, func(*location) {})
		add(c, sourceConfigFile, func(l *location) {
			l.doubtful = true
			// Other programs have their files in that directory too.
			if l.presence != podspec.Listed {
				l.presence = podspec.Absent
			}
		})
	}
	return found
}

// namedConfig returns the paths in the daemon's -f and in SLURM_CONF, where the Pod spells them out.
func namedConfig(in *Input, c *corev1.Container) (option, variable string) {
	absolute := func(file string, _ bool) string {
		if !path.IsAbs(file) {
			return ""
		}
		return path.Clean(file)
	}
	if daemon := in.Request.Role.Daemon(); c == in.Main || podspec.Runs(c, daemon) {
		option = absolute(podspec.Option(c, daemon, "-f"))
	}
	return option, absolute(podspec.Variable(c, confVariable))
}

// hasWriter reports whether an init container can write to the volume.
func (l location) hasWriter(in *Input) bool {
	return slices.ContainsFunc(in.Pod.Spec.InitContainers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == l.holder.Name && !m.ReadOnly })
	})
}

// staysEmpty reports whether the volume has no file until the Pod's containers start.
func (l location) staysEmpty(in *Input) bool { return l.volume.EmptyDir != nil && !l.hasWriter(in) }

// mayBeWrittenLate reports whether the file may be the work of the container's own entrypoint.
func (l location) mayBeWrittenLate(in *Input) bool {
	return l.staysEmpty(in) || !podspec.IsReadOnly(l.volume) && !l.holder.ReadOnly && !l.hasWriter(in)
}

// warnOfVolume warns of what the gate cannot be sure to read, though the container can.
func (l location) warnOfVolume(in *Input, plan *Plan) {
	volume := l.holder.Name
	switch {
	case l.presence == podspec.Absent:
		plan.warn("no item of the volume %s is %s, so the gate will wait for it for ever; add one, or %s", volume, l.file, skipCheck)
	case l.staysEmpty(in):
		plan.warn("no init container writes the volume %s, so the gate may wait for %s for ever; %s", volume, l.file, skipCheck)
	case l.mayBeWrittenLate(in):
		plan.warn("no init container writes the volume %s, so if it is %s that writes %s, the gate will wait for ever; %s; if the file is there already, mount it readOnly",
			volume, l.container.Name, l.file, skipCheck)
	}
	pod, main := cmp.Or(in.Pod.Spec.SecurityContext, &corev1.PodSecurityContext{}), cmp.Or(in.Main.SecurityContext, &corev1.SecurityContext{})
	if l.volume.HostPath != nil && cmp.Or(main.RunAsUser, pod.RunAsUser) == nil {
		plan.warn("the gate reads %s from the host as the user %d; unless every user may read it, set runAsUser of the container %s to its owner, such as 0", l.file, fallbackUser, in.Main.Name)
	}
}
