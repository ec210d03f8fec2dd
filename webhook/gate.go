package webhook

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/webhook/internal/initcontainer"
	"github.com/slurmgate/slurmgate/webhook/internal/patch"
)

// jobTimeout is the default for Pods that are meant to end. The others get
// none, since giving up would only restart the gate after a back-off.
const jobTimeout = 15 * time.Minute

// gate is what the injected containers need to know and to mount.
type gate struct {
	// position is the gate's place among the init containers.
	position int
	config   configSource
	// chores are for slurmgate-gate itself, besides waiting.
	chores []chore
}

// chore is a folder that the gate waits for, or fills for a later container.
type chore struct {
	flag  string
	mount corev1.VolumeMount
	// neededBy completes "which is needed by".
	neededBy string
}

// addGate adds the init containers and everything that they need.
func (in *injection) addGate() error {
	g := &gate{}
	if err := in.findConfig(g); err != nil {
		return err
	}
	factsErr := in.addFacts(g)
	commands, commandsErr := in.commandsContainer(g)
	munged, mungeErr := in.mungeContainer(g)
	if err := errors.Join(factsErr, commandsErr, mungeErr); err != nil {
		return err
	}
	// These follow the Pod's own init containers, among which may be its munged.
	last := in.nodeContainers(g)
	first, err := in.render(g)
	if err != nil {
		return err
	}
	first = slices.Concat(first, commands, munged)
	if err := errors.Join(in.fitIn(first, g), in.fitIn(last, g)); err != nil {
		return err
	}
	if len(munged) > 0 {
		in.shareUser(&first[slices.IndexFunc(first, named(api.GateName))], &first[len(first)-1])
	}
	in.warnOfMesh()

	// The mounts go by the positions that the containers have before the insertion.
	podSpec := &in.pod.Spec
	in.patchMounts(spec.Key("initContainers"), podSpec.InitContainers)
	in.patchMounts(spec.Key("containers"), podSpec.Containers)
	// In front, so that the container's own variables can refer to them.
	main := spec.Key("containers").Index(slices.IndexFunc(podSpec.Containers, named(in.main.Name)))
	patch.Insert(&in.patch, main.Key("env"), in.main.Env, 0, in.facts...)
	patch.Insert(&in.patch, spec.Key("initContainers"), podSpec.InitContainers, g.position, first...)
	patch.Append(&in.patch, spec.Key("initContainers"), slices.Concat(podSpec.InitContainers, first), last...)
	patch.Append(&in.patch, spec.Key("volumes"), podSpec.Volumes, in.volumes...)
	patch.Append(&in.patch, spec.Key("imagePullSecrets"), podSpec.ImagePullSecrets,
		missingFrom(podSpec.ImagePullSecrets, in.config.pullSecrets)...)
	return nil
}

// fitIn completes injected containers, whose names must be free.
func (in *injection) fitIn(containers []corev1.Container, g *gate) error {
	own := in.ownContainers(0)
	for i := range containers {
		c := &containers[i]
		if slices.ContainsFunc(own, func(other *corev1.Container) bool { return other.Name == c.Name }) {
			return fmt.Errorf("the Pod has a container named %s, which slurmgate needs for its own; rename it", c.Name)
		}
		in.blendIn(c, g.config)
	}
	return nil
}

// gateProgram has the gate leave a copy of itself, and returns its path and mount for a container of another image.
func (in *injection) gateProgram(g *gate, neededBy string) (string, corev1.VolumeMount) {
	const flag = "install"
	i := slices.IndexFunc(g.chores, func(c chore) bool { return c.flag == flag })
	if i < 0 {
		i, g.chores = len(g.chores), append(g.chores, chore{flag, in.addScratch("bin"), neededBy})
	}
	mount := g.chores[i].mount
	mount.ReadOnly = true
	return path.Join(mount.MountPath, api.Program), mount
}

// render returns the template's containers, with their mounts.
func (in *injection) render(g *gate) ([]corev1.Container, error) {
	name, err := labels.ParseWord(cmp.Or(in.request.Template, defaultTemplate), slices.Sorted(maps.Keys(in.config.templates)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", annotations.Template, err)
	}
	template := in.config.templates[name]
	if !template.namespaces.include(in.scope.namespace) {
		return nil, fmt.Errorf("%s: the template %s is not for the namespace %s; use another", annotations.Template, name, in.scope.namespace)
	}
	values := initcontainer.Values{
		Role:       in.request.Role,
		Image:      template.image,
		MaxTries:   in.config.maxTries,
		Master:     in.config.masterAddr,
		ConfigFile: g.config.file,
		GateArgs:   in.gateArgs(g),
	}
	if len(in.request.Controllers) > 0 {
		values.Master = in.request.Controllers[0].Host
	}
	rendered, err := template.Render(values)
	if err != nil {
		return nil, fmt.Errorf("the template %s: %w", name, err)
	}
	if len(g.chores) > 0 && !rendered.RunsGate {
		return nil, fmt.Errorf("the template %s does not run the gate with .GateArgs, which is needed by %s; use another template", name, g.chores[0].neededBy)
	}
	for i := range rendered.Containers {
		c := &rendered.Containers[i]
		mounts := slices.Clone(g.config.mounts)
		for _, chore := range g.chores {
			mounts = append(mounts, chore.mount)
		}
		for _, mount := range mounts {
			if mountAt(c, mount.MountPath) == nil {
				c.VolumeMounts = append(c.VolumeMounts, mount)
			}
		}
		c.ImagePullPolicy = cmp.Or(c.ImagePullPolicy, in.config.pullPolicy)
	}
	return rendered.Containers, nil
}

func (in *injection) gateArgs(g *gate) []string {
	args := []string{"wait"}
	add := func(flag, value string) {
		if value != "" {
			args = append(args, "--"+flag+"="+value)
		}
	}
	add("role", string(in.request.Role))
	add("config", g.config.file)
	for _, mount := range g.config.view {
		add("mount", mount)
	}
	add("controller", slurm.JoinList(in.request.Controllers))
	add("wait-for", in.request.WaitFor.String())
	if timeout := in.timeout(); timeout > 0 {
		add("timeout", timeout.String())
	}
	if g.config.file != "" && in.request.Role == slurm.Worker && gres.HasGPUs(in.main.Resources.Limits) {
		args = append(args, "--gpus")
	}
	for _, chore := range g.chores {
		add(chore.flag, chore.mount.MountPath)
	}
	return args
}

func (in *injection) timeout() time.Duration {
	if timeout := cmp.Or(in.request.Timeout, in.config.timeout); timeout != nil {
		return *timeout
	}
	if cmp.Or(in.pod.Spec.RestartPolicy, corev1.RestartPolicyAlways) == corev1.RestartPolicyAlways {
		return 0
	}
	return jobTimeout
}

// missingFrom returns the items of wanted that have does not hold.
func missingFrom[T comparable](have, wanted []T) []T {
	return slices.DeleteFunc(slices.Clone(wanted), func(item T) bool { return slices.Contains(have, item) })
}
