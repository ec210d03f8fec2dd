package gres

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/placement"
)

// Any tenant can write a Pod, so these bound what is kept of it, and read.
const (
	maxGPUResources = 16
	maxUnits        = 1 << 20
	maxAnnotation   = 4096
)

// Container is as much of a Pod as the facts of one of its containers depend on.
type Container struct {
	// milliCPU and memory are limits; zero for none.
	milliCPU, memory int64
	gpus             []gpuLimit
	claims           []claimUse
	// otherGPUs is set by a limit that gives some GPU, but does not count GPUs.
	otherGPUs                        bool
	privileged, asksForGPU, topology bool
	// ownLayout is set if the command line counts CPUs itself.
	ownLayout bool
}

var cpuKey = regexp.MustCompile(`(?i)\b(CPUs|Sockets|SocketsPerBoard|CoresPerSocket|ThreadsPerCore)=`)

type gpuLimit struct {
	name  corev1.ResourceName
	units int
}

// ContainerOf condenses a container. Where it has no limit of its own, the Pod's holds.
func ContainerOf(pod *corev1.Pod, container *corev1.Container) *Container {
	limits := corev1.ResourceList{}
	if pod.Spec.Resources != nil {
		maps.Copy(limits, pod.Spec.Resources.Limits)
	}
	maps.Copy(limits, container.Resources.Limits)
	security := container.SecurityContext
	c := &Container{
		milliCPU: limits.Cpu().MilliValue(), memory: limits.Memory().Value(), claims: claimUses(pod, container),
		privileged: security != nil && annotations.IsOn(security.Privileged), asksForGPU: asksForGPU(pod.Annotations),
	}
	c.ownLayout = slices.ContainsFunc(container.Command, cpuKey.MatchString) || slices.ContainsFunc(container.Args, cpuKey.MatchString)
	_, c.topology = labels.FindWord(pod.Annotations[annotations.Topology], []string{labels.True})
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		switch _, counts := kindOf(name); {
		case units(limits[name]) <= 0:
		case !counts:
			byClaim := slices.ContainsFunc(c.claims, func(use claimUse) bool { return use.resource == name })
			c.otherGPUs = c.otherGPUs || !byClaim && strings.Contains(string(name), "gpu")
		case len(c.gpus) < maxGPUResources:
			c.gpus = append(c.gpus, gpuLimit{name, units(limits[name])})
		}
	}
	return c
}

func units(amount resource.Quantity) int {
	if amount.CmpInt64(maxUnits) > 0 {
		return maxUnits
	}
	return int(amount.Value())
}

// HasGPULimit reports whether a limit gives the container a GPU.
func (c *Container) HasGPULimit() bool { return len(c.gpus) > 0 }

// asksForGPU reports whether the annotations require or prefer a Node with a GPU.
func asksForGPU(all map[string]string) bool {
	return slices.ContainsFunc(placement.Rules, func(rule placement.Rule) bool {
		value := strings.TrimSpace(all[annotations.Prefix+rule.Name])
		if value == "" || len(value) > maxAnnotation {
			return false
		}
		requirements, err := rule.Parse(value, hardware.Builtin())
		// The webhook admitted the value, so it names a model from the admin's table.
		return err != nil && rule.Name == "gpu" || slices.ContainsFunc(requirements, placement.Requirement.NeedsGPU)
	})
}
