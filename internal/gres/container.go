package gres

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/slurmgate/slurmgate/internal/api"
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
	// milliCPU is the limit, or else the request. memory is the limit. Zero is none.
	milliCPU, memory, memoryRequest int64
	reserve                         *int64
	gpus                            []gpuLimit
	claims                          []claimUse
	// otherGPUs is set by a limit that gives some GPU, but does not count GPUs.
	otherGPUs                        bool
	privileged, asksForGPU, topology bool
	// ownLayout is set if the command line counts CPUs itself, and ownMemory if it has RealMemory.
	ownLayout, ownMemory bool
	// typedBlind is set for an elastic worker that does not select Nodes by their sharing. Its GPUs' type is declared
	// before it has a Node, and must stay the same on a Node that turns out to offer replicas.
	typedBlind bool
}

var (
	cpuKey    = regexp.MustCompile(`(?i)\b(CPUs|Sockets|SocketsPerBoard|CoresPerSocket|ThreadsPerCore)=`)
	memoryKey = regexp.MustCompile(`(?i)\bRealMemory=`)
)

type gpuLimit struct {
	name  corev1.ResourceName
	units int
}

// ContainerOf condenses a container. Where it has no limit or request of its own, the Pod's holds.
func ContainerOf(pod *corev1.Pod, container *corev1.Container) *Container {
	limits, requests := corev1.ResourceList{}, corev1.ResourceList{}
	if pod.Spec.Resources != nil {
		maps.Copy(limits, pod.Spec.Resources.Limits)
		maps.Copy(requests, pod.Spec.Resources.Requests)
	}
	maps.Copy(limits, container.Resources.Limits)
	maps.Copy(requests, container.Resources.Requests)
	security := container.SecurityContext
	c := &Container{
		milliCPU: limits.Cpu().MilliValue(), memory: limits.Memory().Value(), memoryRequest: requests.Memory().Value(), claims: claimUses(pod, container),
		privileged: security != nil && annotations.IsOn(security.Privileged), asksForGPU: asksForGPU(pod.Annotations),
	}
	c.typedBlind = hasVariable(container, api.ElasticVariable) && pod.Spec.NodeSelector[nvidiaGPU+sharingSuffix] == ""
	types := func(key *regexp.Regexp) bool {
		return slices.ContainsFunc(container.Command, key.MatchString) || slices.ContainsFunc(container.Args, key.MatchString)
	}
	if c.ownLayout, c.ownMemory = types(cpuKey), types(memoryKey); c.milliCPU == 0 && !c.ownLayout {
		c.milliCPU = requests.Cpu().MilliValue()
	}
	if reserve := pod.Annotations[annotations.MemoryReserve]; reserve != "" && len(reserve) <= maxAnnotation {
		c.reserve, _ = annotations.ParseMemoryReserve(strings.TrimSpace(reserve)) // The webhook has refused a wrong one.
	}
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

func hasVariable(container *corev1.Container, name string) bool {
	return slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == name })
}

func units(amount resource.Quantity) int {
	if amount.CmpInt64(maxUnits) > 0 {
		return maxUnits
	}
	return int(amount.Value())
}

// realMemory returns the MiB for jobs on a Node that can allocate so many bytes. Zero is not known, for either.
func (c *Container) realMemory(allocatable int64) int64 {
	switch {
	case c.memory > 0:
		return api.MemoryForJobs(usable(c.memory, allocatable), c.reserve)
	case c.ownMemory:
		return 0
	case c.memoryRequest > 0:
		// Nothing ends the container at its request, so by default none of that is kept back.
		return api.MemoryForJobs(c.memoryRequest, cmp.Or(c.reserve, new(int64)))
	case allocatable > 0:
		return api.MemoryForJobs(allocatable, c.reserve)
	}
	return 0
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
