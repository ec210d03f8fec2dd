package inject

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

const (
	defaultConfigMap = "slurm-conf"

	// maxConfigMounts bounds the mounts beside slurm.conf, each of which becomes a mount and an argument of the gate.
	maxConfigMounts = 256

	skipCheck = "to do without the check, set slurm.config: none and slurm.controller"
)

// configSource is how the gate gets at slurm.conf. It is zero if there is none to check.
type configSource struct {
	// Servers are the controllers from which a configless Pod fetches slurm.conf. It then has no file.
	Servers []slurm.Endpoint
	// file is slurm.conf's path in the gate.
	file string
	// byOption is its path in the Slurm container, if the daemon's -f names it.
	byOption string
	// mounts are the gate's. The first holds the file.
	mounts []corev1.VolumeMount
	// view has the values of the gate's --mount flags.
	view []string
}

// findConfig sets the gate's position and its source of slurm.conf, by the
// rules in docs/slurm-conf.md.
func findConfig(in *Input, plan *Plan) error {
	request, fetched := in.Request, findFetch(in)
	if request.Config == annotations.NoConfig || request.Role == slurm.Accounting {
		return withoutConfig(in, plan, fetched)
	}
	if request.Config != "" {
		return mountConfigMap(in, plan, request.Config)
	}
	hasController := len(request.Controllers)+len(fetched.servers) > 0
	// A configless Pod has its key in a Secret at slurm.conf's place, or an empty directory for the daemon's cache.
	configless := fetched.by != "" && hasController && !request.WaitFor.Accounting
	found := locations(in)
	for _, l := range found {
		if l.presence == podspec.Absent || l.doubtful || configless && (l.presence == podspec.InSecret || l.staysEmpty(in)) {
			continue
		}
		if fetched.by != "" && l.presence != podspec.Listed && !l.hasWriter(in) {
			plan.warn("this Pod has %s, but the gate waits for %s in the volume %s; if that has none, set %s: none", fetched.by, l.file, l.holder.Name, annotations.Config)
		}
		return shareConfig(in, plan, l)
	}
	if hasController {
		return withoutConfig(in, plan, fetched)
	}
	for _, l := range found {
		// The default ConfigMap cannot take the place of the container's own mount.
		if l.presence != podspec.Absent && !l.staysEmpty(in) || podspec.Within(podspec.MountPath(l.holder), defaultConfigDir) {
			return shareConfig(in, plan, l)
		}
	}
	warnOfDefault(plan, fetched)
	return mountConfigMap(in, plan, defaultConfigMap)
}

// withoutConfig is for a Pod whose slurm.conf is in its image, or comes from a controller.
func withoutConfig(in *Input, plan *Plan, fetched fetch) error {
	plan.GatePosition = gatePosition(in, nil)
	useServers(in, plan, fetched)
	switch request := in.Request; {
	case request.Role.NeedsController() && len(controllers(in, plan)) == 0:
		return fmt.Errorf("%s is none, so the role %s needs %s to know whom to wait for", annotations.Config, request.Role, annotations.Controller)
	case request.WaitFor.Accounting:
		return fmt.Errorf("%s: accounting is looked up in slurm.conf, and this Pod has none; name slurmdbd as host:port", annotations.WaitFor)
	}
	return nil
}

// warnOfDefault names every way out, each in a warning of its own: the API server may cut them at 256 characters.
func warnOfDefault(plan *Plan, fetched fetch) {
	plan.warn("no container mounts a slurm.conf, so the ConfigMap %s is mounted at %s, and the gate waits for it; say which to use with %s",
		defaultConfigMap, defaultConfigDir, annotations.Config)
	if fetched.by != "" {
		plan.warn("the Pod does not spell out %s as a list of host[:port]; name the same controllers in %s", fetched.by, annotations.Controller)
		return
	}
	plan.warn("if slurm.conf is mounted elsewhere, give its path as the value of %s in env, since envFrom, valueFrom and the image's variables cannot be seen", confVariable)
	plan.warn("if slurm.conf is in the image or comes from a controller, set %s: none and %s", annotations.Config, annotations.Controller)
}

// shareConfig gives the gate the volumes in which a container has its slurm.conf.
func shareConfig(in *Input, plan *Plan, l location) error {
	c, file, holder := l.container, l.file, l.holder
	if l.byOption && c == in.Main {
		plan.Config.byOption = file
	}
	// The volume goes where the container has it, or to the directory of a single file.
	root := podspec.MountPath(holder)
	if root == file {
		root = path.Dir(file)
	}
	if root == "/" {
		root = path.Join(scratchDir, "conf")
	}
	plan.Config.mounts = []corev1.VolumeMount{{Name: holder.Name, MountPath: root, ReadOnly: true}}
	plan.Config.file = path.Join(root, holder.SubPath, strings.TrimPrefix(file, podspec.MountPath(holder)))
	others := slices.DeleteFunc(podspec.MountsBelow(c, path.Dir(file)), func(m corev1.VolumeMount) bool { return podspec.MountPath(m) == file })
	if parent := podspec.MountHolding(c, path.Dir(file)); parent != nil && podspec.MountPath(*parent) != podspec.MountPath(holder) {
		others = append(others, *parent)
	}
	if _, err := annotations.ParsePath(plan.Config.file); err != nil {
		return fmt.Errorf("the path of slurm.conf in the container %s: %w; %s", c.Name, err, skipCheck)
	}
	if err := plan.Config.show(holder); err != nil {
		return fmt.Errorf("the mount of slurm.conf in the container %s: %w; %s", c.Name, err, skipCheck)
	}
	if err := showAlso(in, plan, others); err != nil {
		return err
	}
	l.warnOfVolume(in, plan)

	// Nothing holds back a container before the gate, so the volume must keep doing so.
	usedEarlier := slices.ContainsFunc(in.Pod.Spec.InitContainers[:plan.GatePosition], func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == holder.Name })
	})
	if configMap := l.volume.ConfigMap; !usedEarlier && configMap != nil && configMap.Optional == nil && len(configMap.Items) == 0 && mustBeOptional(in, configMap.Name) {
		plan.OptionalVolumes = append(plan.OptionalVolumes, holder.Name)
	}
	return nil
}

// mustBeOptional reports whether a ConfigMap may be missing for long, which the kubelet would retry with a back-off of up to two minutes.
// Otherwise it is better required: the kubelet empties an optional volume when its ConfigMap is deleted.
// The relay needs only milliseconds to copy a source that exists.
func mustBeOptional(in *Input, source string) bool {
	accepted, hasCopy := api.AcceptedName(source)
	return !in.hasConfigMap(source) && (!in.Copies || !hasCopy || !in.hasConfigMap(accepted))
}

// showAlso gives the gate the mounts that may hold includes, and places it after their writers.
func showAlso(in *Input, plan *Plan, mounts []corev1.VolumeMount) error {
	if len(mounts) > maxConfigMounts {
		return fmt.Errorf("%d mounts lie beside slurm.conf, and the limit is %d; mount their directory as a whole", len(mounts), maxConfigMounts)
	}
	for _, mount := range mounts {
		if err := plan.Config.show(mount); err != nil {
			plan.warn("the gate cannot check what is mounted at %.80q: %v", mount.MountPath, err)
		}
	}
	plan.GatePosition = gatePosition(in, plan.Config.mounts)
	return nil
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
	there, thereErr := annotations.ParsePath(podspec.MountPath(mount))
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
func mountConfigMap(in *Input, plan *Plan, name string) error {
	source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}
	if mustBeOptional(in, name) {
		source.Optional = new(true)
	}
	volume := plan.addVolume(in.Pod, "config", corev1.VolumeSource{ConfigMap: source})
	live := corev1.VolumeMount{Name: volume, MountPath: defaultConfigDir, ReadOnly: true}
	plan.Config = configSource{file: defaultConfigFile, mounts: []corev1.VolumeMount{live}, view: []string{defaultConfigDir}}
	if err := showAlso(in, plan, podspec.MountsBelow(in.Main, defaultConfigDir)); err != nil {
		return err
	}

	var copied *corev1.VolumeMount
	for _, c := range afterGate(in, plan) {
		warnIfShadowed(in, plan, c, name)
		switch {
		case podspec.MountAt(c, defaultConfigDir) != nil:
		case !slices.ContainsFunc(podspec.MountsBelow(c, defaultConfigDir), in.Pod.MayBeFile):
			plan.addMount(c, live)
		default:
			// No runtime can mount a file inside a ConfigMap's volume, so this
			// container gets a copy, which the gate makes as it opens.
			if copied == nil {
				copied = new(plan.addScratch(in.Pod, "config-copy"))
				plan.GateTasks = append(plan.GateTasks, gateTask{"copy-config", *copied, "the files that " + c.Name + " mounts below " + defaultConfigDir})
			}
			plan.addMount(c, corev1.VolumeMount{Name: copied.Name, MountPath: defaultConfigDir})
			plan.warn("the container %s mounts single files below %s, so it gets a copy of the ConfigMap %s, which no edit reaches; mount them elsewhere, and a key by %s, or project all into one volume",
				c.Name, defaultConfigDir, name, annotations.AuthSecret)
		}
	}
	return nil
}

// warnIfShadowed warns if a container will read another slurm.conf than the ConfigMap's.
func warnIfShadowed(in *Input, plan *Plan, c *corev1.Container, configMap string) {
	switch option, variable := namedConfig(in, c); {
	case option != "" && option != defaultConfigFile:
		plan.warn("-f in the container %s is %.80q, but the gate checks %s", c.Name, option, defaultConfigFile)
	case variable != "" && variable != defaultConfigFile:
		plan.warn("SLURM_CONF in the container %s is %.80q, but the gate checks %s", c.Name, variable, defaultConfigFile)
	}
	if own := podspec.MountHolding(c, defaultConfigFile); own != nil && podspec.Within(podspec.MountPath(*own), defaultConfigDir) {
		if source, _ := in.Pod.Volume(own.Name); source.ConfigMap == nil || source.ConfigMap.Name != configMap {
			plan.warn("the container %s keeps its own mount at %s, so it does not read the ConfigMap %s that the gate checks", c.Name, own.MountPath, configMap)
		}
	}
}
