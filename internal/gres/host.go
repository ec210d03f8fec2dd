package gres

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/hardware"
)

// Host is as much of a Node as facts depend on.
type Host struct {
	// features are the Node's, and plainFeatures are those of a Pod that has no GPU there.
	features, plainFeatures string
	topology                string
	// milliCPU and memory are what Pods can have; zero if that is not known.
	milliCPU, memory int64
	// reservesCores is set if the kubelet keeps at least one whole CPU from Pods.
	reservesCores bool
	// gpus is nil on a Node without any.
	gpus *hostGPUs
}

type hostGPUs struct {
	// card is any of the Node's cards, so it has no model if they differ. cards is then zero too.
	card  gpuKind
	cards int
	// mainModel is the one in the Node's features. Earlier node sources named one even among several.
	mainModel string
	// unit is one of the vendor's usual resource: a card, or under the single strategies a part of one.
	unit gpuKind
	mig  bool
	// byPlugin is set if a device plugin offers the GPUs.
	byPlugin bool
	// replicas has the resources that offer each device more than once, with how often.
	replicas map[corev1.ResourceName]int
}

// HostOf condenses a Node. If there are topologyLabels, they replace the built-in ones.
func HostOf(node *corev1.Node, topologyLabels []string) Host {
	l := nodeLabels(node.Labels)
	return Host{
		features: cmp.Or(strings.Join(l.features(true), ","), noFeatures), plainFeatures: cmp.Or(strings.Join(l.features(false), ","), noFeatures),
		topology: l.topology(topologyLabels), gpus: gpusOf(l, node.Status.Capacity),
		milliCPU: node.Status.Allocatable.Cpu().MilliValue(), memory: node.Status.Allocatable.Memory().Value(),
		reservesCores: node.Status.Capacity.Cpu().Value() > node.Status.Allocatable.Cpu().Value(),
	}
}

// MayHaveClaimedGPUs reports whether a resource claim can hold a GPU there. A Node's GPUs
// are offered by a device plugin or by a DRA driver, since both would hand out the same card.
func (h Host) MayHaveClaimedGPUs() bool { return h.gpus != nil && !h.gpus.byPlugin }

// The labels of NVIDIA's GPU Feature Discovery. The last two follow a resource's name.
const (
	nvidiaProduct  labels.Key = nvidiaGPU + ".product"
	nvidiaStrategy labels.Key = "nvidia.com/mig.strategy"
	replicasSuffix            = ".replicas"
	sharingSuffix             = ".sharing-strategy"
)

// singleProfile matches NVIDIA's product label under the single strategy.
var singleProfile = regexp.MustCompile(`-MIG-(\d.*?)(-SHARED)?$`)

func gpusOf(l nodeLabels, capacity corev1.ResourceList) *hostGPUs {
	g := &hostGPUs{byPlugin: HasGPUs(capacity), mainModel: l.get(labels.GPUModel), mig: l.get(labels.GPUMIG) == labels.True}
	if !g.byPlugin && cmp.Or(l.get(labels.GPUPresent), l.get(labels.GPUVendor), g.mainModel) == "" {
		return nil
	}
	g.card.vendor, _ = labels.FindWord(l.get(labels.GPUVendor), hardware.Vendors)
	g.card.virtual = l.get(labels.GPUVirtual) == labels.True
	if l.hasOneModel() {
		g.card.model, g.cards = wordOrNone(g.mainModel), l.number(labels.GPUCount)
		g.card.product = cmp.Or(l.get(labels.GPUProduct), l.get(nvidiaProduct))
	}
	g.unit = g.card.withMode(l.get(labels.GPUPartition))
	if match := singleProfile.FindStringSubmatch(l.get(nvidiaProduct)); match != nil {
		g.unit, g.mig = g.card.withProfile(match[1]), true
	} else if g.mig && l.get(nvidiaStrategy) != "mixed" && !offersProfiles(capacity) {
		g.unit = g.card.withProfile("")
	}
	g.readReplicas(l, capacity)
	return g
}

func (l nodeLabels) hasOneModel() bool {
	for key := range l {
		if model, ok := strings.CutPrefix(key, string(labels.GPUModelCount(""))); ok && model != l.get(labels.GPUModel) {
			return false
		}
	}
	return true
}

func offersProfiles(capacity corev1.ResourceList) bool {
	for name, amount := range capacity {
		if strings.HasPrefix(string(name), migPrefix) && amount.Sign() > 0 {
			return true
		}
	}
	return false
}

// anyReplicas stands for a number that is not known: all of a Pod's units may be one device.
const anyReplicas = math.MaxInt32

func (g *hostGPUs) readReplicas(l nodeLabels, capacity corev1.ResourceList) {
	offered := func(name string) int { return units(capacity[corev1.ResourceName(name)]) }
	set := func(name string, replicas int) {
		if g.replicas == nil {
			g.replicas = map[corev1.ResourceName]int{}
		}
		g.replicas[corev1.ResourceName(name+sharedSuffix)] = replicas
		// Where the shared devices are renamed, the usual name is left to the others.
		if offered(name+sharedSuffix) == 0 {
			g.replicas[corev1.ResourceName(name)] = replicas
		}
	}
	// Without NVIDIA's labels, sharing shows as a multiple of the cards.
	if all := offered(nvidiaGPU) + offered(nvidiaGPU+sharedSuffix); !g.mig && l.get(nvidiaGPU+replicasSuffix) == "" && g.cards > 0 && all > g.cards && all%g.cards == 0 {
		set(nvidiaGPU, all/g.cards)
	}
	for key, value := range l {
		if !strings.HasPrefix(key, "nvidia.com/") {
			continue
		}
		if name, ok := strings.CutSuffix(key, replicasSuffix); ok && l.number(labels.Key(key)) > 1 {
			set(name, l.number(labels.Key(key)))
		}
		if name, ok := strings.CutSuffix(key, sharingSuffix); ok && slices.Contains([]string{"time-slicing", "mps"}, value) && l.number(labels.Key(name+replicasSuffix)) == 0 {
			set(name, anyReplicas)
		}
	}
}

// ofLimit returns what a limit gives on this Node.
func (g *hostGPUs) ofLimit(limit gpuLimit, typedBlind bool) allocation {
	kind, _ := kindOf(limit.name)
	replicas, renamed := cmp.Or(g.replicas[limit.name], 1), strings.HasSuffix(string(limit.name), sharedSuffix)
	if replicas == 1 && renamed {
		replicas = anyReplicas
	}
	return allocation{g.ofResource(limit.name, kind), limit.units, 1 + (limit.units-1)/replicas, renamed || replicas > 1 && !typedBlind}
}

// ofResource adds what the Node tells to what a resource's name does.
func (g *hostGPUs) ofResource(name corev1.ResourceName, kind gpuKind) gpuKind {
	if g.card.vendor != "" && g.card.vendor != kind.vendor {
		return kind
	}
	known := g.unit
	if kind.partial || amdPartitions.MatchString(string(name)) {
		known = g.card
		known.partial, known.profile, known.mode = kind.partial, kind.profile, kind.mode
	}
	known.vendor = kind.vendor
	return known
}

// ofDevice adds the model to what a DRA driver tells. The Node's labels also know the admin's models, and names like MI355 OAM.
func (g *hostGPUs) ofDevice(kind gpuKind) gpuKind {
	var found bool
	if kind.model, found = hardware.Builtin().FindProduct(kind.vendor, kind.product); found || g.card.vendor != kind.vendor {
		return kind
	}
	if (gpuKind{model: g.card.model, product: kind.product}).detectedType() != "" {
		kind.model = g.card.model
	}
	return kind
}
