package gres

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
)

// Hold is which GPUs a worker declares to Slurm, as far as that can collide with another worker. Kubernetes keeps
// the GPUs of limits and of claims from templates apart. It does not do that for a shared claim, or for a privileged container.
type Hold struct {
	// some is set if the worker declares at least one GPU of its Node.
	some bool
	// all is set for a privileged container that was given no GPU. Without some, it leaves the GPUs to slurmd, which may find them all.
	all bool
	// claims are its uses of the ResourceClaims that other Pods can name too.
	claims []claimUse
}

// IsNone reports whether the hold can collide with no other.
func (h Hold) IsNone() bool { return !h.some && !h.all && len(h.claims) == 0 }

// Covers reports whether the hold has all that another one of the same worker has.
func (h Hold) Covers(other Hold) bool {
	return (h.some || !other.some) && (h.all || !other.all) && len(h.claims) >= len(other.claims)
}

// TakesAll reports whether the worker declares GPUs that Kubernetes has not given to it.
func (h Hold) TakesAll() bool { return h.all }

// Claims returns the names of the ResourceClaims that other Pods can name too.
func (h Hold) Claims() (names []string) {
	for _, use := range h.claims {
		names = append(names, use.claim)
	}
	return names
}

// CollidesOnNode reports whether a worker with this hold would declare a GPU again that an earlier one on its Node has.
func (h Hold) CollidesOnNode(earlier Hold) bool {
	return h.all && (earlier.all || earlier.some) || h.some && earlier.all && earlier.some
}

// SharedClaim returns a ResourceClaim from which an earlier worker of the namespace has the same devices. It is empty if there is none.
func (h Hold) SharedClaim(earlier Hold) string {
	for _, use := range h.claims {
		if slices.ContainsFunc(earlier.claims, func(other claimUse) bool {
			return other.claim == use.claim && (other.request == use.request || other.request == "" || use.request == "")
		}) {
			return use.claim
		}
	}
	return ""
}

// Hold returns that of a container with these facts, or without any while it sleeps. launches is set if it runs run-slurmd.
func (c *Container) Hold(facts Facts, launches bool, claimed Claimed) Hold {
	h := c.holdOnNode(facts, launches)
	h.claims = slices.DeleteFunc(c.namedClaims(), func(use claimUse) bool { return !slices.Contains(claimed.gpuClaims, use.claim) })
	return h
}

func (c *Container) holdOnNode(facts Facts, launches bool) Hold {
	if facts == (Facts{}) {
		return Hold{}
	}
	some := facts.Gres != noGPUs || launches && facts.GPUs != api.FormatGPUs(nil)
	all := strings.HasSuffix(facts.GPUs, ":all")
	if facts.GPUs == "" {
		all = !strings.Contains(facts.NodeConf, "Gres="+noGPUs) && (len(c.claims) == 0 || !some)
	}
	// Any tenant can write the facts of its own Pod, so only what the Pod's spec allows counts.
	all = all && c.privileged && len(c.gpus) == 0
	return Hold{some: some && (all || len(c.gpus)+len(c.claims) > 0), all: all}
}

func (c *Container) namedClaims() []claimUse {
	return slices.DeleteFunc(slices.Clone(c.claims), func(use claimUse) bool { return !use.named })
}

// HoldOf returns that of a worker, by what the relay has written on its Pod.
func HoldOf(pod *corev1.Pod, container *corev1.Container) (h Hold) {
	privileged := container.SecurityContext != nil && annotations.IsOn(container.SecurityContext.Privileged)
	if pod.Annotations[api.GPUsTakenAnnotation] != "" || !privileged && len(container.Resources.Claims) == 0 && !HasGPUs(container.Resources.Limits) {
		return Hold{}
	}
	c := ContainerOf(pod, container)
	if pod.Annotations[UIDAnnotation] == string(pod.UID) {
		facts := Facts{Gres: pod.Annotations[gresAnnotation], NodeConf: pod.Annotations[nodeConfAnnotation], GPUs: pod.Annotations[GPUsVariable.Annotation]}
		h = c.holdOnNode(facts, facts.GPUs != "")
	} else if !TakesFacts(container) {
		// The user tells Slurm of this worker's GPUs.
		h.some = len(c.gpus) > 0
	}
	if asked, _ := requested(pod); h.some || len(asked.gpus) > 0 {
		h.claims = c.namedClaims()
	}
	return h
}

// WithoutGPUs returns the container as Slurm is to see it if another worker has its GPUs.
func (c *Container) WithoutGPUs() *Container {
	plain := *c
	plain.gpus, plain.claims, plain.otherGPUs, plain.privileged, plain.asksForGPU = nil, nil, false, false, false
	return &plain
}
