package inject

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/webhook/internal/config"
	"github.com/slurmgate/slurmgate/webhook/internal/initcontainer"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// jobTimeout is the default for Pods that are meant to end. The others get
// none, since giving up would only restart the gate after a back-off.
const jobTimeout = 15 * time.Minute

// maxGateArgs bounds the text that a Pod can have a template render.
const maxGateArgs = 32 << 10

// gateTask is a directory that the gate waits for, or fills for a later container.
type gateTask struct {
	flag  string
	mount corev1.VolumeMount
	// neededBy completes "which is needed by".
	neededBy string
}

// gateProgram has the gate leave a copy of itself, and returns its path and mount for a container of another image.
func gateProgram(in *Input, plan *Plan, neededBy string) (string, corev1.VolumeMount) {
	const flag = "install"
	i := slices.IndexFunc(plan.GateTasks, func(task gateTask) bool { return task.flag == flag })
	if i < 0 {
		i, plan.GateTasks = len(plan.GateTasks), append(plan.GateTasks, gateTask{flag, plan.addScratch(in.Pod, "bin"), neededBy})
	}
	mount := plan.GateTasks[i].mount
	mount.ReadOnly = true
	return path.Join(mount.MountPath, api.Program), mount
}

// addGate adds the template's containers, with their mounts and pull secrets.
func addGate(in *Input, plan *Plan) (err error) {
	if plan.Gate, err = renderTemplate(in, plan); err != nil {
		return err
	}
	mounts := slices.Clone(plan.Config.mounts)
	for _, task := range plan.GateTasks {
		mounts = append(mounts, task.mount)
	}
	for i := range plan.Gate {
		c := &plan.Gate[i]
		for _, mount := range mounts {
			if podspec.MountAt(c, mount.MountPath) == nil {
				c.VolumeMounts = append(c.VolumeMounts, mount)
			}
		}
		c.ImagePullPolicy = cmp.Or(c.ImagePullPolicy, in.Config.PullPolicy)
	}
	plan.PullSecrets = slices.DeleteFunc(slices.Clone(in.Config.PullSecrets), func(secret corev1.LocalObjectReference) bool {
		return slices.Contains(in.Pod.Spec.ImagePullSecrets, secret)
	})
	return nil
}

func renderTemplate(in *Input, plan *Plan) ([]corev1.Container, error) {
	name, err := labels.ParseWord(cmp.Or(in.Request.Template, config.DefaultTemplate), slices.Sorted(maps.Keys(in.Config.Templates)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", annotations.Template, err)
	}
	template := in.Config.Templates[name]
	if !template.Namespaces.Include(in.Namespace) {
		return nil, fmt.Errorf("%s: the template %s is not for the namespace %s; use another", annotations.Template, name, in.Namespace)
	}
	values := initcontainer.Values{
		Role:       in.Request.Role,
		Image:      template.Image,
		MaxTries:   in.Config.MaxTries,
		Master:     in.Config.MasterAddr,
		ConfigFile: plan.Config.file,
		GateArgs:   gateArgs(in, plan),
	}
	if len(strings.Join(values.GateArgs, " ")) > maxGateArgs {
		return nil, errors.New("the gate's arguments would be over 32 KiB, which is the limit; mount fewer files beside slurm.conf, or shorten their paths")
	}
	if named := controllers(in, plan); len(named) > 0 {
		values.Master = named[0].Host
	}
	rendered, err := template.Render(values)
	if err != nil {
		return nil, fmt.Errorf("the template %s: %w", name, err)
	}
	if len(plan.GateTasks) > 0 && !rendered.RunsGate {
		return nil, fmt.Errorf("the template %s does not run the gate with .GateArgs, which is needed by %s; use another template", name, plan.GateTasks[0].neededBy)
	}
	return rendered.Containers, nil
}

func gateArgs(in *Input, plan *Plan) []string {
	args := []string{"wait"}
	add := func(flag, value string) {
		if value != "" {
			args = append(args, "--"+flag+"="+value)
		}
	}
	add("role", string(in.Request.Role))
	add("config", plan.Config.file)
	for _, mount := range plan.Config.view {
		add("mount", mount)
	}
	add("controller", slurm.JoinList(controllers(in, plan)))
	add("wait-for", in.Request.WaitFor.String())
	if timeout := gateTimeout(in); timeout > 0 {
		add("timeout", timeout.String())
	}
	if plan.Config.file != "" && in.Request.Role == slurm.Worker && gres.HasGPUs(in.Main.Resources.Limits) && !podspec.Launches(in.Main) {
		args = append(args, "--gpus")
	}
	for _, task := range plan.GateTasks {
		add(task.flag, task.mount.MountPath)
	}
	return args
}

func gateTimeout(in *Input) time.Duration {
	if timeout := cmp.Or(in.Request.Timeout, in.Config.Timeout); timeout != nil {
		return *timeout
	}
	if cmp.Or(in.Pod.Spec.RestartPolicy, corev1.RestartPolicyAlways) == corev1.RestartPolicyAlways {
		return 0
	}
	return jobTimeout
}
