package webhook

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/webhook/internal/patch"
)

const (
	defaultConfigMap  = "slurm-conf"
	defaultConfigDir  = "/etc/slurm"
	defaultConfigFile = defaultConfigDir + "/slurm.conf"
	// debianConfigFile is where Debian had it until Slurm 20.11.
	debianConfigFile = "/etc/slurm-llnl/slurm.conf"

	skipCheck = "to do without the check, set slurm.config: none and slurm.controller"
)

// configSource is how the gate gets at slurm.conf. It is zero if there is none to check.
type configSource struct {
	// file is slurm.conf's path in the gate.
	file string
	// mounts are the gate's. The first holds the file.
	mounts []corev1.VolumeMount
	// view has the values of the gate's --mount flags.
	view []string
}

// findConfig sets the gate's position and its source of slurm.conf, by the
// rules in docs/annotations.md.
func (in *injection) findConfig(g *gate) error {
	request := in.request
	container, file := in.mountedConfig()
	switch {
	case request.Config == annotations.NoConfig || request.Role == slurm.Accounting:
	case request.Config != "":
		in.mountConfigMap(g, request.Config)
		return nil
	case container != nil:
		return in.shareConfig(g, container, file)
	case len(request.Controllers) == 0:
		in.warn("no container mounts a slurm.conf, so the ConfigMap %s is mounted at %s; say which to use with %s",
			defaultConfigMap, defaultConfigDir, annotations.Config)
		in.mountConfigMap(g, defaultConfigMap)
		return nil
	}
	switch {
	case request.Role.NeedsController() && len(request.Controllers) == 0:
		return fmt.Errorf("%s is none, so the role %s needs %s to know whom to wait for", annotations.Config, request.Role, annotations.Controller)
	case request.WaitFor.Accounting:
		return fmt.Errorf("%s: accounting is looked up in slurm.conf, and this Pod has none; name slurmdbd as host:port", annotations.WaitFor)
	}
	g.position = in.gatePosition(nil)
	return nil
}

// mountedConfig returns the first container that mounts the slurm.conf it will read, or nil.
func (in *injection) mountedConfig() (*corev1.Container, string) {
	for _, c := range append([]*corev1.Container{in.main}, in.ownContainers(len(in.pod.Spec.InitContainers))...) {
		candidates := []string{defaultConfigFile, debianConfigFile}
		if file := configFromEnv(c); file != "" {
			candidates = []string{file}
		}
		for _, file := range candidates {
			if mountHolding(c, file) != nil {
				return c, file
			}
		}
	}
	return nil, ""
}

// configFromEnv returns the container's SLURM_CONF, if the Pod spells it out.
func configFromEnv(c *corev1.Container) string {
	for _, variable := range slices.Backward(c.Env) {
		if variable.Name == "SLURM_CONF" {
			if path.IsAbs(variable.Value) {
				return path.Clean(variable.Value)
			}
			break
		}
	}
	return ""
}

// shareConfig gives the gate the volumes in which a container has its slurm.conf.
func (in *injection) shareConfig(g *gate, c *corev1.Container, file string) error {
	holder := *mountHolding(c, file)
	// The volume goes where the container has it, or to the folder of a single file.
	root := mountPath(holder)
	if root == file {
		root = path.Dir(file)
	}
	if root == "/" {
		root = path.Join(scratchDir, "conf")
	}
	g.config.mounts = []corev1.VolumeMount{{Name: holder.Name, MountPath: root, ReadOnly: true}}
	g.config.file = path.Join(root, holder.SubPath, strings.TrimPrefix(file, mountPath(holder)))
	others := slices.DeleteFunc(mountsBelow(c, path.Dir(file)), func(m corev1.VolumeMount) bool { return mountPath(m) == file })
	if parent := mountHolding(c, path.Dir(file)); parent != nil && mountPath(*parent) != mountPath(holder) {
		others = append(others, *parent)
	}
	if _, err := annotations.ParsePath(g.config.file); err != nil {
		return fmt.Errorf("the path of slurm.conf in the container %s: %w; %s", c.Name, err, skipCheck)
	}
	if err := g.config.show(holder); err != nil {
		return fmt.Errorf("the mount of slurm.conf in the container %s: %w; %s", c.Name, err, skipCheck)
	}
	in.showAlso(g, others)

	source, i := in.volume(holder.Name)
	usedEarlier := slices.ContainsFunc(in.pod.Spec.InitContainers[:g.position], func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == holder.Name })
	})
	switch configMap := source.ConfigMap; {
	case usedEarlier:
		// Nothing holds that container back, so the volume must keep doing so.
	case source.EmptyDir != nil:
		in.warn("no init container writes the volume %s, so the gate may wait for %s for ever; %s", holder.Name, file, skipCheck)
	case configMap != nil && configMap.Optional == nil && len(configMap.Items) == 0:
		// The kubelet retries a missing ConfigMap with a back-off of up to two minutes.
		patch.Set(&in.patch, spec.Key("volumes").Index(i).Key("configMap").Key("optional"), true)
	}
	return nil
}

// showAlso gives the gate the mounts that may hold includes, and places it after their writers.
func (in *injection) showAlso(g *gate, mounts []corev1.VolumeMount) {
	for _, mount := range mounts {
		if err := g.config.show(mount); err != nil {
			in.warn("the gate cannot check what is mounted at %.80q: %v", mount.MountPath, err)
		}
	}
	g.position = in.gatePosition(g.config.mounts)
}

// show makes a mount of the Slurm container visible to the gate. The gate
// takes the whole volume, because a subPath never sees an update.
func (s *configSource) show(mount corev1.VolumeMount) error {
	if mount.SubPathExpr != "" {
		return errors.New("the gate cannot follow a subPathExpr")
	}
	whole := corev1.VolumeMount{Name: mount.Name, MountPath: path.Join(scratchDir, "volumes", mount.Name), ReadOnly: true}
	i := slices.IndexFunc(s.mounts, func(m corev1.VolumeMount) bool { return m.Name == mount.Name })
	if i >= 0 {
		whole = s.mounts[i]
	}
	there, thereErr := annotations.ParsePath(mountPath(mount))
	here, hereErr := annotations.ParsePath(path.Join(whole.MountPath, mount.SubPath))
	if err := cmp.Or(thereErr, hereErr); err != nil {
		return err
	}
	if i < 0 {
		s.mounts = append(s.mounts, whole)
	}
	if here != there {
		there += "=" + here
	}
	s.view = append(s.view, there)
	return nil
}

// mountConfigMap mounts a ConfigMap in the gate and in the containers that follow it.
func (in *injection) mountConfigMap(g *gate, name string) {
	volume := in.addVolume("config", corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
		LocalObjectReference: corev1.LocalObjectReference{Name: name},
		Optional:             new(true),
	}})
	live := corev1.VolumeMount{Name: volume, MountPath: defaultConfigDir, ReadOnly: true}
	g.config = configSource{file: defaultConfigFile, mounts: []corev1.VolumeMount{live}, view: []string{defaultConfigDir}}
	in.showAlso(g, mountsBelow(in.main, defaultConfigDir))

	var copied *corev1.VolumeMount
	for _, c := range in.followers(g) {
		in.warnIfShadowed(c, name)
		switch {
		case mountAt(c, defaultConfigDir) != nil:
		case !slices.ContainsFunc(mountsBelow(c, defaultConfigDir), in.mayBeFile):
			in.addMount(c, live)
		default:
			// No runtime can mount a file inside a ConfigMap's volume, so this
			// container gets a copy, which the gate makes as it opens.
			if copied == nil {
				copied = new(in.addScratch("config-copy"))
				g.chores = append(g.chores, chore{"copy-config", *copied, "the files that " + c.Name + " mounts below " + defaultConfigDir})
			}
			in.addMount(c, corev1.VolumeMount{Name: copied.Name, MountPath: defaultConfigDir})
		}
	}
}

func (in *injection) mayBeFile(mount corev1.VolumeMount) bool {
	source, _ := in.volume(mount.Name)
	return mount.SubPath != "" || mount.SubPathExpr != "" || source.HostPath != nil
}

// warnIfShadowed warns if a container will read another slurm.conf than the ConfigMap's.
func (in *injection) warnIfShadowed(c *corev1.Container, configMap string) {
	if file := configFromEnv(c); file != "" && file != defaultConfigFile {
		in.warn("SLURM_CONF in the container %s is %.80q, but the gate checks %s", c.Name, file, defaultConfigFile)
	}
	if own := mountHolding(c, defaultConfigFile); own != nil && within(mountPath(*own), defaultConfigDir) {
		if source, _ := in.volume(own.Name); source.ConfigMap == nil || source.ConfigMap.Name != configMap {
			in.warn("the container %s keeps its own mount at %s, so it does not read the ConfigMap %s that the gate checks", c.Name, own.MountPath, configMap)
		}
	}
}
