package gres

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

var (
	ownFeatures = regexp.MustCompile(`(?i)\bFeatures?="?([\w.,-]+)`)
	ownWeight   = regexp.MustCompile(`(?i)\bWeight=(\d{1,9})\b`)
)

// ClaimAnnotations are those in which the relay tells of a sleeping worker's resource claims.
var ClaimAnnotations = []string{RequestedAnnotation, ProblemAnnotation, api.GPUsTakenAnnotation}

// Declare returns what a container is sure to have on any Node that its Pod may land on, even one that does not exist yet.
// conf is its own --conf. partitions has the feature that a partition's label stands for, where there is only one.
// Its resource claims count once CanDeclare is true.
func Declare(pod *corev1.Pod, container *corev1.Container, conf string, partitions map[labels.Key]string) slurm.Shape {
	c := ContainerOf(pod, container)
	shape := slurm.Shape{
		CPUs:      max(1, cmp.Or(c.milliCPU, container.Resources.Requests.Cpu().MilliValue())/1000),
		MemoryMiB: max(1, cmp.Or(c.realMemory(0), c.memoryRequest>>20)),
	}
	c.claims, c.privileged = nil, false
	var claimed Claimed
	if pod.Annotations[api.GPUsTakenAnnotation] != "" {
		c = c.WithoutGPUs()
	} else if len(container.Resources.Claims) > 0 {
		claimed, _ = requested(pod)
	}
	launches := hasVariable(container, api.GPUsVariable)
	if match := ownWeight.FindStringSubmatch(conf); match != nil {
		shape.Weight, _ = strconv.Atoi(match[1]) // Nine digits fit.
	}

	terms := []corev1.NodeSelectorTerm{{}}
	if affinity := cmp.Or(cmp.Or(pod.Spec.Affinity, &corev1.Affinity{}).NodeAffinity, &corev1.NodeAffinity{}); affinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		terms = affinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	}
	for i, term := range terms {
		features, allocations := c.on(sureLabels(pod.Spec.NodeSelector, term), partitions, claimed)
		gres := formatGres(allocations, allocation.detectedType)
		if launches {
			gres = launchedGres(allocations)
		}
		if i == 0 {
			shape.Features, shape.Gres = features, gres
		}
		if i == 0 && launches {
			each, _ := api.ParseShards(pod.Annotations[annotations.Shards]) // The webhook has refused a wrong number.
			shape.Shards = api.Shards(each, shape.GPUs(), exactGPUs(allocations))
		}
		// The terms are alternatives.
		shape.Features = slices.DeleteFunc(shape.Features, func(feature string) bool { return !slices.Contains(features, feature) })
		if gres != shape.Gres {
			shape = shape.Untyped()
		}
	}
	if match := ownFeatures.FindStringSubmatch(conf); match != nil {
		shape.Features = append(shape.Features, slurm.SplitList(match[1])...)
	}
	return shape
}

// launchedGres returns the GPUs under the types that run-slurmd will register them with. A Gres without types fits any.
func launchedGres(allocations []allocation) string {
	typeOf := func(a allocation) string {
		if a.shared && a.exactType() != "" {
			return api.SharedType(a.exactType())
		}
		return a.exactType()
	}
	return formatGres(allocations, func(a allocation) string {
		// run-slurmd cannot always tell two kinds of cards apart, or two kinds of parts.
		if slices.ContainsFunc(allocations, func(other allocation) bool { return other.partial == a.partial && typeOf(other) != typeOf(a) }) {
			return ""
		}
		return typeOf(a)
	})
}

// on returns the features and the GPUs of the container on a Node that has at least these labels.
func (c *Container) on(sure nodeLabels, partitions map[labels.Key]string, claimed Claimed) (features []string, _ []allocation) {
	for _, key := range slices.Sorted(maps.Keys(sure)) {
		if feature := partitions[labels.Key(key)]; word.MatchString(feature) && sure[key] == labels.True {
			features = append(features, feature)
			if gpu, err := hardware.Builtin().ParseModel(feature); err == nil && gpu.Model == feature {
				sure[string(labels.GPUModel)] = cmp.Or(sure.get(labels.GPUModel), feature)
			}
		}
	}
	if len(claimed.gpus) == 1 && len(c.gpus) == 0 {
		model, _ := hardware.Builtin().FindProduct(claimed.gpus[0].vendor, claimed.gpus[0].product)
		sure[string(labels.GPUModel)] = cmp.Or(sure.get(labels.GPUModel), model)
	}
	if gpu, err := hardware.Builtin().ParseModel(sure.get(labels.GPUModel)); err == nil {
		sure[string(labels.GPUVendor)], sure[string(labels.GPUCompute)] = string(gpu.Vendor), strconv.Itoa(hardware.Builtin().Least(gpu).Compute)
	}
	for _, limit := range c.gpus {
		kind, _ := kindOf(limit.name)
		sure[string(labels.GPUVendor)] = cmp.Or(sure.get(labels.GPUVendor), string(kind.vendor))
	}
	for _, a := range claimed.gpus {
		sure[string(labels.GPUVendor)] = cmp.Or(sure.get(labels.GPUVendor), string(a.vendor))
	}
	// Without the GPU's generation, no older toolkit is sure to compile for it.
	if major := hardware.CUDA(sure.number(labels.CUDACode)).Major(); major > 0 && sure.number(labels.GPUCompute) == 0 {
		delete(sure, string(labels.CUDACode))
		if c.asksForGPU || len(c.gpus)+len(claimed.gpus) > 0 {
			features = append(features, "cuda-"+strconv.Itoa(major))
		}
	}
	var node corev1.Node
	node.Labels = sure
	host := HostOf(&node, nil)
	if facts := host.Facts(c, claimed); facts.Features != noFeatures {
		features = append(features, slurm.SplitList(facts.Features)...)
	}
	return features, cmp.Or(host.gpus, &hostGPUs{}).allocations(c, claimed)
}

// sureLabels returns the labels that a selector and a term leave only one value for, or a least one.
func sureLabels(selector map[string]string, term corev1.NodeSelectorTerm) nodeLabels {
	sure := nodeLabels{}
	for _, e := range term.MatchExpressions {
		switch {
		case len(e.Values) != 1:
		case e.Operator == corev1.NodeSelectorOpIn:
			sure[e.Key] = e.Values[0]
		case e.Operator == corev1.NodeSelectorOpGt && e.Key == string(labels.CUDACode):
			below, _ := strconv.Atoi(e.Values[0]) // The API server has checked it.
			sure[e.Key] = strconv.Itoa(max(below+1, sure.number(labels.CUDACode)))
		}
	}
	maps.Copy(sure, selector)
	return sure
}
