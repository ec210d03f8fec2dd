package gres

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/hardware"
)

// RequestedAnnotation has the GPUs that a sleeping worker's resource claims ask for. The relay writes it, and Declare reads it.
const RequestedAnnotation = labels.Prefix + "requested-gpus"

// requestedGPUs is an item of RequestedAnnotation, which is a JSON list.
type requestedGPUs struct {
	Vendor  hardware.Vendor `json:"vendor"`
	Product string          `json:"product,omitempty"`
	Partial bool            `json:"partial,omitempty"`
	Profile string          `json:"profile,omitempty"`
	Mode    string          `json:"mode,omitempty"`
	Count   int             `json:"count"`
}

// Annotation returns the value of RequestedAnnotation.
func (c Claimed) Annotation() string {
	items := []requestedGPUs{}
	for _, a := range c.gpus {
		items = append(items, requestedGPUs{a.vendor, a.product, a.partial, a.profile, a.mode, a.devices})
	}
	text, _ := json.Marshal(items) // It has only text and numbers.
	return string(text)
}

// requested reads RequestedAnnotation. Any tenant can write it, and its words become arguments of scontrol.
func requested(pod *corev1.Pod) (claimed Claimed, known bool) {
	var items []requestedGPUs
	if text := pod.Annotations[RequestedAnnotation]; len(text) > maxAnnotation || json.Unmarshal([]byte(text), &items) != nil {
		return Claimed{}, false
	}
	for _, item := range items {
		if !slices.Contains(hardware.Vendors, item.Vendor) || item.Count < 1 || item.Count > maxUnits {
			return Claimed{}, false
		}
		kind := gpuKind{vendor: item.Vendor, product: item.Product, partial: item.Partial, profile: wordOrNone(item.Profile), mode: wordOrNone(item.Mode)}
		claimed.gpus = append(claimed.gpus, allocation{gpuKind: kind, units: item.Count, devices: item.Count})
	}
	return claimed, true
}

// CanDeclare is false until the relay has said what the container's resource claims ask for.
func CanDeclare(pod *corev1.Pod, container *corev1.Container) bool {
	if len(container.Resources.Claims) == 0 {
		return true
	}
	_, known := requested(pod)
	return known
}

// RequestReader reads what a Pod's resource claims ask for.
type RequestReader interface {
	// Claim returns a ResourceClaim of the Pod's namespace.
	Claim(ctx context.Context, name string) (*resourcev1.ResourceClaim, error)
	Class(ctx context.Context, name string) (*resourcev1.DeviceClass, error)
}

// ReadRequests returns the GPUs that the container's claims are sure to get on any Node. The claims need no allocation.
func (c *Container) ReadRequests(ctx context.Context, reader RequestReader) (claimed Claimed, _ error) {
	names, err := c.claimNames()
	if err != nil {
		return Claimed{}, err
	}
	for _, name := range names {
		claim, err := reader.Claim(ctx, name)
		if err != nil {
			return Claimed{}, err
		}
		for _, request := range claim.Spec.Devices.Requests {
			if !c.uses(name, request.Name) {
				continue
			}
			least, err := leastOf(ctx, reader, alternativesOf(request))
			if err != nil {
				return Claimed{}, fmt.Errorf("the request %s of the ResourceClaim %s: %w", request.Name, name, err)
			}
			if least.devices > 0 {
				claimed.add(name, least)
			}
		}
	}
	if len(claimed.gpus) > maxGPUResources {
		return Claimed{}, fmt.Errorf("the resource claims ask for more than %d kinds of GPUs; give each kind a worker of its own", maxGPUResources)
	}
	return claimed, nil
}

// alternativesOf returns none for a request that only monitors devices.
func alternativesOf(request resourcev1.DeviceRequest) []resourcev1.DeviceSubRequest {
	exactly := request.Exactly
	switch {
	case exactly == nil:
		return request.FirstAvailable
	case exactly.AdminAccess != nil && *exactly.AdminAccess:
		return nil
	}
	return []resourcev1.DeviceSubRequest{{DeviceClassName: exactly.DeviceClassName, Selectors: exactly.Selectors, AllocationMode: exactly.AllocationMode, Count: exactly.Count}}
}

// leastOf returns what is true whichever alternative the scheduler takes.
func leastOf(ctx context.Context, reader RequestReader, alternatives []resourcev1.DeviceSubRequest) (least allocation, _ error) {
	for i, alternative := range alternatives {
		class, err := reader.Class(ctx, alternative.DeviceClassName)
		if err != nil {
			return allocation{}, err
		}
		kind, isGPU := kindOfRequest(alternative.DeviceClassName, slices.Concat(class.Spec.Selectors, alternative.Selectors))
		if !isGPU {
			return allocation{}, nil
		}
		if alternative.AllocationMode == resourcev1.DeviceAllocationModeAll {
			return allocation{}, fmt.Errorf("allocationMode %s does not say how many GPUs a sleeping worker will have; set a count", alternative.AllocationMode)
		}
		count := int(min(max(1, alternative.Count), resourcev1.AllocationResultsMaxSize))
		if i > 0 {
			count = min(count, least.devices)
		}
		if i > 0 && kind != least.gpuKind {
			// An unknown part of a card has no type, and any GPU fits that.
			kind = gpuKind{vendor: least.vendor, partial: true}
		}
		least = allocation{gpuKind: kind, units: count, devices: count}
	}
	return least, nil
}

// wholeCards has the type of a whole card, for the drivers that offer other devices too.
var wholeCards = map[string]string{"gpu.nvidia.com": "gpu", "gpu.amd.com": "amdgpu"}

// kindOfRequest takes a device of a GPU driver for a whole card, unless the selectors say otherwise. A driver's main class has the driver's name.
func kindOfRequest(class string, selectors []resourcev1.DeviceSelector) (gpuKind, bool) {
	sure := sureAttributes(selectors)
	sure.driver = cmp.Or(sure.driver, class)
	describe, known := gpuDrivers[sure.driver]
	if !known || strings.Contains(class, "vfio") {
		return gpuKind{}, false
	}
	deviceType := wholeCards[sure.driver]
	if sure.get("profile") != "" {
		deviceType = "mig"
	}
	sure.device.Attributes["type"] = resourcev1.DeviceAttribute{StringValue: new(cmp.Or(sure.get("type"), deviceType))}
	return describe(sure)
}
